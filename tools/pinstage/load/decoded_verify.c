/* SPDX-License-Identifier: MIT */
#include "load/decoded_verify.h"

#include "common/command.h"
#include "common/units.h"
#include "common/verify/host_copy.h"
#include "common/verify/verify.h"

#include <inttypes.h>

/* A chunk is decoded once for each slab that it reaches into, unless the cache has kept it. */
#define SLAB_BYTES (256 * MIB)

/* A slab is a part of a box that is contiguous in memory, and is compared in one go. */
struct slab {
	const struct box *box;
	struct pinstage_slice slices[PINSTAGE_TENSOR_MAX_RANK];
	uint64_t first, elements; /* These count the elements of the packed box. */
	char *expected;
};

static uint64_t bytes_of(const struct box *box, uint64_t elements)
{
	return elements / box->tensor.block_elements * box->tensor.block_bytes;
}

/* Returns the tensor's axis that is the nth fastest in memory. */
static uint64_t nth_axis(const struct box *box, uint64_t nth)
{
	return box->fortran_order ? nth : box->tensor.rank - 1 - nth;
}

/* The slab has whole axes as long as they fit, a part of the next, and one index of the rest. */
static void cut_slab(struct slab *slab)
{
	const struct box *box = slab->box;
	uint64_t room = SLAB_BYTES / box->tensor.block_bytes * box->tensor.block_elements;
	uint64_t rest = slab->first;

	slab->elements = 1;
	for (uint64_t nth = 0; nth < box->tensor.rank; nth++) {
		const struct axis *axis = &box->axes[nth_axis(box, nth)];
		uint64_t start = rest % axis->count;
		uint64_t count = room > 1 ? smaller(room, axis->count - start) : 1;

		slab->slices[nth_axis(box, nth)] =
			(struct pinstage_slice){ axis->start + start, count, 1 };
		slab->elements *= count;
		room = count == axis->count ? room / count : 1;
		rest /= axis->count;
	}
}

static int load_slab(struct slab *slab, const struct selection *selection, struct host_copy *copy)
{
	const struct box *box = slab->box;
	uint64_t strides[PINSTAGE_TENSOR_MAX_RANK], stride = 1;
	const struct pinstage_tensor_target target = { .struct_size = sizeof(target),
						       .index = box->target->index,
						       .slices = slab->slices,
						       .strides = strides };
	int status;

	for (uint64_t nth = 0; nth < box->tensor.rank; nth++) {
		strides[nth_axis(box, nth)] = stride;
		stride *= slab->slices[nth_axis(box, nth)].count;
	}
	status = host_copy_box(copy, selection->catalogue.tensors, target,
			       bytes_of(box, slab->elements));
	slab->expected = copy->data;
	return status;
}

static bool check_chunk(const void *context, struct chunk *chunk)
{
	const struct slab *slab = context;
	const struct box *box = slab->box;
	uint64_t at = cast_stored_bytes(&box->cast, chunk->at);
	uint64_t length = cast_stored_bytes(&box->cast, chunk->length);
	uint64_t same = first_cast_difference(&box->cast, slab->expected + at, chunk->from_device,
					      length, 1);

	return same == length ||
	       chunk_fail(
		       chunk,
		       "tensor '%.200s' in device memory differs from a second reading at byte "
		       "%" PRIu64
		       " of its box; unless its files have changed meanwhile, report this as a bug",
		       box->tensor.name, bytes_of(box, slab->first) + at + same);
}

static int verify_box(const struct selection *selection, const struct box *box,
		      struct host_copy *copy, struct progress *progress)
{
	struct pinstage_extent extent = { .buffer = box->target->buffer,
					  .buffer_offset = box->target->offset };
	struct slab slab = { .box = box };
	int status = STATUS_OK;

	while (!status && extent.buffer_offset < box->target->offset + box->bytes) {
		cut_slab(&slab);
		extent.length = cast_delivered_bytes(&box->cast, bytes_of(box, slab.elements));
		status = load_slab(&slab, selection, copy);
		if (!status)
			status = verify_chunks(&extent, check_chunk, &slab, progress);
		slab.first += slab.elements;
		extent.buffer_offset += extent.length;
	}
	return status;
}

int verify_decoded_tensors(const struct selection *selection, struct progress *progress)
{
	struct host_copy copy = { 0 };
	int status = STATUS_OK;
	struct box box;

	/* This empties the cache, so that the chunks are read and decoded again. */
	pinstage_chunk_cache_resize(1);
	pinstage_chunk_cache_resize(0);
	for (uint64_t n = 0; !status && n < selection->count; n++) {
		selection_get(selection, n, &box);
		if (needs_host_copy(&box.tensor))
			status = verify_box(selection, &box, &copy, progress);
	}
	host_copy_release(&copy);
	return status;
}
