/* SPDX-License-Identifier: MIT */
/* A magic string, a version, a length, a Python dictionary, and one array. */
#include "format/npy/npy.h"

#include "format/npy/npy_dtype.h"
#include "os/path.h"

#include <string.h>

#define VERSION_AT 6
#define LENGTH_AT 8

#define SUFFIX ".npy"

enum key {
	DESCR,
	FORTRAN_ORDER,
	SHAPE,
	KEYS,
};

static const char *const key_names[] = { "descr", "fortran_order", "shape" };

struct parser {
	struct ps_literal text;
	struct ps_arena *arena;
	struct ps_tensor tensor;
	uint64_t shape[PINSTAGE_TENSOR_MAX_RANK];
	bool seen[KEYS];
};

static int fail_syntax(void)
{
	return ps_fail(EBADMSG, "its header is not a dictionary of descr, fortran_order and shape");
}

static int take_value(struct parser *parser, enum key key)
{
	struct ps_literal *text = &parser->text;

	if (key == DESCR)
		return ps_npy_dtype_read(text, parser->arena, &parser->tensor);
	if (key == SHAPE) {
		if (ps_literal_tuple(text, parser->shape, PS_COUNT(parser->shape),
				     &parser->tensor.rank))
			return 0;
		return ps_fail(parser->tensor.rank == PS_COUNT(parser->shape) ? EFBIG : EBADMSG,
			       "the shape in its header is not a tuple of up to %d sizes",
			       PINSTAGE_TENSOR_MAX_RANK);
	}
	if (ps_literal_word(text, "True"))
		parser->tensor.flags |= PINSTAGE_TENSOR_FORTRAN_ORDER;
	else if (!ps_literal_word(text, "False"))
		return ps_fail(EBADMSG,
			       "the fortran_order in its header is neither True nor False");
	return 0;
}

static int take_entry(struct parser *parser)
{
	struct ps_literal name;

	if (!ps_literal_string(&parser->text, &name) || !ps_literal_word(&parser->text, ":"))
		return fail_syntax();
	for (enum key key = 0; key < KEYS; key++) {
		if (ps_literal_is(name, key_names[key]) && !parser->seen[key]) {
			parser->seen[key] = true;
			return take_value(parser, key);
		}
	}
	return fail_syntax();
}

static int take_dictionary(struct parser *parser)
{
	struct ps_literal *text = &parser->text;
	int err = 0;

	for (unsigned int i = 0; !err && i < KEYS; i++)
		err = ps_literal_word(text, i ? "," : "{") ? take_entry(parser) : fail_syntax();
	if (err)
		return err;
	ps_literal_word(text, ",");
	if (!ps_literal_word(text, "}") || !ps_literal_word(text, "") || text->at != text->end)
		return fail_syntax();
	return 0;
}

/* Versions 2 and 3 have a longer length, and differ only in how the names of fields are encoded. */
static int find_text(struct ps_reader *reader, struct ps_literal *text)
{
	unsigned int major, minor, length_bytes;
	uint64_t length;
	int err = ps_reader_need(reader, LENGTH_AT, sizeof(uint32_t));

	if (err)
		return err;
	major = (unsigned char)reader->start[VERSION_AT];
	minor = (unsigned char)reader->start[VERSION_AT + 1];
	if (major < 1 || major > 3 || minor)
		return ps_reader_fail(reader, ENOTSUP,
				      "it is of version %u.%u of .npy; those known are 1.0 to 3.0",
				      major, minor);
	length_bytes = major == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
	length = ps_decode(reader->start + LENGTH_AT, length_bytes, false);
	err = ps_reader_need(reader, LENGTH_AT + length_bytes, length);
	if (err)
		return err;
	text->at = reader->start + LENGTH_AT + length_bytes;
	text->end = text->at + length;
	return 0;
}

static int read_npy(struct ps_contents *contents)
{
	struct ps_reader *reader = contents->reader;
	const char *name = ps_path_last(reader->file->name);
	struct parser parser = { .arena = contents->arena,
				 .tensor = { .name = name, .shape = parser.shape } };
	int err = find_text(reader, &parser.text);

	if (err)
		return err;
	err = take_dictionary(&parser);
	if (err)
		return ps_reader_fail(reader, -err, "%s", pinstage_last_error());
	err = ps_contents_add(contents, parser.tensor,
			      strlen(name) - (ps_path_ends(name, SUFFIX) ? strlen(SUFFIX) : 0));
	return err ? err
		   : ps_contents_place(contents, (uint64_t)(parser.text.end - reader->start),
				       PS_TENSORS_APART);
}

static int probe_npy(struct ps_reader *reader)
{
	return ps_reader_has(reader, 0, PS_MAGIC(PS_NPY_MAGIC));
}

const struct ps_format ps_npy_format = { ".npy", PINSTAGE_TENSORS_FORMAT_NPY, probe_npy, read_npy };
