/* SPDX-License-Identifier: MIT */
/*
 * A fill value is the element of which absent chunks consist. Both versions of Zarr are read alike,
 * since writers have used the spellings of each in the other. Elements have the machine's byte
 * order here, and each take_ function gives -EBADMSG without wording it.
 */
#include "codec/cast.h"
#include "format/zarr/array.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define NOT_A_TIME INT64_MIN

static uint64_t low_bytes_at(unsigned int bytes)
{
	return PS_HOST_IS_BIG_ENDIAN ? sizeof(uint64_t) - bytes : 0;
}

static int put_bits(char *element, uint64_t bits, unsigned int bytes)
{
	memcpy(element, (const char *)&bits + low_bytes_at(bytes), bytes);
	return 0;
}

static uint64_t get_bits(const char *element, unsigned int bytes)
{
	uint64_t bits = 0;

	memcpy((char *)&bits + low_bytes_at(bytes), element, bytes);
	return bits;
}

static bool is_made_of(const char *text, const char *characters)
{
	return *text && !text[strspn(text, characters)];
}

static bool read_whole_number(const json_t *value, bool *negative, uint64_t *magnitude)
{
	const char *text = ps_json_text(value);
	double real = json_real_value(value);
	json_int_t number = json_is_true(value) ? 1 : json_integer_value(value);

	if (text) {
		*negative = *text == '-';
		errno = 0;
		*magnitude = strtoull(text + *negative, NULL, 10);
		return is_made_of(text + *negative, DIGITS) && !errno;
	}
	if (json_is_real(value)) {
		*negative = real < 0;
		*magnitude = fabs(real) < 0x1p64 ? (uint64_t)fabs(real) : 0;
		return (double)*magnitude == fabs(real);
	}
	*negative = number < 0;
	*magnitude = *negative ? -(uint64_t)number : (uint64_t)number;
	return json_is_integer(value) || json_is_boolean(value);
}

static int take_integer(char *element, const json_t *value, uint32_t kind, unsigned int bytes)
{
	uint64_t most = kind == PINSTAGE_DTYPE_BOOL ? 1 : UINT64_MAX >> (64 - CHAR_BIT * bytes);
	uint64_t magnitude;
	bool negative;

	if (!read_whole_number(value, &negative, &magnitude))
		return -EBADMSG;
	if (kind == PINSTAGE_DTYPE_SIGNED)
		most = most / 2 + negative;
	else if (negative)
		most = 0;
	return magnitude > most ? -EBADMSG
				: put_bits(element, negative ? -magnitude : magnitude, bytes);
}

static bool read_real_number(const json_t *value, double *number)
{
	const char *text = ps_json_text(value);

	if (ps_zarr_is(value, "NaN"))
		*number = NAN;
	else if (ps_zarr_is(value, "Infinity") || ps_zarr_is(value, "+Infinity"))
		*number = INFINITY;
	else if (ps_zarr_is(value, "-Infinity"))
		*number = -INFINITY;
	else if (text && is_made_of(text + (*text == '-'), DIGITS))
		*number = strtod(text, NULL);
	else if (json_is_number(value))
		*number = json_number_value(value);
	else
		return false;
	return true;
}

/* An odd last bit marks a result as inexact, so that rounding it again gives the nearest value. */
static float round_to_odd(double number)
{
	float rounded = (float)number;
	uint32_t bits;

	if (isnan(number) || rounded == number)
		return rounded;
	memcpy(&bits, &rounded, sizeof(bits));
	bits = (bits - (fabs((double)rounded) > fabs(number))) | 1;
	memcpy(&rounded, &bits, sizeof(bits));
	return rounded;
}

