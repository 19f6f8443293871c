/* SPDX-License-Identifier: MIT */
#include "codec/chunks/transpose.h"

#include <string.h>

/* The rows of a tile have strides that are powers of two, and more would evict each other. */
#define TILE 8

struct axis {
	uint64_t count;
	uint64_t from, to; /* These strides count bytes. */
};

/* The first axis is the fastest to write, and the second the fastest of the others to read. */
struct transposition {
	uint64_t unit; /* So many bytes lie in a row on both sides. */
	uint32_t rank;
	struct axis axes[PINSTAGE_TENSOR_MAX_RANK];
};

static void plan_transposition(const struct ps_chunked_array *array, struct transposition *plan)
{
	const struct ps_chunk_layout *layout = &array->layout;
	uint64_t stored_strides[PINSTAGE_TENSOR_MAX_RANK] = { 0 };
	uint64_t size = layout->dtype->block_bytes;

	for (uint64_t i = layout->rank, stride = size; i--;
	     stride *= layout->chunk_shape[layout->order[i]])
		stored_strides[layout->order[i]] = stride;
	*plan = (struct transposition){ .unit = size };
	for (uint32_t i = layout->rank; i--;) {
		struct axis axis = { layout->chunk_shape[i], stored_strides[i],
				     array->chunk_strides[i] * size };

		if (!plan->rank && axis.from == plan->unit)
			plan->unit *= axis.count;
		else if (axis.count > 1)
			plan->axes[plan->rank++] = axis;
	}
	for (uint32_t i = 2; i < plan->rank; i++) {
		struct axis axis = plan->axes[i];

		if (axis.from < plan->axes[1].from) {
			plan->axes[i] = plan->axes[1];
			plan->axes[1] = axis;
		}
	}
}

/* With a constant unit, each copy is one load and one store. */
static inline __attribute__((always_inline)) void transpose_plane(struct axis written,
								  struct axis read, char *to,
								  const char *from,
								  const uint64_t unit)
{
	for (uint64_t first = 0; first < written.count; first += TILE) {
		uint64_t past = ps_min(first + TILE, written.count);

		for (uint64_t row = 0; row < read.count; row++)
			for (uint64_t i = first; i < past; i++)
				memcpy(to + row * read.to + i * unit,
				       from + row * unit + i * written.from, unit);
	}
}

static void copy_plane(const struct transposition *plan, char *to, const char *from)
{
	if (plan->unit == 1)
		transpose_plane(plan->axes[0], plan->axes[1], to, from, 1);
	else if (plan->unit == 2)
		transpose_plane(plan->axes[0], plan->axes[1], to, from, 2);
	else if (plan->unit == 4)
		transpose_plane(plan->axes[0], plan->axes[1], to, from, 4);
	else if (plan->unit == 8)
		transpose_plane(plan->axes[0], plan->axes[1], to, from, 8);
	else
		transpose_plane(plan->axes[0], plan->axes[1], to, from, plan->unit);
}

void ps_chunk_transpose(const struct ps_chunked_array *array, char *to, const char *from)
{
	struct transposition plan;
	uint64_t planes = 1;

	plan_transposition(array, &plan);
	for (uint32_t i = 2; i < plan.rank; i++)
		planes *= plan.axes[i].count;
	for (uint64_t plane = 0; plane < planes; plane++) {
		uint64_t rest = plane, read = 0, written = 0;

		for (const struct axis *axis = plan.axes + 2; axis < plan.axes + plan.rank;
		     rest /= axis++->count) {
			read += rest % axis->count * axis->from;
			written += rest % axis->count * axis->to;
		}
		copy_plane(&plan, to + written, from + read);
	}
}
