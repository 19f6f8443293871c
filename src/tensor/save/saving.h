/* SPDX-License-Identifier: MIT */
/* What the writers of tensor files share. */
#ifndef PS_TENSOR_SAVE_SAVING_H
#define PS_TENSOR_SAVE_SAVING_H

#include <pinstage/tensors.h>
#include <stddef.h>

/* Takes one of a caller's array of sources, which then has a name and a type. */
int ps_source_import(struct pinstage_tensor_source *source,
		     const struct pinstage_tensor_source *sources, uint64_t position);

/* Refuses an array whose elements begin with names, of this kind, unless those all differ. */
int ps_save_check_unique(const char *path, const void *array, size_t element_bytes, uint64_t count,
			 const char *kind);

/* Allocates the library's own memory for a header, since a transfer outlives its submission. */
int ps_host_buffer_alloc(uint64_t bytes, struct pinstage_buffer **buffer);

/* Refuses a file that cannot be written, or whose old bytes would stay beyond the new end. */
int ps_output_check_empty(struct pinstage_file *file);

int ps_save_and_wait(struct pinstage_queue *queue, const struct pinstage_extent *extents,
		     uint64_t count, const struct pinstage_transfer_options *options);

#endif