static int cast_element(void *to, const char *to_type, const void *from, const char *from_type)
{
	const struct pinstage_cast cast = { sizeof(cast), .from = from_type, .to = to_type };
	struct ps_codec_set set = { 0 };
	struct ps_conversion conversion;
	int err = ps_conversion_of(&set, PINSTAGE_CONVERT_NONE, &cast, NULL, &conversion);

	if (!err)
		conversion.codec->decode(conversion.codec, to, from, 1, 0);
	ps_codec_set_free(&set);
	return err;
}

static int put_real_number(char *element, double number, const struct ps_dtype *dtype)
{
	float single = dtype->number_bytes == sizeof(single) ? (float)number : round_to_odd(number);

	if (dtype->number_bytes == sizeof(number))
		memcpy(element, &number, sizeof(number));
	else if (dtype->number_bytes == sizeof(single))
		memcpy(element, &single, sizeof(single));
	else if (isnan(number) && strcmp(dtype->name, "F8_E5M2") == 0)
		put_bits(element, 0x7e, 1); /* Zarr's NaN is not the one that a cast gives. */
	else
		return cast_element(element, dtype->name, &single, "F32");
	return 0;
}

/* This takes one part of a complex number too. */
static int take_float(char *element, const json_t *value, const struct ps_dtype *dtype)
{
	const char *text = ps_json_text(value);
	double number;

	if (text && strncmp(text, "0x", 2) == 0 && is_made_of(text + 2, DIGITS "abcdefABCDEF") &&
	    strlen(text + 2) <= 2 * (size_t)dtype->number_bytes)
		return put_bits(element, strtoull(text + 2, NULL, 16), dtype->number_bytes);
	return read_real_number(value, &number) ? put_real_number(element, number, dtype)
						: -EBADMSG;
}

static int take_complex(char *element, const json_t *value, const struct ps_dtype *dtype)
{
	int err;

	if (json_array_size(value) != 2)
		return take_float(element, value, dtype);
	err = take_float(element, json_array_get(value, 0), dtype);
	return err ? err
		   : take_float(element + dtype->number_bytes, json_array_get(value, 1), dtype);
}

