/* SPDX-License-Identifier: MIT */
/* The tensors that a load has chosen, the box of each, and their places in device memory. */
#ifndef LOAD_TENSOR_SELECTION_H
#define LOAD_TENSOR_SELECTION_H

#include "common/array/slice.h"
#include "common/catalogue.h"
#include "common/options.h"

struct selection {
	struct catalogue catalogue;
	const struct slice *slice;

	/* In the catalogue's order, which is also that of their buffers and offsets. */
	struct pinstage_tensor_target *targets;
	uint64_t count;
	struct pinstage_slice *slices; /* that the targets point into */
	uint64_t ranks;		       /* summed over the targets */
	uint64_t bytes;		       /* of their boxes */
	uint64_t device_bytes;	       /* that were allocated, so with the padding */
};

/* One of the chosen. */
struct box {
	const struct pinstage_tensor_target *target;
	struct pinstage_tensor_info tensor;
	struct axis axes[PINSTAGE_TENSOR_MAX_RANK]; /* as many as the tensor's rank */
	uint64_t bytes;
};

/* From the open catalogue; with no patterns, all of it. The slice must outlive the selection. */
int selection_choose(struct selection *selection, const struct words *patterns,
		     const struct slice *slice);

void selection_get(const struct selection *selection, uint64_t position, struct box *box);

/* Finds room for every box, so that none is read unless all fit. */
int selection_allocate(struct selection *selection, struct pinstage_device *device,
		       const struct pinstage_device_info *info);

/* The position after the last target that shares this one's buffer. */
uint64_t selection_buffer_end(const struct selection *selection, uint64_t position);

/* Closes the catalogue too. Safe on a zeroed one. */
void selection_release(struct selection *selection);

#endif
