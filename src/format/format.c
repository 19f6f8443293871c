/* SPDX-License-Identifier: MIT */
#include "format/format.h"

#include "format/json/json.h"
#include "tensor/tensor_file.h"

#include <string.h>

#define MAGIC(text) text, sizeof(text) - 1

#define LFS_POINTER "version https://git-lfs"
#define ANNEX_POINTER "/annex/objects/"

#define CONVERT_IT "; convert it to safetensors"

/* What people have when they think that they have tensors. */
static const struct unsupported_format {
	const char *magic;
	size_t length;
	int errnum;
	const char *what;
} unsupported_formats[] = {
	{ MAGIC(LFS_POINTER), EBADMSG,
	  "a Git LFS pointer, not the file itself; run 'git lfs pull'" },
	{ MAGIC(ANNEX_POINTER), EBADMSG,
	  "a git-annex pointer, not the file itself; run 'git annex get'" },
	{ MAGIC("<"), EBADMSG,
	  "an HTML or XML page, perhaps a server's error; check its address and download it "
	  "again" },
	{ MAGIC("PK\3\4"), ENOTSUP,
	  "a zip archive, as .npz files and PyTorch's pickles are; unzip the one, or convert the "
	  "other to safetensors" },
	{ MAGIC("\x80\2"), ENOTSUP, "a Python pickle" CONVERT_IT },
	{ MAGIC("\x80\3"), ENOTSUP, "a Python pickle" CONVERT_IT },
	{ MAGIC("\x80\4"), ENOTSUP, "a Python pickle" CONVERT_IT },
	{ MAGIC("\x80\5"), ENOTSUP, "a Python pickle" CONVERT_IT },
	{ MAGIC("\x89HDF"), ENOTSUP, "an HDF5 file" CONVERT_IT },
	{ MAGIC("\x1f\x8b"), EBADMSG, "compressed with gzip; unpack it" },
	{ MAGIC("\x28\xb5\x2f\xfd"), EBADMSG, "compressed with zstd; unpack it" },
	{ MAGIC("\xff\xfe"), EBADMSG, "text in UTF-16; save an index as UTF-8" },
	{ MAGIC("\xfe\xff"), EBADMSG, "text in UTF-16; save an index as UTF-8" },
	{ MAGIC("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"), EBADMSG, "zeros at its start" PS_FETCH_AGAIN },
};

static bool has_magic(const struct ps_reader *reader, uint64_t at, const char *magic, size_t length)
{
	return ps_range_within(at, length, reader->bytes) &&
	       memcmp(reader->data + at, magic, length) == 0;
}

static uint64_t skip_space(const struct ps_reader *reader, uint64_t at)
{
	return ps_json_skip_space(reader->data, at, reader->bytes);
}

uint64_t ps_reader_text_start(const struct ps_reader *reader)
{
	return has_magic(reader, 0, MAGIC("\xef\xbb\xbf")) ? 3 : 0;
}

static int fail_unknown(const struct ps_reader *reader, bool is_text)
{
	uint64_t start = is_text ? skip_space(reader, ps_reader_text_start(reader)) : 0;

	for (const struct unsupported_format *other = unsupported_formats;
	     other < unsupported_formats + PS_COUNT(unsupported_formats); other++)
		if (has_magic(reader, start, other->magic, other->length) &&
		    (is_text || *other->magic != '<'))
			return ps_fail(other->errnum, "%s is %s", reader->file->name, other->what);
	if (!reader->bytes)
		return ps_fail(ENODATA, "%s is empty" PS_FETCH_AGAIN, reader->file->name);
	if (reader->bytes <= PS_SAFETENSORS_LENGTH_BYTES)
		return ps_reader_fail(reader, ENODATA,
				      "it ends after %" PRIu64
				      " bytes, before any header" PS_FETCH_AGAIN,
				      reader->bytes);
	return ps_fail(EBADMSG,
		       "%s is not a safetensors, GGUF or .npy file, or an index of them; check the "
		       "path, or load it as bytes",
		       reader->file->name);
}

bool ps_looks_unfinished(const struct ps_reader *reader)
{
	if (reader->bytes <= PS_SAFETENSORS_LENGTH_BYTES)
		return !reader->bytes || memchr(reader->data, 0, reader->bytes);
	return has_magic(reader, 0, MAGIC(LFS_POINTER)) ||
	       has_magic(reader, 0, MAGIC(ANNEX_POINTER));
}

/* The length before a safetensors header has zeros in it, and text has none. */
int ps_format_identify(const struct ps_reader *reader)
{
	bool is_text = !memchr(reader->data, 0, ps_min(reader->bytes, PS_SAFETENSORS_LENGTH_BYTES));

	if (has_magic(reader, 0, MAGIC("GGUF")))
		return PINSTAGE_TENSORS_FORMAT_GGUF;
	if (has_magic(reader, 0, MAGIC("\x93NUMPY")))
		return PINSTAGE_TENSORS_FORMAT_NPY;
	if (is_text &&
	    has_magic(reader, skip_space(reader, ps_reader_text_start(reader)), MAGIC("{")))
		return PS_FORMAT_INDEX;
	if (!is_text &&
	    has_magic(reader, skip_space(reader, PS_SAFETENSORS_LENGTH_BYTES), MAGIC("{")))
		return PINSTAGE_TENSORS_FORMAT_SAFETENSORS;
	return fail_unknown(reader, is_text);
}
