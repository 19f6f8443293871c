/* SPDX-License-Identifier: MIT */
/* What the writers of tensor files share. */
#ifndef PS_TENSOR_SAVE_SAVING_H
#define PS_TENSOR_SAVE_SAVING_H

#include <pinstage/transfer.h>

/* Allocates the library's own memory for a header, since a transfer outlives its submission. */
int ps_host_buffer_alloc(uint64_t bytes, struct pinstage_buffer **buffer);

/* Refuses a file that cannot be written, or whose old bytes would stay beyond the new end. */
int ps_output_check_empty(struct pinstage_file *file);

int ps_save_and_wait(struct pinstage_queue *queue, const struct pinstage_extent *extents,
		     uint64_t count, const struct pinstage_transfer_options *options);

#endif
