/* SPDX-License-Identifier: MIT */
/* This file checks the numbers of a layout, so that nothing that follows from them overflows. */
#include "codec/chunks/array.h"

#include "base/sized.h"

/* No chain's bound overflows below this. */
#define LARGEST_CHUNK (UINT64_C(1) << 40)

/* An array keeps its fill value twice. */
#define LARGEST_ELEMENT PS_MIB

/* The engine reads through gaps of up to 1 KiB, or a quarter of a row, but never through this. */
#define LEAST_GAP (2 * PS_KIB)

#define INDEX_ENTRY_BYTES 16

static bool multiply_all(const uint64_t *factors, uint32_t count, uint64_t *product)
{
	for (uint32_t i = 0; i < count; i++)
		if (!ps_multiply(*product, factors[i], product))
			return false;
	return true;
}

static int check_order(const uint64_t *order, uint32_t rank)
{
	uint64_t seen = 0;

	for (uint32_t i = 0; order && i < rank; i++) {
		if (order[i] >= rank || seen >> order[i] & 1)
			return ps_fail(EINVAL, "its order must name each of its %u axes once",
				       rank);
		seen |= UINT64_C(1) << order[i];
	}
	return 0;
}

static int measure_chunk(const struct ps_chunk_layout *layout, struct ps_chunk_sizes *sizes)
{
	if (layout->dtype->block_elements != 1 || !layout->dtype->block_bytes ||
	    layout->dtype->block_bytes > LARGEST_ELEMENT)
		return ps_fail(ENOTSUP, "elements of %.200s cannot be kept in chunks",
			       layout->dtype->name);
	for (uint32_t axis = 0; axis < layout->rank; axis++)
		if (!layout->chunk_shape[axis])
			return ps_fail(EINVAL, "its chunks are empty on axis %u; give them a size",
				       axis);
	sizes->chunk_bytes = layout->dtype->block_bytes;
	if (!multiply_all(layout->chunk_shape, layout->rank, &sizes->chunk_bytes) ||
	    !ps_range_within(layout->header_bytes, sizes->chunk_bytes, LARGEST_CHUNK))
		return ps_fail(EOVERFLOW, "a chunk would have more than 1 TiB; check its shape");
	while (UINT64_C(1) << sizes->chunk_shift < 2 * sizes->chunk_bytes + LEAST_GAP)
		sizes->chunk_shift++;
	return 0;
}

static int measure_grid(const struct ps_chunk_layout *layout, struct ps_chunk_sizes *sizes)
{
	bool fits = true;

	sizes->chunk_count = 1;
	for (uint32_t axis = 0; fits && axis < layout->rank; axis++)
		fits = layout->shape[axis] <= INT64_MAX &&
		       ps_multiply(sizes->chunk_count,
				   ps_divide_up(layout->shape[axis], layout->chunk_shape[axis]),
				   &sizes->chunk_count);
	if (!fits || sizes->chunk_count > (uint64_t)INT64_MAX >> sizes->chunk_shift)
		return ps_fail(EOVERFLOW, "its size overflows; check its shape");
	return 0;
}

static int measure_index(const struct ps_chunk_layout *layout, struct ps_chunk_sizes *sizes)
{
	const struct ps_sharding *sharding = &layout->sharding;

	sizes->index_bytes = INDEX_ENTRY_BYTES;
	for (uint32_t axis = 0; axis < layout->rank; axis++) {
		if (!sharding->shape[axis] || sharding->shape[axis] % layout->chunk_shape[axis])
			return ps_fail(EINVAL,
				       "on axis %u its shards have %" PRIu64
				       " elements, which is no multiple of a chunk's %" PRIu64,
				       axis, sharding->shape[axis], layout->chunk_shape[axis]);
		if (!ps_multiply(sizes->index_bytes,
				 sharding->shape[axis] / layout->chunk_shape[axis],
				 &sizes->index_bytes) ||
		    sizes->index_bytes > LARGEST_CHUNK)
			return ps_fail(
				EOVERFLOW,
				"a shard's index would have more than 1 TiB; check its shape");
	}
	for (uint32_t i = 0; i < sharding->index_chain.count; i++)
		if (!sharding->index_chain.filters[i].type->verify)
			return ps_fail(ENOTSUP, "a shard's index may have a checksum, but not %s",
				       sharding->index_chain.filters[i].type->name);
	return check_order(sharding->order, layout->rank);
}

int ps_chunk_layout_measure(const struct ps_chunk_layout *layout, struct ps_chunk_sizes *sizes)
{
	int err = ps_check_flags(
		layout->flags, PINSTAGE_CHUNKS_BIG_ENDIAN | PINSTAGE_CHUNKS_SHORT_EDGES, "chunks");

	*sizes = (struct ps_chunk_sizes){ 0 };
	if (!err && layout->rank > PINSTAGE_TENSOR_MAX_RANK)
		err = ps_fail(EINVAL, "an array has at most %d axes; merge some",
			      PINSTAGE_TENSOR_MAX_RANK);
	if (!err)
		err = check_order(layout->order, layout->rank);
	if (!err)
		err = measure_chunk(layout, sizes);
	if (!err)
		err = measure_grid(layout, sizes);
	return !err && layout->sharding.shape ? measure_index(layout, sizes) : err;
}

int ps_chunk_layout_check(const struct ps_chunk_layout *layout, uint64_t *places)
{
	struct ps_chunk_sizes sizes;
	int err = ps_chunk_layout_measure(layout, &sizes);

	*places = sizes.chunk_count;
	return err;
}
