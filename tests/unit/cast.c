/* SPDX-License-Identifier: MIT */
/* Casts on the host, against PyTorch's recorded results and the definitions of the types. */
#include "device/cast/cast.h"
#include "device/cast/float_mode.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <math.h>
#include <pinstage.h>
#include <string.h>

/* More than two of the twin's blocks, and no multiple of a vector. */
#define MANY 1203

typedef uint32_t caster(const struct ps_cast_parameters *parameters, char *to, const char *from,
			uint64_t count, uint64_t position);

static caster *const casters[] = { ps_cast_on_host, ps_cast_on_any_host };

/* The bits of x, and of x.to(target) in PyTorch 2.16 on the CPU. */
static const struct {
	const char *source;
	uint64_t bits;
	const char *target;
	uint64_t result;
} recorded[] = {
	/* An F64 just above a tie is rounded once; by way of F32 it would go down. */
	{ "F64", 0x3ff0020000001000, "F16", 0x3c01 },
	{ "F64", 0x3ff0100000001000, "BF16", 0x3f81 },
	{ "F64", 0x3ff1000000001000, "F8_E4M3", 0x39 },
	{ "F64", 0x3ff2000000001000, "F8_E5M2", 0x3d },
	{ "F64", 0x3ff0000010000004, "F32", 0x3f800001 },
	{ "F64", 0x3ff7fffffffff000, "F8_E8M0", 0x7f },
	{ "F64", 0x3790000000000040, "BF16", 0x1 },
	{ "F64", 0x3790000000000040, "F32", 0x8000 },
	{ "F64", 0xfe37e43c8800759c, "F32", 0xff800000 },
	{ "F64", 0xfe37e43c8800759c, "BF16", 0xff80 },
	{ "F64", 0xfe37e43c8800759c, "F8_E4M3", 0xfe },
	{ "F64", 0x81a56e1fc2f8f359, "F16", 0x8000 },
	{ "F64", 0x81a56e1fc2f8f359, "F8_E5M2FNUZ", 0x0 },
	/* An integer just above a tie goes by way of F32, and so down. */
	{ "I32", 0x40400001, "BF16", 0x4e80 },
	{ "I32", 0x40400001, "F64", 0x41d0100000400000 },
	{ "U32", 0xffffffff, "F32", 0x4f800000 },
	{ "U32", 0xffffffff, "F64", 0x41efffffffe00000 },
	{ "U32", 0xffffffff, "I64", 0xffffffff },
	{ "I64", 0x1000001000000001, "F32", 0x5d800001 },
	{ "I64", 0x1000001000000001, "F64", 0x43b0000010000000 },
	{ "I64", 0x8000000000000000, "BF16", 0xdf00 },
	{ "I64", 0x8000000000000000, "F16", 0xfc00 },
	{ "U64", 0xffffffffffffffff, "F32", 0x5f800000 },
	{ "U64", 0xffffffffffffffff, "F64", 0x43f0000000000000 },
	/* Beyond the largest number, E4M3 saturates, the FNUZ types give NaN, and others infinity.
	 */
	{ "F32", 0xff800000, "F8_E4M3", 0xfe },
	{ "F32", 0xff800000, "F8_E4M3FNUZ", 0x80 },
	{ "F32", 0xff800000, "F8_E5M2", 0xfc },
	{ "F32", 0xff800000, "F8_E5M2FNUZ", 0x80 },
	{ "F32", 0xff800000, "F8_E8M0", 0xff },
	{ "F32", 0x43780000, "F8_E4M3FNUZ", 0x80 },
	{ "F32", 0x476fff00, "F8_E5M2", 0x7b },
	{ "F32", 0x476fff00, "F8_E5M2FNUZ", 0x7f },
	{ "F32", 0x47700000, "F8_E5M2", 0x7c },
	{ "U16", 0xfff0, "F16", 0x7c00 },
	{ "U16", 0xffef, "F16", 0x7bff },
	{ "F32", 0x7f7fc99e, "BF16", 0x7f80 },
	/* Zeros, and the smallest numbers. */
	{ "F32", 0x80000000, "F16", 0x8000 },
	{ "F32", 0x80000000, "F8_E4M3", 0x80 },
	{ "F32", 0x80000000, "F8_E4M3FNUZ", 0x0 },
	{ "F32", 0x80000000, "F8_E8M0", 0x0 },
	{ "F32", 0x33000000, "F16", 0x0 },
	{ "F32", 0x33c00000, "F16", 0x2 },
	{ "F32", 0x500000, "F8_E8M0", 0x0 },
	{ "F32", 0x500000, "BF16", 0x50 },
	{ "F32", 0x500000, "F64", 0x3804000000000000 },
	{ "F32", 0x600000, "F8_E8M0", 0x1 },
	{ "F8_E8M0", 0x0, "F32", 0x400000 },
	{ "F8_E8M0", 0xfe, "F32", 0x7f000000 },
	/* Integers keep their signs. */
	{ "I8", 0x80, "I64", 0xffffffffffffff80 },
	{ "I8", 0x80, "F16", 0xd800 },
	{ "U8", 0xff, "I16", 0xff },
	{ "U8", 0xff, "BF16", 0x437f },
	{ "I16", 0xfffe, "I32", 0xfffffffe },
	{ "U16", 0xffff, "U64", 0xffff },
	{ "I32", 0xfffffff9, "I64", 0xfffffffffffffff9 },
	{ "BOOL", 0x1, "I8", 0x1 },
	{ "BOOL", 0x1, "F8_E5M2", 0x3c },
};

