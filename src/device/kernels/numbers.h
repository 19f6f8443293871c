/* SPDX-License-Identifier: MIT */
/*
 * Conversions of one number, which give what PyTorch gives on the CPU. A number travels as its
 * bits. Rounding is to nearest, with ties to even. The functions choose with masks instead of
 * branches, so that the host's compiler can vectorise loops over them.
 */
#ifndef PS_DEVICE_KERNELS_NUMBERS_H
#define PS_DEVICE_KERNELS_NUMBERS_H

#ifndef __OPENCL_VERSION__
#include "device/kernels/cast.h"
#include "device/kernels/dialect.h"
#endif

#define PS_F32_MAGNITUDE 0x7fffffffU
#define PS_F32_INFINITY 0x7f800000U
#define PS_F32_NAN 0x7fc00000U
#define PS_F32_MANTISSA_BITS 23
#define PS_F32_BIAS 127

/* The base-2 logarithm of a number's size in bytes. */
PS_FUNCTION uint32_t ps_number_shift(uint32_t number)
{
	uint64_t shifts = 0;

#define X(name, shift) shifts |= (uint64_t)(shift) << 2 * PS_NUMBER_##name;
	PS_NUMBERS(X)
#undef X
	return (uint32_t)(shifts >> 2 * number) & 3;
}

PS_FUNCTION bool ps_number_is_integer(uint32_t number)
{
	return number <= PS_NUMBER_I64;
}

union ps_float_bits {
	float value;
	uint32_t bits;
};

union ps_double_bits {
	double value;
	uint64_t bits;
};

PS_FUNCTION float ps_float_of(uint32_t bits)
{
	union ps_float_bits number = { .bits = bits };

	return number.value;
}

PS_FUNCTION uint32_t ps_bits_of_float(float value)
{
	union ps_float_bits number = { .value = value };

	return number.bits;
}

PS_FUNCTION double ps_double_of(uint64_t bits)
{
	union ps_double_bits number = { .bits = bits };

	return number.value;
}

PS_FUNCTION uint64_t ps_bits_of_double(double value)
{
	union ps_double_bits number = { .value = value };

	return number.bits;
}

PS_FUNCTION uint32_t ps_choose(bool condition, uint32_t if_true, uint32_t if_false)
{
#ifdef PS_ON_DEVICE
	return condition ? if_true : if_false;
#else
	return if_false ^ ((if_true ^ if_false) & -(uint32_t)condition);
#endif
}

PS_FUNCTION uint32_t ps_reverse_32(uint32_t bits)
{
	return bits << 24 | (bits & 0xff00) << 8 | (bits >> 8 & 0xff00) | bits >> 24;
}

PS_FUNCTION uint64_t ps_reverse_bytes(uint64_t bits, uint32_t shift)
{
	if (shift == 1)
		return (uint16_t)(bits << 8 | bits >> 8);
	if (shift == 2)
		return ps_reverse_32((uint32_t)bits);
	return (uint64_t)ps_reverse_32((uint32_t)bits) << 32 |
	       ps_reverse_32((uint32_t)(bits >> 32));
}

/* A float of 8 or 16 bits with a sign, an exponent and a mantissa. Its codes leave out the sign. */
struct ps_minifloat {
	uint32_t sign_bit, mantissa_bits, bias;
	uint32_t largest;  /* the code of the largest finite number */
	uint32_t overflow; /* the code that anything larger becomes */
	uint32_t nan;	   /* in the FNUZ types, this takes the place of the negative zero */
};

PS_FUNCTION struct ps_minifloat ps_minifloat_of(uint32_t number)
{
	struct ps_minifloat half_float = { 15, 10, 15, 0x7bff, 0x7c00, 0x7e00 };
	struct ps_minifloat e4m3 = { 7, 3, 7, 0x7e, 0x7e, 0x7f };
	struct ps_minifloat e4m3fnuz = { 7, 3, 8, 0x7f, 0x80, 0x80 };
	struct ps_minifloat e5m2 = { 7, 2, 15, 0x7b, 0x7c, 0x7f };
	struct ps_minifloat e5m2fnuz = { 7, 2, 16, 0x7f, 0x80, 0x80 };

	switch (number) {
	case PS_NUMBER_F8_E4M3:
		return e4m3;
	case PS_NUMBER_F8_E4M3FNUZ:
		return e4m3fnuz;
	case PS_NUMBER_F8_E5M2:
		return e5m2;
	case PS_NUMBER_F8_E5M2FNUZ:
		return e5m2fnuz;
	default:
		return half_float;
	}
}

