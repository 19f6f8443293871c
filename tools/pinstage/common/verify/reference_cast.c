/* SPDX-License-Identifier: MIT */
#include "common/verify/reference_cast.h"

#include <stdbool.h>
#include <string.h>

#define BIT(n) (UINT64_C(1) << (n))

/* The codes that a floating-point type keeps for what is not a finite number. */
enum specials {
	IEEE,	       /* The largest exponent means infinity or NaN. */
	SATURATING,    /* The largest magnitude is NaN, and an overflow gives the one below it. */
	UNSIGNED_ZERO, /* The code of a negative zero is NaN, which an overflow gives too. */
	POWERS_OF_TWO, /* The type has no sign and no zero, and its largest code is NaN. */
};

static const struct float_format {
	const char *name;
	int exponent_bits, fraction_bits, bias;
	enum specials specials;
} formats[] = {
	{ "F32", 8, 23, 127, IEEE },
	{ "F64", 11, 52, 1023, IEEE },
	{ "F16", 5, 10, 15, IEEE },
	{ "BF16", 8, 7, 127, IEEE },
	{ "F8_E5M2", 5, 2, 15, IEEE },
	{ "F8_E4M3", 4, 3, 7, SATURATING },
	{ "F8_E5M2FNUZ", 5, 2, 16, UNSIGNED_ZERO },
	{ "F8_E4M3FNUZ", 4, 3, 8, UNSIGNED_ZERO },
	{ "F8_E8M0", 8, 0, 127, POWERS_OF_TWO },
};

static const struct float_format *const f32 = &formats[0];

/* A finite number is exactly significand * 2^exponent. */
struct number {
	enum {
		FINITE,
		INFINITE,
		NOT_A_NUMBER
	} kind;
	bool negative;
	uint64_t significand;
	int exponent;
};

/* Returns NULL for an integer or BOOL. */
static const struct float_format *format_of(const struct dtype *dtype)
{
	for (size_t i = 0; i < sizeof(formats) / sizeof(formats[0]); i++)
		if (strcmp(formats[i].name, dtype->name) == 0)
			return &formats[i];
	return NULL;
}

static uint64_t sign_bit(const struct float_format *format)
{
	return BIT(format->exponent_bits + format->fraction_bits);
}

static uint64_t largest_finite(const struct float_format *format)
{
	uint64_t all_ones = sign_bit(format) - 1;

	if (format->specials == IEEE)
		return all_ones - BIT(format->fraction_bits);
	return format->specials == UNSIGNED_ZERO ? all_ones : all_ones - 1;
}

static uint64_t code_of_nan(const struct float_format *format)
{
	return format->specials == UNSIGNED_ZERO ? sign_bit(format) : sign_bit(format) - 1;
}

static struct number decode_float(const struct float_format *format, uint64_t code)
{
	uint64_t magnitude = code & (sign_bit(format) - 1), one = BIT(format->fraction_bits);
	int biased = (int)(magnitude >> format->fraction_bits);
	bool subnormal = !biased && format->specials != POWERS_OF_TWO;
	struct number number = {
		.negative = code & sign_bit(format),
		.significand = magnitude % one + (subnormal ? 0 : one),
		.exponent = (subnormal ? 1 : biased) - format->bias - format->fraction_bits,
	};

	if (format->specials == IEEE && magnitude == largest_finite(format) + 1)
		number.kind = INFINITE;
	else if (magnitude > largest_finite(format) || code == code_of_nan(format))
		number.kind = NOT_A_NUMBER;
	return number;
}

static struct number decode_integer(const struct dtype *dtype, uint64_t code)
{
	uint64_t sign = BIT(dtype->bits - 1);
	bool negative = dtype->kind == PINSTAGE_DTYPE_SIGNED && (code & sign);

	return (struct number){ .negative = negative,
				.significand = negative ? 2 * sign - code : code };
}

/* Divides by 2^shift, and takes a tie to the even neighbour. */
static uint64_t shift_rounding(uint64_t value, int shift)
{
	uint64_t whole, rest;

	if (shift <= 0)
		return value << -shift;
	if (shift >= 64)
		return shift == 64 && value > BIT(63);
	whole = value >> shift;
	rest = value % BIT(shift);
	return whole + (rest > BIT(shift - 1) || (rest == BIT(shift - 1) && whole % 2));
}

/* Returns the nearest code of a finite magnitude, which may lie beyond the type's range. */
static uint64_t round_magnitude(const struct float_format *format, struct number number)
{
	int least = format->specials == POWERS_OF_TWO ? 0 : 1, biased;
	uint64_t code;

	if (!number.significand)
		return 0;
	biased = number.exponent + 63 - __builtin_clzll(number.significand) + format->bias;
	if (biased < least)
		biased = least;
	code = shift_rounding(number.significand,
			      biased - format->bias - format->fraction_bits - number.exponent);
	/* The rounded significand brings its leading bit, which adds one to the exponent. */
	code += (uint64_t)biased << format->fraction_bits;
	return code ? code - BIT(format->fraction_bits) : 0;
}

static uint64_t encode_float(const struct float_format *format, struct number number)
{
	uint64_t sign = number.negative && format->specials != POWERS_OF_TWO ? sign_bit(format) : 0;
	uint64_t code = number.kind == FINITE ? round_magnitude(format, number) : UINT64_MAX;

	if (code <= largest_finite(format))
		return code || format->specials != UNSIGNED_ZERO ? sign | code : 0;
	if (number.kind != NOT_A_NUMBER && format->specials == IEEE)
		return sign | (largest_finite(format) + 1);
	if (number.kind != NOT_A_NUMBER && format->specials == SATURATING)
		return sign | largest_finite(format);
	return code_of_nan(format);
}

static uint64_t code_at(const char *elements, const struct dtype *dtype, uint64_t index)
{
	size_t bytes = dtype->bits / 8;
	uint64_t code = 0;
	size_t start = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? sizeof(code) - bytes : 0;

	memcpy((char *)&code + start, elements + index * bytes, bytes);
	return code;
}

static bool is_float_of(const struct float_format *format, uint64_t code, struct number number)
{
	uint64_t expected = encode_float(format, number);

	return code == expected || (decode_float(format, code).kind == NOT_A_NUMBER &&
				    decode_float(format, expected).kind == NOT_A_NUMBER);
}

static bool is_integer_of(const struct dtype *dtype, uint64_t code, struct number number)
{
	struct number found = decode_integer(dtype, code);

	return found.negative == number.negative && found.significand == number.significand;
}

uint64_t first_wrong_cast(const struct cast *cast, const char *stored, const char *delivered,
			  uint64_t count)
{
	const struct float_format *from = format_of(cast->from), *to = format_of(cast->to);

	for (uint64_t i = 0; i < count; i++) {
		uint64_t source = code_at(stored, cast->from, i);
		uint64_t result = code_at(delivered, cast->to, i);
		struct number number =
			from ? decode_float(from, source) : decode_integer(cast->from, source);

		/* PyTorch takes an integer to a narrower float by way of F32. */
		if (!from && to && cast->to->bits < 32)
			number = decode_float(f32, encode_float(f32, number));
		if (to ? !is_float_of(to, result, number)
		       : !is_integer_of(cast->to, result, number))
			return i;
	}
	return count;
}