/*
 * PyTorch's x.to(target) * scale + bias for these pixels: first with the first scale and bias as
 * scalars, and then with both as tensors whose channels alternate.
 */
static const uint8_t pixels[] = { 3, 77, 201, 255 };
static const double scales[] = { 1.0 / 255 / 0.229, 1.0 / 255 / 0.224 };
static const double biases[] = { -0.485 / 0.229, -0.456 / 0.224 };
static const struct {
	const char *target;
	uint64_t results[2][4];
} normalised[] = {
	{ "F16", { { 0xc022, 0xba64, 0x3d4c, 0x4080 }, { 0xc022, 0xb980, 0x3d4c, 0x40dc } } },
	{ "BF16", { { 0xc005, 0xbf4e, 0x3fa8, 0x4010 }, { 0xc005, 0xbf30, 0x3fa8, 0x401a } } },
	{ "F32",
	  { { 0xc0044206, 0xbf4c9eca, 0x3fa97e74, 0x400fee1d },
	    { 0xc0044206, 0xbf300b7a, 0x3fa97e74, 0x401b6db7 } } },
	{ "F64",
	  { { 0xc0008840b4f80b0c, 0xbfe993d928878d24, 0x3ff52fce8c97c59a, 0x4001fdc3a2189808 },
	    { 0xc0008840b4f80b0c, 0xbfe6016f26016f24, 0x3ff52fce8c97c59a, 0x40036db6db6db6dc } } },
};

/* The small floats, as their specifications define them. */
static const struct definition {
	const char *name;
	int mantissa_bits, bias;
	uint32_t largest, sign;
} definitions[] = {
	{ "F16", 10, 15, 0x7bff, 0x8000 }, { "BF16", 7, 127, 0x7f7f, 0x8000 },
	{ "F8_E4M3", 3, 7, 0x7e, 0x80 },   { "F8_E4M3FNUZ", 3, 8, 0x7f, 0x80 },
	{ "F8_E5M2", 2, 15, 0x7b, 0x80 },  { "F8_E5M2FNUZ", 2, 16, 0x7f, 0x80 },
};

static struct ps_cast_parameters parameters;
static char source[8 * MANY + 1], target[8 * MANY + 1];

static int try_fill(const char *from, const char *to, struct ps_cast_request request)
{
	request.source = ps_dtype_named(from);
	request.target = ps_dtype_named(to);
	return ps_cast_parameters_fill(&parameters, &request);
}

static void fill(const char *from, const char *to)
{
	cr_assert_eq(try_fill(from, to, (struct ps_cast_request){ 0 }), 0, "%s",
		     pinstage_last_error());
}

static size_t size_of(const char *name)
{
	return ps_dtype_named(name)->block_bytes;
}

static uint64_t bits_at(const char *numbers, size_t index, size_t size)
{
	uint64_t bits = 0;

	memcpy(&bits, numbers + index * size, size);
	return bits;
}

/* Casts nine copies at odd addresses with each caster, so that vector and scalar code both run. */
static uint64_t cast_one(const void *number, size_t from_size, size_t to_size)
{
	uint64_t result = 0;

	for (size_t i = 0; i < 9; i++)
		memcpy(source + 1 + i * from_size, number, from_size);
	for (size_t c = 0; c < PS_COUNT(casters); c++) {
		uint32_t status = casters[c](&parameters, target + 1, source + 1, 9, 0);

		result = c ? result : bits_at(target + 1, 0, to_size);
		if (status || bits_at(target + 1, 0, to_size) != result ||
		    bits_at(target + 1, 8, to_size) != result)
			cr_assert_fail("the ways of casting %#lx disagree",
				       bits_at(number, 0, from_size));
	}
	return result;
}

