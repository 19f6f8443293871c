/* SPDX-License-Identifier: MIT */
#ifndef PS_TENSOR_PACK_IN_MEMORY_H
#define PS_TENSOR_PACK_IN_MEMORY_H

#include "tensor/pack/ranges.h"

/*
 * Packs ranges into pinned host memory of its own, behind a stream if one is given, and waits for
 * that. The file's bytes are the ranges end to end. A load of whole ranges sends the packed bytes
 * across the link from where they lie. Releasing the file frees the memory.
 *
 * -ENOSPC: that would take more than max_bytes, and nothing has been allocated.
 */
int ps_pack_into_memory(struct pinstage_queue *queue, const struct ps_pack_range *ranges,
			uint64_t count, struct pinstage_stream *after, uint64_t max_bytes,
			struct pinstage_file **file, uint64_t *host_bytes);

#endif
