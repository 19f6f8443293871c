/* SPDX-License-Identifier: MIT */
/*
 * The cast kernel's twin on the host. It takes a block of numbers through one stage after another,
 * in arrays that stay in the first-level cache. A block is read whole before any of it is written.
 */
#include "device/cast/cast.h"

#include "device/cast/f16c.h"
#include "device/cast/float_mode.h"
#include "device/kernels/stages.h"

#include <string.h>

#define BLOCK 512

/* A round of the channels that has at most this many elements is laid out once for all blocks. */
#define SHORT_ROUND 1024

#ifdef PS_WITH_F16C
#define F16C_PART(used, call) ((used) ? (call) : 0)
#else
#define F16C_PART(used, call) ((void)(used), 0)
#endif

struct cast {
	const struct ps_cast_parameters *parameters;
	char *to;
	const char *from;
	uint64_t count;
	uint64_t first; /* the index of the first element in the caller's buffer */
	uint64_t round; /* the elements in one round of the channels */
	_Alignas(64) float scales[BLOCK + SHORT_ROUND];
	_Alignas(64) float biases[BLOCK + SHORT_ROUND];
};

/* A place in the round of the channels. */
struct cursor {
	uint32_t channel;
	uint64_t left; /* the elements until the next channel */
};

static struct cursor cursor_at(const struct ps_cast_parameters *parameters, uint64_t index)
{
	uint64_t elements = parameters->channel_elements;

	return (struct cursor){ (uint32_t)(index / elements % parameters->channels),
				elements - index % elements };
}

/* Moves on by no more than is left of the channel. */
PS_FUNCTION void advance_cursor(const struct ps_cast_parameters *parameters, struct cursor *cursor,
				uint64_t elements)
{
	cursor->left -= elements;
	if (cursor->left)
		return;
	cursor->left = parameters->channel_elements;
	cursor->channel = cursor->channel + 1 == parameters->channels ? 0 : cursor->channel + 1;
}

/* Sets a scale and a bias for each of some elements, from this one of the cast's on. */
PS_FUNCTION void lay_out_terms(struct cast *cast, uint64_t at, size_t elements)
{
	struct cursor cursor = cursor_at(cast->parameters, cast->first + at);

	for (size_t done = 0, count; done < elements; done += count) {
		union ps_cast_terms terms = cast->parameters->terms[cursor.channel];

		count = ps_min(cursor.left, elements - done);
		PS_EACH(cast->scales[done + i] = terms.floats[0]);
		PS_EACH(cast->biases[done + i] = terms.floats[1]);
		advance_cursor(cast->parameters, &cursor, count);
	}
}

/* Repeats a short round, so that a block finds its terms wherever in the round it starts. */
static void lay_out_rounds(struct cast *cast)
{
	size_t wanted = ps_min(cast->count, BLOCK + cast->round);
	size_t done = ps_min(wanted, cast->round);

	lay_out_terms(cast, 0, done);
	for (; done < wanted; done *= 2) {
		size_t bytes = ps_min(done, wanted - done) * sizeof(float);

		memcpy(cast->scales + done, cast->scales, bytes);
		memcpy(cast->biases + done, cast->biases, bytes);
	}
}

PS_FUNCTION void scale_block(struct cast *cast, float *values, uint64_t at, size_t count, bool f16c)
{
	uint32_t target = cast->parameters->target;
	size_t start = 0, done;

	if (cast->round <= SHORT_ROUND)
		start = at % cast->round;
	else
		lay_out_terms(cast, at, count);
	done = F16C_PART(f16c && target == PS_NUMBER_F16,
			 ps_f16c_scale(values, cast->scales + start, cast->biases + start, count));
	ps_scale_floats(target, values + done, cast->scales + start + done,
			cast->biases + start + done, count - done);
}

PS_FUNCTION void finish_floats(struct cast *cast, char *to, float *values, uint64_t at,
			       size_t count, bool f16c)
{
	uint32_t target = cast->parameters->target;
	size_t done;

	if (cast->parameters->channels)
		scale_block(cast, values, at, count, f16c);
	done = F16C_PART(f16c && target == PS_NUMBER_F16, ps_f16c_encode(to, values, count));
	ps_encode_floats(target, to + 2 * done, values + done, count - done);
}

static void finish_doubles(const struct cast *cast, char *to, double *values, uint64_t at,
			   size_t count)
{
	const struct ps_cast_parameters *parameters = cast->parameters;

	if (parameters->channels) {
		struct cursor cursor = cursor_at(parameters, cast->first + at);

		for (size_t i = 0; i < count; i++) {
			const double *terms = parameters->terms[cursor.channel].doubles;

			values[i] = ps_scale_double(values[i], terms[0], terms[1]);
			advance_cursor(parameters, &cursor, 1);
		}
	}
	memcpy(to, values, count * sizeof(*values));
}