static void check_recorded(bool swapped)
{
	for (size_t i = 0; i < PS_COUNT(recorded); i++) {
		size_t size = size_of(recorded[i].source);
		uint64_t bits = swapped ? __builtin_bswap64(recorded[i].bits) >> (64 - 8 * size)
					: recorded[i].bits;

		cr_assert_eq(try_fill(recorded[i].source, recorded[i].target,
				      (struct ps_cast_request){ .swapped = swapped }),
			     0);
		cr_assert_eq(cast_one(&bits, size, size_of(recorded[i].target)), recorded[i].result,
			     "%s %#lx to %s", recorded[i].source, recorded[i].bits,
			     recorded[i].target);
	}
}

Test(cast, edge_cases_come_out_as_in_pytorch_from_either_byte_order)
{
	check_recorded(false);
	check_recorded(true);
}

Test(cast, a_thread_that_flushes_and_truncates_gets_the_same_results_and_keeps_its_mode)
{
#ifdef __x86_64__
	const uint64_t flush_and_truncate = 0xffc0, flags = 0x3f;

	ps_exchange_float_mode(flush_and_truncate);
	check_recorded(false);
	cr_assert_eq(ps_exchange_float_mode(PS_IEEE_FLOAT_MODE) & ~flags, flush_and_truncate);
#else
	cr_skip_test("the test knows only x86's register");
#endif
}

static double value_of(const struct definition *type, uint32_t code)
{
	uint32_t one = 1U << type->mantissa_bits, exponent = code / one;

	return ldexp(code % one + (exponent ? one : 0),
		     (exponent ? (int)exponent : 1) - type->bias - type->mantissa_bits);
}

static void check_rounding(const struct definition *type, double value, uint32_t code)
{
	size_t size = type->sign == 0x80 ? 1 : 2;

	if (cast_one(&value, 8, size) != code ||
	    (code && cast_one(&(double){ -value }, 8, size) != (code | type->sign)))
		cr_assert_fail("%a does not become %s %#x", value, type->name, code);
}

Test(cast, each_small_float_has_its_defined_value_and_takes_what_is_nearest_to_it)
{
	for (const struct definition *type = definitions;
	     type < definitions + PS_COUNT(definitions); type++) {
		size_t size = size_of(type->name);

		fill(type->name, "F64");
		for (uint32_t code = 1; code <= type->largest; code++) {
			uint64_t bits =
				cast_one(&(uint32_t){ code | code % 2 * type->sign }, size, 8);
			double value = value_of(type, code) * (code % 2 ? -1 : 1);

			if (bits != bits_at((char *)&value, 0, 8))
				cr_assert_fail("%s %#x is not %a", type->name, code, value);
		}
		fill("F64", type->name);
		for (uint32_t code = 0; code < type->largest; code++) {
			double tie = (value_of(type, code) + value_of(type, code + 1)) / 2;

			check_rounding(type, tie * (1 - 0x1p-50), code);
			check_rounding(type, tie, code + code % 2);
			check_rounding(type, tie * (1 + 0x1p-50), code + 1);
		}
	}
}

Test(cast, a_nan_stays_a_nan_in_every_float)
{
	static const char *const floats[] = { "F64",	 "F32",		"F16",
					      "BF16",	 "F8_E4M3",	"F8_E4M3FNUZ",
					      "F8_E5M2", "F8_E5M2FNUZ", "F8_E8M0" };
	static const uint32_t nans[] = { 0x7f800001, 0x7fffffff, 0xffc00000, 0xffffffff };

	for (size_t i = 0; i < PS_COUNT(floats) * PS_COUNT(nans); i++) {
		const char *name = floats[i / PS_COUNT(nans)];
		double back;

		fill("F32", name);
		ps_cast_on_host(&parameters, target, (const char *)&nans[i % PS_COUNT(nans)], 1, 0);
		fill(name, "F64");
		ps_cast_on_host(&parameters, (char *)&back, target, 1, 0);
		cr_assert(isnan(back), "%s", name);
	}
}

Test(cast, scale_and_bias_round_as_in_pytorch)
{
	for (size_t i = 0; i < MANY; i++)
		source[i] = (char)pixels[i % 4];
	for (size_t n = 0; n < 4 * PS_COUNT(normalised); n++) {
		const char *name = normalised[n / 4].target;
		uint64_t channels = 1 + n % 2;
		struct ps_cast_request request = { NULL,   NULL,     false,    scales,
						   biases, channels, channels, 1 };

		cr_assert_eq(try_fill("U8", name, request), 0);
		cr_assert_eq(casters[n / 2 % 2](&parameters, target, source, MANY, 0), 0);
		for (size_t i = 0; i < MANY; i++)
			cr_assert_eq(bits_at(target, i, size_of(name)),
				     normalised[n / 4].results[n % 2][i % 4], "%s, element %zu",
				     name, i);
	}
}

