/* SPDX-License-Identifier: MIT */
/* Patches say which box of which array each record is. pinstage-design(7) defines the choice. */
#ifndef PS_LOADER_PATCHES_PATCHES_H
#define PS_LOADER_PATCHES_PATCHES_H

#include "base/geometry/box.h"
#include "codec/chunks/array.h"

#include <pinstage/patches.h>

struct ps_patch_axis {
	uint64_t places;      /* The corner has so many places on the axis. */
	uint64_t stride;      /* Neighbouring places are so many bytes apart in the file. */
	uint64_t start, step; /* The array's slice takes these elements of the tensor. */
};

struct ps_patch_array {
	struct pinstage_tensors *tensors;
	struct pinstage_file *file;
	uint64_t first; /* This is the number of its first corner among those of all arrays. */
	struct ps_patch_axis *axes;
	struct ps_chunked_array *chunks;
	uint64_t first_chunk; /* The arrays before it have so many chunks. */
	/* Without chunks, these boxes move the patch at corner 0 to the start of a buffer. */
	struct ps_box *boxes;
	uint64_t box_count;
};

/* Patches hold only memory and catalogues, so a child of fork() may use them. */
struct pinstage_patches {
	atomic_ulong references;
	const struct ps_dtype *dtype;
	uint32_t conversion; /* This swap gives the machine's byte order. */
	uint32_t rank;
	uint64_t shape[PINSTAGE_TENSOR_MAX_RANK];
	uint64_t strides[PINSTAGE_TENSOR_MAX_RANK]; /* A patch arrives in C order. */
	uint64_t bytes;				    /* A patch has this size as it is stored. */
	uint64_t count;
	uint64_t corners; /* All arrays together have so many. */
	uint64_t chunk_count;
	uint64_t most_boxes; /* No array takes more for a patch. */
	uint64_t array_count;
	struct ps_patch_array arrays[];
};

/* A patch is its array's boxes, moved by so many bytes in the file. */
struct ps_patch {
	const struct ps_patch_array *array;
	uint64_t shift;
};

/* Gives the number of a record's corner. */
uint64_t ps_patches_draw(const struct pinstage_patches *patches, uint64_t seed, uint64_t epoch,
			 uint64_t record);

/* Finds the patch at the corner of this number. The place on each axis is stored unless NULL. */
struct ps_patch ps_patches_find(const struct pinstage_patches *patches, uint64_t number,
				uint64_t *corner);

/* These boxes, moved by the shift in the file, bring one patch to the start of a buffer. */
struct ps_patch_boxes {
	const struct ps_patch_array *array;
	struct pinstage_file *file;
	uint64_t shift;
	const struct ps_box *all;
	uint64_t count;
	struct ps_box *own; /* The caller frees this, also after a failure. */
};

/* Lists the patch at the corner of this number. */
int ps_patches_list(const struct pinstage_patches *patches, uint64_t number,
		    struct ps_patch_boxes *boxes);

/* Gives -EINVAL unless every record has the same corner in both. */
int ps_patches_check_in_step(const struct pinstage_patches *patches,
			     const struct pinstage_patches *other);

/* Adds to a loader's digest of its data. Saved states depend on every bit of this. */
int ps_patches_digest(uint64_t *digest, const struct pinstage_patches *patches);

#endif
