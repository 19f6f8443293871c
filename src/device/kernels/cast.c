/* SPDX-License-Identifier: MIT */
/*
 * The cast kernel copies the entries of a table, and converts their numbers on the way. A thread
 * takes a group of eight numbers at a time. Groups are aligned in the destination, and the source
 * is read in aligned words and shifted into place. The kernel touches no byte outside a row.
 */
#ifndef __OPENCL_VERSION__
#include "device/kernels/stages.h"
#include "device/kernels/thread.h"
#endif

/* A word has eight bytes, so a group has as many words as one of its numbers has bytes. */
#define GROUP 8
#define WORD_BYTES 8

/* Divides by multiplying, since a GPU takes a hundred instructions for a 64-bit division. */
struct divisor {
	uint64_t value, reciprocal;
};

/* What a thread keeps of the parameters. */
struct cast {
	uint32_t source, target, source_shift, target_shift;
	bool swapped;
	uint32_t channels;
	struct divisor by_channels, by_channel_elements; /* set if there are several channels */
	PS_GLOBAL const union ps_cast_terms *terms;
	PS_GLOBAL uint32_t *status;
};

PS_FUNCTION void set_divisor(struct divisor *divisor, uint64_t value)
{
	divisor->value = value;
	divisor->reciprocal = ~(uint64_t)0 / value;
}

/* The estimate is the quotient, or one less. */
PS_FUNCTION uint64_t divide(uint64_t dividend, const struct divisor *divisor)
{
	uint64_t estimate = ps_multiply_high(dividend, divisor->reciprocal);

	return estimate + (dividend - estimate * divisor->value >= divisor->value);
}

/* Bytes of the aligned word that lie outside the row read as 0. */
PS_FUNCTION uint64_t load_word(PS_GLOBAL const uint8_t *row, int64_t length, int64_t at)
{
	uint64_t word = 0;

	if (at >= 0 && at + WORD_BYTES <= length)
		return *(PS_GLOBAL const uint64_t *)(row + at);
	PS_NO_UNROLL
	for (int32_t i = 0; i < WORD_BYTES; i++)
		if (at + i >= 0 && at + i < length)
			word |= (uint64_t)row[at + i] << i * 8;
	return word;
}

PS_FUNCTION void load_unaligned(uint64_t *words, uint32_t count, PS_GLOBAL const uint8_t *row,
				int64_t length, int64_t start)
{
	uint32_t lead = ps_misalignment(row + start, WORD_BYTES);
	uint64_t aligned[GROUP + 1] = { 0 };

	PS_UNROLL
	for (uint32_t i = 0; i <= GROUP; i++)
		if (i < count + (lead != 0))
			aligned[i] = load_word(row, length, start - lead + i * WORD_BYTES);
	PS_UNROLL
	for (uint32_t i = 0; i < GROUP; i++)
		words[i] = aligned[i] >> lead * 8 | aligned[i + 1] << 1 << (63 - lead * 8);
}

/* Whether a group lies within its row, and is aligned for the widest accesses that suit it. */
PS_FUNCTION bool is_whole(uint32_t count, PS_GLOBAL const uint8_t *row, int64_t length,
			  int64_t start)
{
	return start >= 0 && start + count * WORD_BYTES <= length &&
	       !ps_misalignment(row + start, count == 1 ? WORD_BYTES : PS_CHUNK_BYTES);
}

PS_FUNCTION void load_group(uint64_t *words, uint32_t count, PS_GLOBAL const uint8_t *row,
			    int64_t length, int64_t start)
{
	union ps_chunk chunk;

	if (!is_whole(count, row, length, start)) {
		load_unaligned(words, count, row, length, start);
	} else if (count == 1) {
		words[0] = *(PS_GLOBAL const uint64_t *)(row + start);
	} else {
		PS_UNROLL
		for (uint32_t i = 0; i < GROUP; i += 2) {
			if (i < count) {
				ps_load_chunk(&chunk, row + start + i * WORD_BYTES);
				words[i] = chunk.halves[0];
				words[i + 1] = chunk.halves[1];
			}
		}
	}
}

