/* SPDX-License-Identifier: MIT */
#include "codec/chunks/decode.h"

#include "codec/chunks/transpose.h"

#include <string.h>

#define CACHE_LINE 64

/* Longer stored chunks get just their length, since rounding up would waste too much. */
#define LONGEST_ROUNDED (16 * PS_MIB)

/* A fill is copied on from its own start, in runs that stay in the CPU's first cache. */
#define FILL_RUN (16 * PS_KIB)

/* The memory for one chunk has these parts, in this order. */
struct work_layout {
	uint64_t stored;
	uint64_t scratch[2];
	uint64_t untransposed;
};

static uint64_t shortest_length(const struct ps_chunked_array *array, uint64_t chunk)
{
	const struct ps_chunk_layout *layout = &array->layout;
	uint64_t counts[PINSTAGE_TENSOR_MAX_RANK], last = 0;

	if (!(layout->flags & PINSTAGE_CHUNKS_SHORT_EDGES))
		return ps_chunk_decoded_bytes(array);
	ps_chunk_clip(array, chunk, counts);
	for (uint32_t i = 0; i < layout->rank; i++) {
		uint64_t axis = layout->order ? layout->order[i] : i;

		last = last * layout->chunk_shape[axis] + counts[axis] - 1;
	}
	return layout->header_bytes + (last + 1) * layout->dtype->block_bytes;
}

int ps_chunk_check_length(const struct ps_chunked_array *array, uint64_t chunk, uint64_t length)
{
	uint64_t longest = ps_chunk_decoded_bytes(array), shortest = shortest_length(array, chunk);

	if (length >= shortest && length <= longest)
		return 0;
	return ps_fail(EBADMSG, "it %s %" PRIu64 " bytes, but its shape has %" PRIu64,
		       array->layout.chain.count ? "expands to" : "has", length,
		       length < shortest ? shortest : longest);
}

static struct work_layout lay_out_work(const struct ps_chunked_array *array, uint64_t stored)
{
	uint64_t decoded = ps_chunk_decoded_bytes(array);
	struct work_layout work = { .stored = CACHE_LINE,
				    .untransposed = array->layout.order ? decoded : 0 };

	while (work.stored < ps_min(stored, LONGEST_ROUNDED))
		work.stored *= 2;
	work.stored = ps_clamp(work.stored, stored, ps_chain_bound(&array->layout.chain, decoded));
	work.stored = ps_round_up(work.stored, CACHE_LINE);
	ps_chain_measure_scratch(&array->layout.chain, decoded, work.scratch);
	for (unsigned int i = 0; i < PS_COUNT(work.scratch); i++)
		work.scratch[i] = ps_round_up(work.scratch[i], CACHE_LINE);
	return work;
}

int ps_chunk_measure_work(const struct ps_chunked_array *array, uint64_t stored, uint64_t *bytes)
{
	uint64_t decoded = ps_chunk_decoded_bytes(array);
	struct work_layout work;

	if (stored > ps_chain_bound(&array->layout.chain, decoded))
		return ps_fail(EBADMSG,
			       "it is stored in %" PRIu64 " bytes, too many for the %" PRIu64
			       " of its shape",
			       stored, decoded);
	work = lay_out_work(array, stored);
	*bytes = work.stored + work.scratch[0] + work.scratch[1] + work.untransposed;
	return 0;
}

int ps_chunk_decode(const struct ps_chunked_array *array, uint64_t chunk,
		    const struct ps_chunk_origin *origin, struct ps_workspace *workspace,
		    char *work, char *to)
{
	const struct ps_chunk_layout *layout = &array->layout;
	struct work_layout parts = lay_out_work(array, origin->length);
	struct ps_bytes decoded = { to, ps_chunk_decoded_bytes(array) };
	char *next = work + parts.stored;
	int err;

	for (unsigned int i = 0; i < PS_COUNT(parts.scratch); next += parts.scratch[i++])
		workspace->scratch[i] = (struct ps_bytes){ next, parts.scratch[i] };
	if (layout->order)
		decoded.data = next;
	err = ps_chain_decode(&layout->chain, origin->skipped, workspace,
			      (struct ps_bytes){ work, origin->length }, &decoded);
	memset(workspace->scratch, 0, sizeof(workspace->scratch));
	if (!err)
		err = ps_chunk_check_length(array, chunk, decoded.length);
	if (!err && layout->order)
		ps_chunk_transpose(array, to + layout->header_bytes,
				   decoded.data + layout->header_bytes);
	return err;
}

void ps_chunk_fill(const struct ps_chunked_array *array, uint64_t offset, struct ps_bytes to)
{
	uint64_t size = array->layout.dtype->block_bytes, done, run = size;

	for (done = 0; done < ps_min(size, to.length); done++)
		to.data[done] = array->stored_fill[(offset + done) % size];
	for (; done < to.length; done += run) {
		run = done <= FILL_RUN ? done : run;
		memcpy(to.data + done, to.data, ps_min(run, to.length - done));
	}
}
