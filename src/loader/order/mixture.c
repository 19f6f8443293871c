/* SPDX-License-Identifier: MIT */
#include "loader/order/mixture.h"

#include "base/arith.h"
#include "base/error.h"
#include "loader/order/order.h"
#include "loader/order/shuffle.h"

#include <stdlib.h>
#include <string.h>

/* A shuffle permutes the sources within each block of so many positions. */
#define SHUFFLED_BLOCK 64

/* The entries that one source has in a block are consecutive draws from it. */
struct run {
	uint32_t source;
	uint64_t first_draw; /* counted from the start of the epoch */
};

struct block {
	uint32_t sources[SHUFFLED_BLOCK];
	struct run runs[SHUFFLED_BLOCK];
	uint64_t length;
	uint64_t run_count;
};

/* The sources from first up to past, and an interval of the entries that they have together. */
struct span {
	uint32_t first, past;
	uint64_t from, to;
};

struct division {
	uint64_t quotient; /* modulo 2^64 */
	uint64_t remainder;
};

int ps_mixture_new(const uint64_t *shares, uint64_t source_count, struct ps_mixture **out)
{
	struct ps_mixture *mixture;
	uint64_t length = 0;

	if (!shares || !source_count || source_count > UINT32_MAX)
		return ps_fail(EINVAL, "a mix needs from 1 to 2^32 - 1 sources, and their shares");
	for (uint64_t i = 0; i < source_count; i++)
		if (!ps_add(length, shares[i], &length) || length > PS_MAX_RECORDS)
			return ps_fail(EOVERFLOW,
				       "with the share of source %" PRIu64
				       " an epoch has more than 2^62 records; is a share negative?",
				       i);
	if (!length)
		return ps_fail(EINVAL, "the shares of a mix are all 0; give a source some records");
	mixture = calloc(1, sizeof(*mixture) + source_count * sizeof(mixture->sources[0]));
	if (!mixture)
		return ps_fail_memory();
	mixture->source_count = (uint32_t)source_count;
	for (uint64_t i = 0; i < source_count; i++) {
		mixture->sources[i].share = shares[i];
		mixture->sources[i].before = mixture->length;
		mixture->length += shares[i];
	}
	*out = mixture;
	return 0;
}

/* Divides a * b, which may have more than 64 bits. The divisor is at most 2^62. */
static struct division divide_product(uint64_t a, uint64_t b, uint64_t divisor)
{
	struct division result = { 0 };
	uint64_t product;

	if (ps_multiply(a, b, &product))
		return (struct division){ product / divisor, product % divisor };
	for (uint64_t bit = UINT64_C(1) << 63; bit; bit >>= 1) {
		uint64_t rest = 2 * result.remainder + (a & bit ? b % divisor : 0);

		result.quotient =
			2 * result.quotient + (a & bit ? b / divisor : 0) + rest / divisor;
		result.remainder = rest % divisor;
	}
	return result;
}

static uint64_t shares_before(const struct ps_mixture *mixture, uint32_t source)
{
	return source < mixture->source_count ? mixture->sources[source].before : mixture->length;
}

/* How many of the first entries of a whole belong to a part of it that is spread evenly. */
static uint64_t count_part(uint64_t entries, uint64_t part, uint64_t whole)
{
	struct division exact = divide_product(entries, part, whole);

	return exact.quotient + (exact.remainder + whole / 2 >= whole);
}

/* Cuts a span of several sources down to their lower half, and gives the upper half. */
static struct span halve_span(const struct ps_mixture *mixture, struct span *span)
{
	uint32_t middle = span->first + (span->past - span->first) / 2;
	uint64_t base = shares_before(mixture, span->first);
	uint64_t part = shares_before(mixture, middle) - base;
	uint64_t whole = shares_before(mixture, span->past) - base;
	uint64_t from = count_part(span->from, part, whole), to = count_part(span->to, part, whole);
	struct span upper = { middle, span->past, span->from - from, span->to - to };

