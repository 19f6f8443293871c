/* SPDX-License-Identifier: MIT */
/* Packing ranges of buffers: first every block is measured, and then one transfer saves them. */
#ifndef PS_TENSOR_PACK_RANGES_H
#define PS_TENSOR_PACK_RANGES_H

#include "codec/pack/view.h"
#include "tensor/slice.h"

struct ps_pack_range {
	struct pinstage_buffer *buffer;
	uint64_t offset, bytes;
	const struct ps_dtype *dtype; /* This may be NULL, for bytes that are stored plain. */
};

/* Starts saving a whole packed file, whose original is the ranges end to end. */
int ps_pack_into_file(struct pinstage_queue *queue, struct pinstage_file *file,
		      const struct ps_pack_range *ranges, uint64_t count,
		      const struct pinstage_transfer_options *options,
		      struct pinstage_transfer **transfer);

/*
 * Gives a view of the ranges that has been measured and has no stored file yet, and adds the
 * extents that will save it. The caller releases the view, also after a failure.
 */
int ps_pack_measure(struct pinstage_queue *queue, const struct ps_pack_range *ranges,
		    uint64_t count, struct pinstage_stream *after, struct pinstage_file **view,
		    struct ps_extents *extents);

/*
 * Each gives the extent that saves that part of a view's stored file, from a host buffer which the
 * caller releases.
 */
int ps_pack_header_extent(const struct pinstage_file *view, struct pinstage_extent *extent);
int ps_pack_index_extent(const struct pinstage_file *view, struct pinstage_extent *extent);

#endif
