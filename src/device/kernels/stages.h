/* SPDX-License-Identifier: MIT */
/*
 * The stages of a cast. Each chooses once by the kind of number, and then converts several. On a
 * device those are a thread's few, which stay in registers; on the host they are a block, and the
 * loops become vector code. Packed numbers lie as they do in memory.
 */
#ifndef PS_DEVICE_KERNELS_STAGES_H
#define PS_DEVICE_KERNELS_STAGES_H

#ifndef __OPENCL_VERSION__
#include "device/kernels/numbers.h"
#endif

#ifdef PS_ON_DEVICE

/* Registers have no addresses, so numbers are shifted in and out of words, in ascending order. */
PS_FUNCTION uint64_t ps_get(const void *packed, size_t i, uint32_t shift)
{
	uint64_t word = ((const uint64_t *)packed)[(i << shift) / 8];

	return word >> (i << shift) % 8 * 8 & ~(uint64_t)0 >> (64 - (8 << shift));
}

PS_FUNCTION void ps_put(void *packed, size_t i, uint32_t shift, uint64_t bits)
{
	uint64_t *word = (uint64_t *)packed + (i << shift) / 8;
	uint32_t at = (i << shift) % 8 * 8;

	*word = (at ? *word : 0) | (bits & ~(uint64_t)0 >> (64 - (8 << shift))) << at;
}

#else

typedef uint16_t ps_loose_16 __attribute__((aligned(1), may_alias));
typedef uint32_t ps_loose_32 __attribute__((aligned(1), may_alias));
typedef uint64_t ps_loose_64 __attribute__((aligned(1), may_alias));

PS_FUNCTION uint64_t ps_get(const void *packed, size_t i, uint32_t shift)
{
	switch (shift) {
	case 0:
		return ((const uint8_t *)packed)[i];
	case 1:
		return ((const ps_loose_16 *)packed)[i];
	case 2:
		return ((const ps_loose_32 *)packed)[i];
	default:
		return ((const ps_loose_64 *)packed)[i];
	}
}

PS_FUNCTION void ps_put(void *packed, size_t i, uint32_t shift, uint64_t bits)
{
	if (shift == 0)
		((uint8_t *)packed)[i] = (uint8_t)bits;
	else if (shift == 1)
		((ps_loose_16 *)packed)[i] = (uint16_t)bits;
	else if (shift == 2)
		((ps_loose_32 *)packed)[i] = (uint32_t)bits;
	else
		((ps_loose_64 *)packed)[i] = bits;
}

#endif

/* Evaluates an expression for each i below the count that is in scope. */
#define PS_EACH(expression)                        \
	do {                                       \
		PS_UNROLL                          \
		for (size_t i = 0; i < count; i++) \
			(expression);              \
	} while (0)

PS_FUNCTION bool ps_are_bools(const void *packed, size_t count)
{
	uint8_t all = 0;

	PS_EACH(all |= (uint8_t)ps_get(packed, i, 0));
	return all <= 1;
}

/* For numbers of two bytes or more. */
PS_FUNCTION void ps_swap_numbers(uint32_t shift, void *swapped, const void *packed, size_t count)
{
	if (shift == 1)
		PS_EACH(ps_put(swapped, i, 1, ps_reverse_bytes(ps_get(packed, i, 1), 1)));
	else if (shift == 2)
		PS_EACH(ps_put(swapped, i, 2, ps_reverse_bytes(ps_get(packed, i, 2), 2)));
	else
		PS_EACH(ps_put(swapped, i, 3, ps_reverse_bytes(ps_get(packed, i, 3), 3)));
}

PS_FUNCTION void ps_decode_integers(uint32_t source, uint64_t *values, const void *packed,
				    size_t count)
{
	switch (source) {
#define X(name, shift)                                                                      \
	case PS_NUMBER_##name:                                                              \
		PS_EACH(values[i] = ps_extend(PS_NUMBER_##name, ps_get(packed, i, shift))); \
		break;
		PS_INTEGERS(X) /* NOLINT(bugprone-branch-clone): the list makes the cases */
#undef X
	default:
		PS_EACH(values[i] = ps_get(packed, i, 3));
	}
}

PS_FUNCTION void ps_encode_integers(uint32_t shift, void *packed, const uint64_t *values,
				    size_t count)
{
	if (shift == 0)
		PS_EACH(ps_put(packed, i, 0, values[i]));
	else if (shift == 1)
		PS_EACH(ps_put(packed, i, 1, values[i]));
	else if (shift == 2)
		PS_EACH(ps_put(packed, i, 2, values[i]));
	else
		PS_EACH(ps_put(packed, i, 3, values[i]));
}

/* Integers reach the narrow floats by way of F32, as in PyTorch. An F64 is rounded only once. */
PS_FUNCTION void ps_decode_floats(uint32_t source, uint32_t target, float *values,
				  const void *packed, size_t count)
{
	switch (source) {
#define X(name, shift)                                                                        \
	case PS_NUMBER_##name:                                                                \
		PS_EACH(values[i] = ps_to_float(PS_NUMBER_##name, ps_get(packed, i, shift))); \
		break;
		PS_INTEGERS(X)
		PS_NARROW_FLOATS(X)
#undef X
	default:
		if (target == PS_NUMBER_F32)
			PS_EACH(values[i] = (float)ps_double_of(ps_get(packed, i, 3)));
		else
			PS_EACH(values[i] = ps_round_to_odd(ps_double_of(ps_get(packed, i, 3))));
	}
}

PS_FUNCTION void ps_scale_floats(uint32_t target, float *values, const float *scales,
				 const float *biases, size_t count)
{
	if (target == PS_NUMBER_F16)
		PS_EACH(values[i] = ps_scale_float(PS_NUMBER_F16, values[i], scales[i], biases[i]));
	else if (target == PS_NUMBER_BF16)
		PS_EACH(values[i] =
				ps_scale_float(PS_NUMBER_BF16, values[i], scales[i], biases[i]));
	else
		PS_EACH(values[i] = ps_scale_float(PS_NUMBER_F32, values[i], scales[i], biases[i]));
}

PS_FUNCTION void ps_encode_floats(uint32_t target, void *packed, const float *values, size_t count)
{
	switch (target) {
#define X(name, shift)                                                                         \
	case PS_NUMBER_##name:                                                                 \
		PS_EACH(ps_put(packed, i, shift, ps_from_float(PS_NUMBER_##name, values[i]))); \
		break;
		PS_NARROW_FLOATS(X)
#undef X
	default:
		break;
	}
}

/* Whether an F32 holds every value of a kind of number, so that an F64 can be made from that. */
PS_FUNCTION bool ps_fits_float(uint32_t number)
{
	return number == PS_NUMBER_F32 || ps_number_shift(number) < 2;
}

/* For the kinds of number that do not fit a float. */
PS_FUNCTION void ps_decode_doubles(uint32_t source, double *values, const void *packed,
				   size_t count)
{
	if (source == PS_NUMBER_U32)
		PS_EACH(values[i] = (double)(uint32_t)ps_get(packed, i, 2));
	else if (source == PS_NUMBER_I32)
		PS_EACH(values[i] = (double)(int32_t)ps_get(packed, i, 2));
	else if (source == PS_NUMBER_U64)
		PS_EACH(values[i] = (double)ps_get(packed, i, 3));
	else if (source == PS_NUMBER_I64)
		PS_EACH(values[i] = (double)(int64_t)ps_get(packed, i, 3));
	else
		PS_EACH(values[i] = ps_double_of(ps_get(packed, i, 3)));
}

#endif