	*span = (struct span){ span->first, middle, from, to };
	return upper;
}

/* Lists the sources of the positions from one up to another, lowest source first. */
static void deal_block(const struct ps_mixture *mixture, uint64_t from, uint64_t to,
		       struct block *block)
{
	struct span waiting[33] = { { 0, mixture->source_count, from, to } };

	block->length = 0;
	block->run_count = 0;
	for (unsigned int depth = 1; depth;) {
		struct span span = waiting[--depth];

		while (span.from < span.to && span.past - span.first > 1)
			waiting[depth++] = halve_span(mixture, &span);
		if (span.from < span.to)
			block->runs[block->run_count++] = (struct run){ span.first, span.from };
		for (; span.from < span.to; span.from++)
			block->sources[block->length++] = span.first;
	}
}

static void shuffle_block(struct block *block, uint64_t key)
{
	for (uint64_t i = block->length; i > 1; i--) {
		uint64_t other = (ps_mix(key + i * PS_GOLDEN) >> 32) * i >> 32;
		uint32_t source = block->sources[other];

		block->sources[other] = block->sources[i - 1];
		block->sources[i - 1] = source;
	}
}

/* A source's passes over its records follow each other, whatever the epochs. */
static void draw_records(const struct ps_mixture *mixture, uint64_t epoch, struct run run,
			 uint64_t count, uint64_t *records)
{
	const struct ps_mixture_source *source = &mixture->sources[run.source];
	struct division start = divide_product(epoch, source->share, source->records);
	uint64_t seed = ps_mix(mixture->seed + (run.source + UINT64_C(1)) * PS_GOLDEN);
	uint64_t pass = start.quotient + (start.remainder + run.first_draw) / source->records;
	uint64_t index = (start.remainder + run.first_draw) % source->records;

	for (; count; pass++, index = 0) {
		uint64_t length = ps_min(count, source->records - index);

		for (uint64_t i = 0; i < length; i++)
			records[i] = index + i;
		if (mixture->shuffled) {
			struct ps_shuffle shuffle = ps_shuffle_make(source->records, seed, pass);

			ps_shuffle_apply(&shuffle, records, length);
		}
		records += length;
		count -= length;
	}
}

/* Gives the records of so many of a block's entries, after those that are skipped. */
static void list_block(const struct ps_mixture *mixture, uint64_t epoch, const struct block *block,
		       uint64_t skipped, uint64_t count, uint64_t *records)
{
	for (uint64_t r = 0; r < block->run_count; r++) {
		uint64_t places[SHUFFLED_BLOCK], drawn[SHUFFLED_BLOCK], found = 0;
		struct run run = block->runs[r];

		for (uint64_t i = 0; i < skipped; i++)
			run.first_draw += block->sources[i] == run.source;
		for (uint64_t i = 0; i < count; i++)
			if (block->sources[skipped + i] == run.source)
				places[found++] = i;
		draw_records(mixture, epoch, run, found, drawn);
		for (uint64_t i = 0; i < found; i++)
			records[places[i]] = drawn[i];
	}
}

void ps_mixture_list(const struct ps_mixture *mixture, uint64_t epoch, uint64_t first,
		     uint64_t count, uint32_t *sources, uint64_t *records)
{
	uint64_t block_length = mixture->shuffled ? SHUFFLED_BLOCK : 1;
	uint64_t key = ps_mix(ps_mix(mixture->seed) + epoch);
	struct block block = { 0 };

	for (uint64_t done = 0, length; done < count; done += length) {
		uint64_t position = (first + done) % mixture->length;
		uint64_t skipped = position % block_length, from = position - skipped;

		deal_block(mixture, from, ps_min(from + block_length, mixture->length), &block);
		shuffle_block(&block, ps_mix(key + from));
		length = ps_min(count - done, block.length - skipped);
		memcpy(sources + done, block.sources + skipped, length * sizeof(*sources));
		list_block(mixture, epoch, &block, skipped, length, records + done);
	}
}