/* Stores the bytes of a word that lie within the row. */
PS_FUNCTION void store_word(PS_GLOBAL uint8_t *row, int64_t length, int64_t at, uint64_t word)
{
	if (is_whole(1, row, length, at)) {
		*(PS_GLOBAL uint64_t *)(row + at) = word;
		return;
	}
	PS_NO_UNROLL
	for (int32_t i = 0; i < WORD_BYTES; i++)
		if (at + i >= 0 && at + i < length)
			row[at + i] = (uint8_t)(word >> i * 8);
}

PS_FUNCTION void store_group(PS_GLOBAL uint8_t *row, int64_t length, int64_t start,
			     const uint64_t *words, uint32_t count)
{
	union ps_chunk chunk;

	if (count > 1 && is_whole(count, row, length, start)) {
		PS_UNROLL
		for (uint32_t i = 0; i < GROUP; i += 2) {
			chunk.halves[0] = words[i];
			chunk.halves[1] = words[i + 1];
			if (i < count)
				ps_store_chunk(row + start + i * WORD_BYTES, &chunk);
		}
		return;
	}
	PS_UNROLL
	for (uint32_t i = 0; i < GROUP; i++)
		if (i < count)
			store_word(row, length, start + i * WORD_BYTES, words[i]);
}

/* Finds the channel of each number of a group. The first one's index may be as low as -7. */
PS_FUNCTION void find_channels(const struct cast *cast, int64_t first, uint32_t *channels)
{
	uint64_t elements = cast->by_channel_elements.value;
	uint64_t index = (uint64_t)first + GROUP * elements * cast->channels;
	uint64_t run = divide(index, &cast->by_channel_elements);
	uint64_t rest = elements - (index - run * elements);
	uint32_t channel = (uint32_t)(run - divide(run, &cast->by_channels) * cast->channels);
	uint32_t left = rest < GROUP ? (uint32_t)rest : GROUP;

	PS_UNROLL
	for (uint32_t i = 0; i < GROUP; i++) {
		channels[i] = channel;
		if (--left == 0) {
			left = elements < GROUP ? (uint32_t)elements : GROUP;
			channel = channel + 1 == cast->channels ? 0 : channel + 1;
		}
	}
}

PS_FUNCTION void finish_floats(const struct cast *cast, uint64_t *words, float *values,
			       const uint32_t *channels)
{
	const size_t count = GROUP;
	float scales[GROUP], biases[GROUP];

	if (cast->channels) {
		PS_EACH(scales[i] = cast->terms[channels[i]].floats[0]);
		PS_EACH(biases[i] = cast->terms[channels[i]].floats[1]);
		ps_scale_floats(cast->target, values, scales, biases, count);
	}
	ps_encode_floats(cast->target, words, values, count);
}

PS_FUNCTION void finish_doubles(const struct cast *cast, uint64_t *words, double *values,
				const uint32_t *channels)
{
	const size_t count = GROUP;

	if (cast->channels)
		PS_EACH(values[i] = ps_scale_double(values[i], cast->terms[channels[i]].doubles[0],
						    cast->terms[channels[i]].doubles[1]));
	PS_EACH(words[i] = ps_bits_of_double(values[i]));
}

/* Each stage is called from one place, so that it is inlined once. */
PS_FUNCTION void convert_to_floats(const struct cast *cast, uint64_t *words, int64_t first)
{
	const size_t count = GROUP;
	uint32_t channels[GROUP] = { 0 };
	double doubles[GROUP];
	float floats[GROUP];

	if (cast->channels > 1)
		find_channels(cast, first, channels);
	if (cast->target == PS_NUMBER_F64 && !ps_fits_float(cast->source)) {
		ps_decode_doubles(cast->source, doubles, words, count);
	} else {
		ps_decode_floats(cast->source, cast->target, floats, words, count);
		if (cast->target != PS_NUMBER_F64) {
			finish_floats(cast, words, floats, channels);
			return;
		}
		PS_EACH(doubles[i] = floats[i]);
	}
	finish_doubles(cast, words, doubles, channels);
}

