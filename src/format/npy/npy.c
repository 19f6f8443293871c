/* SPDX-License-Identifier: MIT */
/* A magic string, a version, a length, a Python dictionary, and one array. */
#include "format/npy/npy.h"

#include "format/compressed/decompressed.h"
#include "format/npy/npy_dtype.h"
#include "os/path.h"

#include <stdlib.h>
#include <string.h>

#define VERSION_AT 6
#define LENGTH_AT 8

/* A header has at least so many bytes, which take in its length. */
#define PREFIX_BYTES (LENGTH_AT + sizeof(uint32_t))

/* NumPy writes a few lines, and by default reads no more than 10,000 bytes. */
#define MAX_MEMBER_HEADER_BYTES PS_MIB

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
static int measure_header(const char *prefix, uint64_t *text_at, uint64_t *header_bytes)
{
	unsigned int major = (unsigned char)prefix[VERSION_AT];
	unsigned int minor = (unsigned char)prefix[VERSION_AT + 1];
	unsigned int length_bytes = major == 1 ? sizeof(uint16_t) : sizeof(uint32_t);

	*text_at = LENGTH_AT + length_bytes;
	*header_bytes = *text_at + ps_decode(prefix + LENGTH_AT, length_bytes, false);
	if (major < 1 || major > 3 || minor)
		return ps_fail(ENOTSUP,
			       "it is of version %u.%u of .npy; those known are 1.0 to 3.0", major,
			       minor);
	return 0;
}

/* The array lies at this offset, and the text is that of its header. */
static void begin_parser(struct parser *parser, const struct ps_contents *contents,
			 const char *name, uint64_t offset, struct ps_literal text)
{
	*parser = (struct parser){
		.text = text,
		.arena = contents->arena,
		.tensor = { .name = name, .shape = parser->shape, .offset = offset }
	};
}

static size_t stem_length(const char *name)
{
	static const char *const suffixes[] = { PS_NPY_SUFFIX, PS_NPY_SUFFIX ".gz",
						PS_NPY_SUFFIX ".zst" };

	for (size_t i = 0; i < PS_COUNT(suffixes); i++)
		if (ps_path_ends(name, suffixes[i]))
			return strlen(name) - strlen(suffixes[i]);
	return strlen(name);
}

static int read_npy(struct ps_contents *contents)
{
	struct ps_reader *reader = contents->reader;
	char name[PATH_MAX];
	uint64_t text_at, header_bytes;
	struct parser parser;
	int err = ps_reader_need(reader, LENGTH_AT, PREFIX_BYTES - LENGTH_AT);

	if (!err)
		err = ps_reader_blame(reader,
				      measure_header(reader->start, &text_at, &header_bytes));
	if (!err)
		err = ps_reader_need(reader, text_at, header_bytes - text_at);
	if (err)
		return err;
	begin_parser(&parser, contents, ps_path_decode_last(name, reader->file->name), 0,
		     (struct ps_literal){ reader->start + text_at, reader->start + header_bytes });
	err = ps_reader_blame(reader, take_dictionary(&parser));
	if (!err)
		err = ps_contents_add(contents, parser.tensor, stem_length(name));
	return err ? err : ps_contents_place(contents, header_bytes, PS_TENSORS_APART);
}

static int blame_member(const struct ps_contents *contents, const struct ps_zip_member *member,
			int err)
{
	return err ? ps_reader_fail(contents->reader, -err, "member " PS_ZIP_NAME ": %s",
				    PS_ZIP_NAME_OF(member), pinstage_last_error())
		   : 0;
}

static int measure_member_header(const struct ps_zip_member *member, const char *prefix,
				 uint64_t *text_at, uint64_t *header_bytes)
{
	int err = memcmp(prefix, PS_MAGIC(PS_NPY_MAGIC))
			  ? ps_fail(EBADMSG, "it is no .npy file")
			  : measure_header(prefix, text_at, header_bytes);

	if (!err && *header_bytes > member->bytes)
		return ps_fail(EBADMSG, "it ends within its header");
	if (!err && *header_bytes > MAX_MEMBER_HEADER_BYTES)
		return ps_fail(EFBIG, "its header is longer than the limit of %" PRIu64 " bytes",
			       MAX_MEMBER_HEADER_BYTES);
	return err;
}

static int add_member_array(struct ps_contents *contents, const struct ps_zip_member *member,
			    struct parser *parser)
{
	uint64_t room = member->offset + member->bytes - parser->tensor.offset, bytes;
	int err = blame_member(contents, member, take_dictionary(parser));

	if (!err)
		err = ps_contents_add(contents, parser->tensor,
				      member->name_bytes - strlen(PS_NPY_SUFFIX));
	if (err)
		return err;
	bytes = contents->tensors[contents->count - 1].bytes;
	if (bytes > room)
		err = ps_fail(EBADMSG,
			      "its shape comes to %" PRIu64 " bytes, but it holds %" PRIu64, bytes,
			      room);
	return blame_member(contents, member, err);
}

static int copy_member_start(const struct ps_contents *contents, const struct ps_zip_member *member,
			     uint64_t length, char *data)
{
	if (contents->decompressed)
		return ps_decompressed_peek(contents->decompressed, data, length);
	return ps_reader_copy(contents->reader, member->offset, length, data);
}

int ps_npy_add_member(struct ps_contents *contents, const struct ps_zip_member *member)
{
	char prefix[PREFIX_BYTES] = "", *header;
	uint64_t text_at, header_bytes;
	struct parser parser;
	int err =
		copy_member_start(contents, member, ps_min(member->bytes, sizeof(prefix)), prefix);

	if (!err)
		err = blame_member(contents, member,
				   measure_member_header(member, prefix, &text_at, &header_bytes));
	if (err)
		return err;
	header = malloc(header_bytes);
	err = header ? copy_member_start(contents, member, header_bytes, header) : ps_fail_memory();
	if (!err) {
		begin_parser(&parser, contents, member->name, member->offset + header_bytes,
			     (struct ps_literal){ header + text_at, header + header_bytes });
		err = add_member_array(contents, member, &parser);
	}
	free(header);
	return err;
}

static int probe_npy(struct ps_reader *reader)
{
	return ps_reader_has(reader, 0, PS_MAGIC(PS_NPY_MAGIC));
}

const struct ps_format ps_npy_format = { ".npy", PINSTAGE_TENSORS_FORMAT_NPY, probe_npy, read_npy };
