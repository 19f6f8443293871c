/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_PATCHES_H
#define PINSTAGE_PATCHES_H

#include <pinstage/loader.h>
#include <pinstage/tensors.h>

PINSTAGE_BEGIN_DECLS

/*
 * Patches are random boxes of one shape, from one or several arrays, for a loader's field. Every
 * box that fits an array is equally likely. A record's box depends only on the loader's seed, the
 * epoch and the record's number, and is the same in every release. Patches never change, so
 * threads, loaders and children of fork() may share them.
 */

/* An array is a tensor of a catalogue, or a box of one. */
struct pinstage_patch_array {
	uint64_t struct_size; /* the same in every entry of a list */
	const struct pinstage_tensors *tensors;
	uint64_t index;			     /* the tensor's index in the catalogue */
	const struct pinstage_slice *slices; /* one for each axis. Default: all of the tensor */
};

/*
 * Makes patches of which an epoch has count. The arrays have one type, one byte order and the
 * shape's rank. The patches keep the catalogues alive, and are owned by the caller.
 *
 * -EINVAL: the arrays differ, one is smaller than the shape, or the shape or the count is empty.
 * -ERANGE: no such tensor, or a slice that leaves its shape. -ENOTSUP: a quantised or unknown type.
 * -EOVERFLOW: there are more than 2^62 records, or 2^64 boxes.
 */
PINSTAGE_API int pinstage_patches_create(const struct pinstage_patch_array *arrays,
					 uint64_t array_count, const uint64_t *shape, uint64_t rank,
					 uint64_t count, struct pinstage_patches **patches);

/*
 * Says where a record's box is: in which of the arrays, and at which corner, which has a number for
 * each axis and counts the elements that the array's slices take. -ERANGE: there is no such record.
 */
PINSTAGE_API int pinstage_patches_locate(const struct pinstage_patches *patches, uint64_t seed,
					 uint64_t epoch, uint64_t record, uint64_t *array,
					 uint64_t *corner);

/* A loader keeps its patches alive, so they may be released first. */
PINSTAGE_API void pinstage_patches_release(struct pinstage_patches *patches);

PINSTAGE_END_DECLS

#endif
