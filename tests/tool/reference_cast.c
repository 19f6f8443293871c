/* SPDX-License-Identifier: MIT */
/* The check behind --verify --cast, which must be able to fail. */
#include "common/verify/reference_cast.h"

#include <criterion/criterion.h>

static const struct dtype i8 = { "I8", PINSTAGE_DTYPE_SIGNED, .bits = 8 };
static const struct dtype i16 = { "I16", PINSTAGE_DTYPE_SIGNED, .bits = 16 };
static const struct dtype bf16 = { "BF16", PINSTAGE_DTYPE_FLOAT, .bits = 16 };
static const struct dtype f32 = { "F32", PINSTAGE_DTYPE_FLOAT, .bits = 32 };

/* Any one bit that is flipped in any of the results must be found, in that result. */
static void expect_exactly(struct cast cast, const void *stored, uint16_t *results, uint64_t count)
{
	cr_assert_eq(first_wrong_cast(&cast, stored, (char *)results, count), count);
	for (uint64_t bit = 0; bit < 16 * count; bit++) {
		results[bit / 16] ^= 1 << bit % 16;
		cr_assert_eq(first_wrong_cast(&cast, stored, (char *)results, count), bit / 16);
		results[bit / 16] ^= 1 << bit % 16;
	}
}

Test(reference_cast, finds_every_wrong_bit)
{
	const uint32_t floats[] = { 0x3f808000, 0x3f818000, 0x3f808001, 0x80000000, 0x7f7fffff };

	expect_exactly((struct cast){ &f32, &bf16 }, floats,
		       (uint16_t[]){ 0x3f80, 0x3f82, 0x3f81, 0x8000, 0x7f80 }, 5);
	expect_exactly((struct cast){ &i8, &i16 }, (int8_t[]){ -128, 0, 127 },
		       (uint16_t[]){ 0xff80, 0, 127 }, 3);
}

Test(reference_cast, takes_any_nan_for_a_nan_and_nothing_else)
{
	const uint32_t nans[] = { 0x7fc00000, 0xff800001, 0x7fc00000 };
	const uint16_t results[] = { 0xff81, 0x7fc0, 0x7f80 };
	const struct cast cast = { &f32, &bf16 };

	cr_assert_eq(first_wrong_cast(&cast, (const char *)nans, (const char *)results, 3), 2);
}
