/* SPDX-License-Identifier: MIT */
#include "format/npy/npy_dtype.h"

#include <stdio.h>
#include <string.h>

#define MAX_NESTING 32

struct scalar {
	char kind;
	uint64_t bytes;
	unsigned int number_bytes;
	bool big_endian;
};

static int fail_syntax(void)
{
	return ps_fail(EBADMSG, "the descr in its header is not a type");
}

/* Of the numbers in one: 0 for long doubles, whose layout is the machine's own. -1 if unknown. */
static int number_bytes(char kind, uint64_t size)
{
	bool is_word = size == 2 || size == 4 || size == 8;

	switch (kind) {
	case 'b':
		return size == 1 ? 1 : -1;
	case 'i':
	case 'u':
		return size == 1 || is_word ? (int)size : -1;
	case 'f':
		return size == 12 || size == 16 ? 0 : is_word ? (int)size : -1;
	case 'c':
		return size == 24 || size == 32 ? 0 : size == 8 || size == 16 ? (int)size / 2 : -1;
	case 'm':
	case 'M':
		return size == 8 ? 8 : -1;
	case 'U':
		return size <= INT32_MAX ? 4 : -1;
	case 'S':
	case 'V':
		return size <= INT32_MAX ? 1 : -1;
	default:
		return -1;
	}
}

/* A byte order, a kind, a size and, for times, a unit in brackets. */
static int read_scalar(struct ps_literal whole, struct scalar *scalar)
{
	struct ps_literal text = whole;
	int numbers = -1;

	*scalar = (struct scalar){ .big_endian = ps_literal_word(&text, ">") };
	if (!scalar->big_endian && !ps_literal_word(&text, "<")) {
		scalar->big_endian = PS_HOST_IS_BIG_ENDIAN;
		if (!ps_literal_word(&text, "|"))
			ps_literal_word(&text, "=");
	}
	if (text.at < text.end)
		scalar->kind = *text.at++;
	if (scalar->kind == 'O')
		return ps_fail(ENOTSUP,
			       "it holds pickled Python objects; save an array of numbers");
	if (ps_literal_number(&text, &scalar->bytes) &&
	    (text.at == text.end || ((scalar->kind == 'm' || scalar->kind == 'M') &&
				     *text.at == '[' && text.end[-1] == ']')))
		numbers = number_bytes(scalar->kind, scalar->bytes);
	if (numbers < 0)
		return ps_fail(ENOTSUP, "unknown type '%.*s'; use a newer library",
			       (int)ps_min((uint64_t)(whole.end - whole.at), 200), whole.at);
	scalar->number_bytes = (unsigned int)numbers;
	scalar->bytes *= scalar->kind == 'U' ? 4 : 1;
	scalar->big_endian = numbers == 1 ? PS_HOST_IS_BIG_ENDIAN : scalar->big_endian;
	return 0;
}

/* Up to its type. A name may have a title. */
static bool open_field(struct ps_literal *text)
{
	struct ps_literal name;
	bool titled;

	if (!ps_literal_word(text, "("))
		return false;
	titled = ps_literal_word(text, "(");
	if (titled && !(ps_literal_string(text, &name) && ps_literal_word(text, ",")))
		return false;
	return ps_literal_string(text, &name) && (!titled || ps_literal_word(text, ")")) &&
	       ps_literal_word(text, ",");
}

/* What follows a field's type, which has so many bytes: perhaps a shape. */
static bool close_field(struct ps_literal *text, uint64_t bytes, uint64_t *sum)
{
	uint64_t shape[PINSTAGE_TENSOR_MAX_RANK];
	uint32_t rank = 0;

	ps_literal_word(text, ",");
	if (!ps_literal_word(text, ")")) {
		if (!ps_literal_tuple(text, shape, PS_COUNT(shape), &rank))
			return false;
		ps_literal_word(text, ",");
		if (!ps_literal_word(text, ")"))
			return false;
	}
	ps_literal_word(text, ",");
	while (rank)
		if (!ps_multiply(bytes, shape[--rank], &bytes))
			return false;
	return ps_add(*sum, bytes, sum);
}

/* After its '['. Padding is listed as fields too, so the size is their sum. */
static int read_record(struct ps_literal *text, struct scalar *record)
{
	uint64_t sums[MAX_NESTING] = { 0 };
	unsigned int depth = 1;

	*record = (struct scalar){ .number_bytes = 1, .big_endian = PS_HOST_IS_BIG_ENDIAN };
	for (;;) {
		struct ps_literal string;
		struct scalar field;

		if (ps_literal_word(text, "]")) {
			field.bytes = record->bytes = sums[--depth];
			if (!depth)
				return 0;
		} else if (!open_field(text)) {
			return fail_syntax();
		} else if (ps_literal_word(text, "[")) {
			if (depth == MAX_NESTING)
				return ps_fail(EFBIG, "its records nest more than %d deep",
					       MAX_NESTING);
			sums[depth++] = 0;
			continue;
		} else {
			int err = ps_literal_string(text, &string) ? read_scalar(string, &field)
								   : fail_syntax();

			if (err)
				return err;
			if (field.big_endian != PS_HOST_IS_BIG_ENDIAN)
				*record = (struct scalar){ .big_endian = field.big_endian };
		}
		if (!close_field(text, field.bytes, &sums[depth - 1]))
			return fail_syntax();
	}
}

/* NULL for a type that only NumPy has. */
static const struct ps_dtype *common_dtype(const struct scalar *scalar)
{
	char name[32];

	if (scalar->kind == 'b')
		return ps_dtype_named("BOOL");
	if (!scalar->kind || !strchr("iufc", scalar->kind))
		return NULL;
	snprintf(name, sizeof(name), "%c%" PRIu64, scalar->kind - 'a' + 'A', scalar->bytes * 8);
	return ps_dtype_named(name);
}

/* It is named as it will be once loaded. */
static int make_opaque(const struct scalar *scalar, struct ps_literal descr, struct ps_arena *arena,
		       struct ps_tensor *tensor)
{
	struct ps_dtype *dtype = ps_arena_take(arena, sizeof(*dtype));
	char *name = ps_arena_copy(arena, descr.at, (uint64_t)(descr.end - descr.at));

	if (!dtype || !name)
		return ps_fail_memory();
	if (scalar->number_bytes && (*name == '<' || *name == '>'))
		*name = PS_HOST_IS_BIG_ENDIAN ? '>' : '<';
	*dtype =
		(struct ps_dtype){ name, 1, scalar->bytes, scalar->number_bytes, PS_NO_KIND, NULL };
	tensor->dtype = dtype;
	tensor->flags |= PINSTAGE_TENSOR_OPAQUE;
	return 0;
}

int ps_npy_dtype_read(struct ps_literal *text, struct ps_arena *arena, struct ps_tensor *tensor)
{
	struct ps_literal descr;
	struct scalar scalar;
	int err;

	if (ps_literal_word(text, "[")) {
		descr.at = text->at - 1;
		err = read_record(text, &scalar);
		descr.end = text->at;
	} else {
		err = ps_literal_string(text, &descr) ? read_scalar(descr, &scalar) : fail_syntax();
	}
	if (err)
		return err;
	tensor->flags |= scalar.big_endian ? PINSTAGE_TENSOR_BIG_ENDIAN : 0;
	tensor->dtype = common_dtype(&scalar);
	return tensor->dtype ? 0 : make_opaque(&scalar, descr, arena, tensor);
}