/* The bits of the F32 that is a minifloat's smallest subnormal number. */
PS_FUNCTION uint32_t ps_minifloat_unit(struct ps_minifloat type)
{
	return (PS_F32_BIAS + 1 - type.bias - type.mantissa_bits) << PS_F32_MANTISSA_BITS;
}

PS_FUNCTION float ps_minifloat_to_float(struct ps_minifloat type, uint32_t bits)
{
	uint32_t code = bits & ((1U << type.sign_bit) - 1);
	uint32_t normal = (code << (PS_F32_MANTISSA_BITS - type.mantissa_bits)) +
			  ((PS_F32_BIAS - type.bias) << PS_F32_MANTISSA_BITS);
	float subnormal = (float)(int32_t)code * ps_float_of(ps_minifloat_unit(type));
	uint32_t result =
		ps_choose(code >> type.mantissa_bits, normal, ps_bits_of_float(subnormal));

	result = ps_choose(code > type.largest,
			   ps_choose(code == type.overflow, PS_F32_INFINITY, PS_F32_NAN), result);
	result = ps_choose(bits == type.nan, PS_F32_NAN, result);
	return ps_float_of(result | bits >> type.sign_bit << 31);
}

/* Drops low bits, rounding to nearest with ties to even. */
PS_FUNCTION uint32_t ps_round_off(uint32_t bits, uint32_t dropped)
{
	return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

/* A subnormal result is rounded by adding a float whose last place is worth the type's unit. */
PS_FUNCTION uint32_t ps_minifloat_from_float(struct ps_minifloat type, float value)
{
	uint32_t bits = ps_bits_of_float(value), magnitude = bits & PS_F32_MAGNITUDE;
	uint32_t rebias = (PS_F32_BIAS - type.bias) << PS_F32_MANTISSA_BITS;
	uint32_t anchor = ps_minifloat_unit(type) + (PS_F32_MANTISSA_BITS << PS_F32_MANTISSA_BITS);
	uint32_t subnormal =
		ps_bits_of_float(ps_float_of(magnitude) + ps_float_of(anchor)) - anchor;
	uint32_t normal =
		ps_round_off(magnitude - rebias, PS_F32_MANTISSA_BITS - type.mantissa_bits);
	uint32_t code =
		ps_choose(magnitude < rebias + (1U << PS_F32_MANTISSA_BITS), subnormal, normal);
	uint32_t sign = bits >> 31 << type.sign_bit;

	code = ps_choose(code > type.largest, type.overflow, code);
	code = ps_choose(magnitude > PS_F32_INFINITY, type.nan, code);
	return ps_choose((code | sign) == type.nan, code, code | sign);
}

/* A BF16 is the upper half of an F32. */
PS_FUNCTION uint32_t ps_round_to_bfloat(float value)
{
	uint32_t bits = ps_bits_of_float(value);

	return ps_choose(value != value, PS_F32_NAN,
			 (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000);
}

/* E8M0 is an F32's exponent alone. Its code 0 is 2^-127, and its code 255 is NaN. */
PS_FUNCTION float ps_e8m0_to_float(uint32_t bits)
{
	return ps_float_of(bits << PS_F32_MANTISSA_BITS |
			   ps_choose((bits + 1) & 0xfe, 0, 1U << (PS_F32_MANTISSA_BITS - 1)));
}

/* The sign is dropped, and a tie goes up. Anything below the first tie, zero too, is 2^-127. */
PS_FUNCTION uint32_t ps_e8m0_from_float(float value)
{
	uint32_t magnitude = ps_bits_of_float(value) & PS_F32_MAGNITUDE;
	uint32_t tie = 1U << (PS_F32_MANTISSA_BITS - 1);
	uint32_t code =
		ps_choose(magnitude < tie + tie / 2, 0, (magnitude + tie) >> PS_F32_MANTISSA_BITS);

	return ps_choose(magnitude >= PS_F32_INFINITY, 0xff, code);
}

/*
 * Rounds towards zero, and sets the last bit if that was inexact. Rounding the result to a type
 * that is at least two bits narrower then gives what one rounding of the double would.
 */
PS_FUNCTION float ps_round_to_odd(double value)
{
	float nearest = (float)value;
	double error = (double)nearest - value;
	uint32_t inexact = (uint32_t)(error < 0) | (uint32_t)(error > 0);
	uint32_t too_far = inexact & (uint32_t)((error > 0) == (value > 0));

	return ps_float_of((ps_bits_of_float(nearest) - too_far) | inexact);
}

/* Gives an integer's value as 64 bits. */
PS_FUNCTION uint64_t ps_extend(uint32_t number, uint64_t bits)
{
	switch (number) {
	case PS_NUMBER_I8:
		return (uint64_t)(int64_t)(int8_t)bits;
	case PS_NUMBER_I16:
		return (uint64_t)(int64_t)(int16_t)bits;
	case PS_NUMBER_I32:
		return (uint64_t)(int64_t)(int32_t)bits;
	default:
		return bits;
	}
}

/* For any number but an F64. The switch is meant to fold away, as are those below. */
PS_FUNCTION float ps_to_float(uint32_t number, uint64_t bits)
{
	switch (number) {
	case PS_NUMBER_U32:
		return (float)(uint32_t)bits;
	case PS_NUMBER_U64:
		return (float)bits;
	case PS_NUMBER_I64:
		return (float)(int64_t)bits;
	case PS_NUMBER_F32:
		return ps_float_of((uint32_t)bits);
	case PS_NUMBER_BF16:
		return ps_float_of((uint32_t)bits << 16);
	case PS_NUMBER_F8_E8M0:
		return ps_e8m0_to_float((uint32_t)bits);
#ifdef PS_ON_DEVICE
	case PS_NUMBER_F16:
		return ps_half_to_float((uint16_t)bits);
#endif
	default:
		if (ps_number_is_integer(number))
			return (float)(int32_t)ps_extend(number, bits);
		return ps_minifloat_to_float(ps_minifloat_of(number), (uint32_t)bits);
	}
}

/* For any float but an F64. */
PS_FUNCTION uint32_t ps_from_float(uint32_t number, float value)
{
	switch (number) {
	case PS_NUMBER_F32:
		return ps_bits_of_float(value);
	case PS_NUMBER_BF16:
		return ps_round_to_bfloat(value) >> 16;
	case PS_NUMBER_F8_E8M0:
		return ps_e8m0_from_float(value);
#ifdef PS_ON_DEVICE
	case PS_NUMBER_F16:
		return ps_half_from_float(value);
#endif
	default:
		return ps_minifloat_from_float(ps_minifloat_of(number), value);
	}
}

/* Adding 2^13 times a number's power of two leaves an F16's eleven bits of it. */
PS_FUNCTION float ps_round_to_half(float value)
{
	uint32_t bits = ps_bits_of_float(value);
	float power = ps_float_of(bits & PS_F32_INFINITY);
	float anchor = (power < 0x1p-14F ? 0x1p-14F : power < 0x1p16F ? power : 0x1p16F) * 0x1p13F;
	float sum = ps_float_of(bits & PS_F32_MAGNITUDE) + anchor;
	float rounded = sum - anchor;

	return ps_float_of(ps_choose(rounded > 65504, PS_F32_INFINITY, ps_bits_of_float(rounded)) |
			   (bits & ~PS_F32_MAGNITUDE));
}

/* Gives the nearest value that a float of this kind can hold. */
PS_FUNCTION float ps_round_float(uint32_t number, float value)
{
	if (number == PS_NUMBER_BF16)
		return ps_float_of(ps_round_to_bfloat(value));
#ifndef PS_ON_DEVICE
	if (number == PS_NUMBER_F16)
		return ps_round_to_half(value);
#endif
	return ps_to_float(number, ps_from_float(number, value));
}

/* The two roundings before the last of (target)value * scale + bias. Encoding makes the last. */
PS_FUNCTION float ps_scale_float(uint32_t target, float value, float scale, float bias)
{
	float product = ps_round_float(target, value) * scale;

	return ps_round_float(target, product) + bias;
}

PS_FUNCTION double ps_scale_double(double value, double scale, double bias)
{
	double product = value * scale;

	return product + bias;
}

#endif