PS_FUNCTION void convert_to_floats(struct cast *cast, char *to, const char *from, uint64_t at,
				   size_t count, bool f16c)
{
	uint32_t source = cast->parameters->source, target = cast->parameters->target;
	_Alignas(64) double doubles[BLOCK];
	_Alignas(64) float floats[BLOCK];

	if (target == PS_NUMBER_F64 && !ps_fits_float(source)) {
		ps_decode_doubles(source, doubles, from, count);
	} else {
		size_t done = F16C_PART(f16c && source == PS_NUMBER_F16,
					ps_f16c_decode(floats, from, count));

		ps_decode_floats(source, target, floats + done, from + 2 * done, count - done);
		if (target != PS_NUMBER_F64) {
			finish_floats(cast, to, floats, at, count, f16c);
			return;
		}
		PS_EACH(doubles[i] = floats[i]);
	}
	finish_doubles(cast, to, doubles, at, count);
}

PS_FUNCTION uint32_t cast_block(struct cast *cast, uint64_t at, size_t count, bool f16c)
{
	uint32_t source = cast->parameters->source, target = cast->parameters->target;
	uint32_t source_shift = ps_number_shift(source), target_shift = ps_number_shift(target);
	const char *from = cast->from + (at << source_shift);
	char *to = cast->to + (at << target_shift);
	_Alignas(64) uint64_t swapped[BLOCK], integers[BLOCK];

	if (cast->parameters->swapped && source_shift) {
		ps_swap_numbers(source_shift, swapped, from, count);
		from = (const char *)swapped;
	}
	if (source == PS_NUMBER_BOOL && !ps_are_bools(from, count))
		return PS_CAST_BAD_BOOL;
	if (ps_number_is_integer(target)) {
		ps_decode_integers(source, integers, from, count);
		ps_encode_integers(target_shift, to, integers, count);
	} else {
		convert_to_floats(cast, to, from, at, count, f16c);
	}
	return 0;
}

/* Whether going forwards would overwrite numbers that have not been read. */
static bool must_go_backwards(const struct cast *cast)
{
	uint32_t source_shift = ps_number_shift(cast->parameters->source);
	uintptr_t distance = (uintptr_t)cast->to - (uintptr_t)cast->from;

	return distance < cast->count << source_shift &&
	       (distance || ps_number_shift(cast->parameters->target) > source_shift);
}

PS_FUNCTION uint32_t cast_blocks(struct cast *cast, bool f16c)
{
	uint64_t blocks = ps_divide_up(cast->count, BLOCK);
	bool backwards = must_go_backwards(cast);
	uint32_t status = 0;

	for (uint64_t block = 0; !status && block < blocks; block++) {
		uint64_t at = (backwards ? blocks - 1 - block : block) * BLOCK;

		status = cast_block(cast, at, ps_min(cast->count - at, BLOCK), f16c);
	}
	return status;
}

/* The stages are compiled twice: for any CPU, and for one with wider vectors. */
static uint32_t cast_blocks_anywhere(struct cast *cast)
{
	return cast_blocks(cast, false);
}

#ifdef PS_WITH_F16C
PS_WITH_F16C static uint32_t cast_blocks_with_f16c(struct cast *cast)
{
	return cast_blocks(cast, true);
}
#endif

static uint32_t run_cast(uint32_t (*cast_all)(struct cast *cast),
			 const struct ps_cast_parameters *parameters, char *to, const char *from,
			 uint64_t count, uint64_t position)
{
	struct cast cast; /* too large to be cleared for each call */
	uint64_t mode = ps_exchange_float_mode(PS_IEEE_FLOAT_MODE);
	uint32_t status;

	cast.parameters = parameters;
	cast.to = to;
	cast.from = from;
	cast.count = count;
	cast.first = position >> ps_number_shift(parameters->target);
	cast.round = parameters->channels * parameters->channel_elements;
	if (cast.round && cast.round <= SHORT_ROUND && parameters->target != PS_NUMBER_F64)
		lay_out_rounds(&cast);
	status = cast_all(&cast);
	ps_exchange_float_mode(mode);
	return status;
}

uint32_t ps_cast_on_any_host(const struct ps_cast_parameters *parameters, char *to,
			     const char *from, uint64_t count, uint64_t position)
{
	return run_cast(cast_blocks_anywhere, parameters, to, from, count, position);
}

uint32_t ps_cast_on_host(const struct ps_cast_parameters *parameters, char *to, const char *from,
			 uint64_t count, uint64_t position)
{
#ifdef PS_WITH_F16C
	if (ps_has_f16c())
		return run_cast(cast_blocks_with_f16c, parameters, to, from, count, position);
#endif
	return ps_cast_on_any_host(parameters, to, from, count, position);
}