/* Converts a group in place. The first number has this index in the caller's buffer. */
PS_FUNCTION void convert_group(const struct cast *cast, uint64_t *words, int64_t first)
{
	const size_t count = GROUP;
	uint64_t scratch[GROUP] = { 0 };

	if (cast->swapped) {
		ps_swap_numbers(cast->source_shift, scratch, words, count);
		PS_EACH(words[i] = scratch[i]);
	}
	if (cast->source == PS_NUMBER_BOOL && !ps_are_bools(words, count))
		*cast->status = PS_CAST_BAD_BOOL;
	if (ps_number_is_integer(cast->target)) {
		ps_decode_integers(cast->source, scratch, words, count);
		ps_encode_integers(cast->target_shift, words, scratch, count);
	} else {
		convert_to_floats(cast, words, first);
	}
}

PS_FUNCTION void read_parameters(struct cast *cast, const struct ps_thread *thread)
{
	PS_GLOBAL const struct ps_cast_parameters *parameters =
		(PS_GLOBAL const struct ps_cast_parameters *)thread->parameters;

	cast->source = parameters->source;
	cast->target = parameters->target;
	cast->source_shift = ps_number_shift(cast->source);
	cast->target_shift = ps_number_shift(cast->target);
	cast->swapped = parameters->swapped && cast->source_shift;
	cast->channels = parameters->channels;
	cast->terms = parameters->terms;
	cast->status = thread->status;
	if (cast->channels > 1) {
		set_divisor(&cast->by_channels, cast->channels);
		set_divisor(&cast->by_channel_elements, parameters->channel_elements);
	}
}

/* Casts the part of a row that lies in the destination's aligned group of this number. */
PS_FUNCTION void cast_column(const struct cast *cast, PS_GLOBAL uint8_t *to,
			     PS_GLOBAL const uint8_t *from, uint32_t elements, uint64_t position,
			     uint32_t column)
{
	uint32_t from_bytes = 1U << cast->source_shift, to_bytes = 1U << cast->target_shift;
	int64_t first = (int64_t)column * GROUP -
			(ps_misalignment(to, GROUP * to_bytes) >> cast->target_shift);
	uint64_t words[GROUP] = { 0 };

	if (first >= elements)
		return;
	load_group(words, from_bytes, from, (int64_t)elements * from_bytes, first * from_bytes);
	convert_group(cast, words, (int64_t)(position >> cast->target_shift) + first);
	store_group(to, (int64_t)elements * to_bytes, first * to_bytes, words, to_bytes);
}

PS_FUNCTION void cast_entry(const struct ps_thread *thread)
{
	uint64_t to_stride = thread->entry->to_stride, from_stride = thread->entry->from_stride;
	uint64_t position = thread->entry->position;
	uint32_t rows = thread->entry->rows, elements;
	struct cast cast = { .channels = 0 };
	struct ps_walk walk;

	read_parameters(&cast, thread);
	elements = thread->entry->length >> cast.source_shift;
	/* The columns are the most groups that a row can touch, however it is aligned. */
	ps_walk_start(&walk, thread, (uint32_t)(((uint64_t)elements + 2 * GROUP - 2) / GROUP));
	for (; walk.row < rows; ps_walk_step(&walk))
		cast_column(&cast, thread->to + walk.row * to_stride,
			    thread->from + walk.row * from_stride, elements,
			    position + walk.row * to_stride, walk.column);
}

PS_KERNEL(pinstage_cast, cast_entry)
