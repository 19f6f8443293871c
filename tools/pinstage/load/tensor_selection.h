/* SPDX-License-Identifier: MIT */
/* The tensors that a load has chosen, the box of each, and their places in device memory. */
#ifndef LOAD_TENSOR_SELECTION_H
#define LOAD_TENSOR_SELECTION_H

#include "common/array/destination.h"
#include "common/catalogue.h"
#include "common/options.h"

struct selection {
	struct catalogue catalogue;
	const struct slice *slice;
	const struct dtype *floats; /* what floating-point tensors are cast to, or NULL */
	enum into into;

	/* The targets are in the catalogue's order, and so are their buffers and offsets. */
	struct pinstage_tensor_target *targets;
	uint64_t count;
	struct pinstage_slice *slices; /* the storage that the targets point into */
	uint64_t ranks;		       /* summed over the targets */
	uint64_t bytes;		       /* summed over the targets' boxes, as memory holds them */
	uint64_t stored_bytes;	       /* the same, as the files hold them */
	uint64_t cast_count;	       /* of the targets that change their type */
	struct cast last_cast;	       /* of those */
	uint64_t device_bytes;	       /* as allocated, so with the padding */

	/* Unless the memory is linear there is one target, and these describe it. */
	struct array array;
	struct destination destination;
	uint64_t strides[PINSTAGE_TENSOR_MAX_RANK];
};

/* One chosen tensor, and the box of it that is loaded. */
struct box {
	const struct pinstage_tensor_target *target;
	struct pinstage_tensor_info tensor;
	struct axis axes[PINSTAGE_TENSOR_MAX_RANK]; /* as many as the tensor's rank */
	struct cast cast;
	const char *dtype;  /* in memory, so after the cast */
	uint64_t bytes;	    /* likewise */
	bool fortran_order; /* In memory the first axis is the fastest. */
};

/* Chooses tensors of the open catalogue, as catalogue_select() does. The slice must outlive them.
 */
int selection_choose(struct selection *selection, const struct words *patterns,
		     const struct level_option *level, const struct slice *slice);

void selection_get(const struct selection *selection, uint64_t position, struct box *box);

/* Allocates memory for every box, so that none is read unless all fit. */
int selection_allocate(struct selection *selection, struct pinstage_device *device,
		       const struct pinstage_device_info *info);

/* Returns the position after the last target that shares this target's buffer. */
uint64_t selection_buffer_end(const struct selection *selection, uint64_t position);

/* Closes the catalogue too. A zeroed selection may be released. */
void selection_release(struct selection *selection);

#endif