Test(cast, a_missing_bias_keeps_the_sign_of_a_zero)
{
	struct ps_cast_request request = { .scale = &(double){ -1 }, .scale_count = 1 };

	cr_assert_eq(try_fill("U8", "F16", request), 0);
	cr_assert_eq(cast_one(&(uint8_t){ 0 }, 1, 2), 0x8000);
}

Test(cast, the_channel_follows_from_the_position_in_the_callers_buffer)
{
	static const uint64_t runs[] = { 1, 7, 341, 342, 600, UINT64_C(1) << 40 };
	const uint64_t first = (UINT64_C(1) << 40) - 700;

	memset(source, 0, MANY);
	for (size_t r = 0; r < PS_COUNT(runs); r++) {
		struct ps_cast_request request = { .bias = (double[]){ 0, 1, 2 },
						   .bias_count = 3,
						   .channel_elements = runs[r] };
		static float floats[MANY];
		static double doubles[MANY];

		cr_assert_eq(try_fill("U8", "F32", request), 0);
		ps_cast_on_host(&parameters, (char *)floats, source, MANY, first * sizeof(float));
		cr_assert_eq(try_fill("U8", "F64", request), 0);
		ps_cast_on_host(&parameters, (char *)doubles, source, MANY, first * sizeof(double));
		for (uint64_t i = 0; i < MANY; i++) {
			uint64_t channel = (first + i) / runs[r] % 3;

			cr_assert(floats[i] == (float)channel && doubles[i] == (double)channel);
		}
	}
}

Test(cast, numbers_shrink_and_grow_where_they_lie)
{
	static union {
		uint16_t narrow[MANY];
		float floats[MANY + 1];
	} memory;

	for (size_t shift = 0; shift < 2; shift++) {
		for (size_t i = 0; i < MANY; i++)
			memory.narrow[i] = (uint16_t)i;
		fill("U16", "F32");
		ps_cast_on_host(&parameters, (char *)(memory.floats + shift), (char *)&memory, MANY,
				0);
		fill("F32", "F16");
		ps_cast_on_host(&parameters, (char *)&memory, (char *)(memory.floats + shift), MANY,
				0);
		fill("F16", "F32");
		ps_cast_on_host(&parameters, (char *)&memory, (char *)&memory, MANY, 0);
		for (size_t i = 0; i < MANY; i++)
			cr_assert_eq(memory.floats[i], (float)i);
	}
}

Test(cast, a_bool_above_1_is_reported)
{
	fill("BOOL", "F16");
	memset(source, 1, MANY);
	cr_assert_eq(ps_cast_check_status(ps_cast_on_host(&parameters, target, source, MANY, 0)),
		     0);
	source[MANY - 1] = 2;
	cr_assert_eq(ps_cast_check_status(ps_cast_on_host(&parameters, target, source, MANY, 0)),
		     -EBADMSG);
}

Test(cast, a_cast_that_is_not_offered_is_refused_with_both_types_named)
{
	static const char *const pairs[][2] = { { "F32", "I64" }, { "I32", "I16" },
						{ "I8", "U16" },  { "U8", "I8" },
						{ "U8", "BOOL" }, { "C64", "F32" },
						{ "F32", "F4" },  { "Q4_0", "F16" } };

	for (size_t i = 0; i < PS_COUNT(pairs); i++) {
		cr_assert_eq(try_fill(pairs[i][0], pairs[i][1], (struct ps_cast_request){ 0 }),
			     -ENOTSUP);
		cr_assert(strstr(pinstage_last_error(), pairs[i][0]) &&
			  strstr(pinstage_last_error(), pairs[i][1]));
	}
}

Test(cast, a_scale_or_a_bias_that_does_not_suit_is_refused)
{
	static const double terms[PS_CAST_MAX_CHANNELS + 1];
	static const struct {
		const char *target;
		uint64_t scale_count, bias_count, channel_elements;
	} cases[] = { { "I32", 1, 0, 1 }, { "F8_E4M3", 0, 1, 1 },
		      { "F32", 2, 3, 1 }, { "F32", PS_COUNT(terms), 0, 1 },
		      { "F32", 2, 2, 0 }, { "F32", 2, 2, UINT64_C(1) << 52 } };

	for (size_t i = 0; i < PS_COUNT(cases); i++) {
		struct ps_cast_request request = { NULL,
						   NULL,
						   false,
						   terms,
						   terms,
						   cases[i].scale_count,
						   cases[i].bias_count,
						   cases[i].channel_elements };

		cr_assert_eq(try_fill("U8", cases[i].target, request), -EINVAL, "case %zu", i);
	}
}