static int take_base64(char *element, const char *text, uint64_t room)
{
	static const char alphabet[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz" DIGITS "+/";
	size_t length = strspn(text, alphabet);
	uint32_t bits = 0, count = 0;

	if ((text[length] && !is_made_of(text + length, "=")) || length * 3 / 4 > room)
		return -EBADMSG;
	for (size_t i = 0; i < length; i++) {
		bits = (bits & UINT8_MAX) << 6 | (uint32_t)(strchr(alphabet, text[i]) - alphabet);
		count += 6;
		if (count >= CHAR_BIT) {
			count -= CHAR_BIT;
			*element++ = (char)(bits >> count);
		}
	}
	return 0;
}

static int take_bytes(char *element, const json_t *value, uint64_t room)
{
	int err = json_array_size(value) == room ? 0 : -EBADMSG;

	if (ps_json_text(value))
		return take_base64(element, ps_json_text(value), room);
	for (uint64_t i = 0; !err && i < room; i++)
		err = take_integer(element + i, json_array_get(value, i), PINSTAGE_DTYPE_UNSIGNED,
				   1);
	return err;
}

/* The JSON parser has checked that the string is UTF-8. */
static int take_utf32(char *element, const json_t *value, uint64_t room)
{
	const unsigned char *at = (const unsigned char *)json_string_value(value), *end;

	if (!at)
		return -EBADMSG;
	end = at + json_string_length(value);
	for (uint64_t used = 0; at < end; used += sizeof(uint32_t)) {
		unsigned int more = (*at >= 0xc0) + (*at >= 0xe0) + (*at >= 0xf0);
		uint32_t code = *at++ & (more ? 0x3fU >> more : 0x7fU);

		if (used == room)
			return -EBADMSG;
		while (more--)
			code = code << 6 | (*at++ & 0x3fU);
		put_bits(element + used, code, sizeof(code));
	}
	return 0;
}

static int take_element(char *element, const json_t *value, const struct ps_zarr_array *array)
{
	const struct ps_dtype *dtype = array->layout.dtype;

	if (array->numpy_kind == 'M' || array->numpy_kind == 'm')
		return ps_zarr_is_unset(value) || ps_zarr_is(value, "NaT")
			       ? put_bits(element, (uint64_t)NOT_A_TIME, sizeof(int64_t))
			       : take_integer(element, value, PINSTAGE_DTYPE_SIGNED,
					      sizeof(int64_t));
	if (ps_zarr_is_unset(value) || (json_is_integer(value) && !json_integer_value(value)))
		return 0;
	if (dtype->kind == PS_NO_KIND)
		return (array->numpy_kind == 'U' ? take_utf32 : take_bytes)(element, value,
									    dtype->block_bytes);
	if (dtype->kind == PINSTAGE_DTYPE_FLOAT)
		return take_float(element, value, dtype);
	if (dtype->kind == PINSTAGE_DTYPE_COMPLEX)
		return take_complex(element, value, dtype);
	return take_integer(element, value, dtype->kind, dtype->number_bytes);
}

int ps_zarr_read_fill_value(struct ps_zarr_array *array, const json_t *value)
{
	const struct ps_dtype *dtype = array->layout.dtype;
	char *element = ps_arena_take(array->arena, dtype->block_bytes);
	int err;

	if (!element)
		return ps_fail_memory();
	if (!value)
		return ps_zarr_fail("it has no fill_value");
	array->layout.fill = memset(element, 0, dtype->block_bytes);
	err = take_element(element, value, array);
	return err == -EBADMSG
		       ? ps_zarr_fail("its fill_value is no value of type %.200s", dtype->name)
		       : err;
}

/* Only a NaN that is not the usual one needs its bits spelt out. */
static json_t *float_json(const struct ps_dtype *dtype, const char *element)
{
	char usual[sizeof(double)], bits[sizeof("0x") + 2 * sizeof(double)];
	const char *name = dtype->number_bytes == sizeof(float) ? "F32" : dtype->name;
	double number;

	if (dtype->number_bytes == sizeof(number))
		memcpy(&number, element, sizeof(number));
	else if (cast_element(&number, "F64", element, name))
		return NULL;
	if (isinf(number))
		return json_string(number < 0 ? "-Infinity" : "Infinity");
	if (!isnan(number))
		return json_real(number);
	if (put_real_number(usual, NAN, dtype))
		return NULL;
	snprintf(bits, sizeof(bits), "0x%0*" PRIx64, 2 * (int)ps_min(dtype->number_bytes, 8),
		 get_bits(element, dtype->number_bytes));
	return json_string(memcmp(usual, element, dtype->number_bytes) ? bits : "NaN");
}

void ps_zarr_put_fill_value(struct ps_text *text, const struct ps_dtype *dtype, const char *element)
{
	uint64_t bits = get_bits(element, dtype->number_bytes);
	uint64_t sign = UINT64_C(1) << (CHAR_BIT * dtype->number_bytes - 1);

	if (dtype->kind == PINSTAGE_DTYPE_FLOAT) {
		ps_json_put(text, float_json(dtype, element));
	} else if (dtype->kind == PINSTAGE_DTYPE_COMPLEX) {
		ps_text_print(text, "[");
		ps_json_put(text, float_json(dtype, element));
		ps_text_print(text, ", ");
		ps_json_put(text, float_json(dtype, element + dtype->number_bytes));
		ps_text_print(text, "]");
	} else if (dtype->kind == PINSTAGE_DTYPE_BOOL) {
		ps_text_print(text, "%s", bits ? "true" : "false");
	} else if (dtype->kind == PINSTAGE_DTYPE_SIGNED) {
		ps_text_print(text, "%" PRId64, (int64_t)((bits ^ sign) - sign));
	} else {
		ps_text_print(text, "%" PRIu64, bits);
	}
}
