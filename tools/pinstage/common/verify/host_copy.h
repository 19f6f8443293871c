/* SPDX-License-Identifier: MIT */
/*
 * Only the library can decode chunks and compressed files. So what device memory should hold of
 * them is loaded once more, into plain host memory, by a queue of its own and without any cast.
 */
#ifndef COMMON_VERIFY_HOST_COPY_H
#define COMMON_VERIFY_HOST_COPY_H

#include <pinstage.h>
#include <stdbool.h>

/* A host copy starts as zeros. Its data is that of the latest load. */
struct host_copy {
	struct pinstage_queue *queue;
	char *data;
	uint64_t room;
};

/* Returns whether a tensor's bytes are not simply at its offset in its file. */
static inline bool needs_host_copy(const struct pinstage_tensor_info *tensor)
{
	return tensor->flags & (PINSTAGE_TENSOR_CHUNKED | PINSTAGE_TENSOR_DECOMPRESSED);
}

/* Loads a target that has no buffer yet, and that takes so many bytes. */
int host_copy_box(struct host_copy *copy, const struct pinstage_tensors *tensors,
		  struct pinstage_tensor_target target, uint64_t bytes);

int host_copy_range(struct host_copy *copy, struct pinstage_file *file, uint64_t offset,
		    uint64_t bytes);

void host_copy_release(struct host_copy *copy);

#endif
