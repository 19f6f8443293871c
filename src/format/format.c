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

static bool has(const struct ps_header *header, uint64_t at, const char *magic, size_t length)
{
	return ps_range_within(at, length, header->bytes) &&
	       memcmp(header->data + at, magic, length) == 0;
}

static uint64_t past_space(const struct ps_header *header, uint64_t at)
{
	return ps_json_skip_space(header->data, at, header->bytes);
}

uint64_t ps_sniff_text(const struct ps_header *header)
{
	return has(header, 0, MAGIC("\xef\xbb\xbf")) ? 3 : 0;
}

static int fail_unknown(const struct ps_header *header, bool is_text)
{
	uint64_t start = is_text ? past_space(header, ps_sniff_text(header)) : 0;

	for (const struct unsupported_format *other = unsupported_formats;
	     other < unsupported_formats + PS_COUNT(unsupported_formats); other++)
		if (has(header, start, other->magic, other->length) &&
		    (is_text || *other->magic != '<'))
			return ps_fail(other->errnum, "%s is %s", header->file->name, other->what);
	if (!header->bytes)
		return ps_fail(ENODATA, "%s is empty" PS_FETCH_AGAIN, header->file->name);
	if (header->bytes <= PS_SAFETENSORS_LENGTH_BYTES)
		return ps_header_fail(header, ENODATA,
				      "it ends after %" PRIu64
				      " bytes, before any header" PS_FETCH_AGAIN,
				      header->bytes);
	return ps_fail(EBADMSG,
		       "%s is not a safetensors, GGUF or .npy file, or an index of them; check the "
		       "path, or load it as bytes",
		       header->file->name);
}

bool ps_sniff_unfinished(const struct ps_header *header)
{
	if (header->bytes <= PS_SAFETENSORS_LENGTH_BYTES)
		return !header->bytes || memchr(header->data, 0, header->bytes);
	return has(header, 0, MAGIC(LFS_POINTER)) || has(header, 0, MAGIC(ANNEX_POINTER));
}

/* The length before a safetensors header has zeros in it, and text has none. */
int ps_sniff(const struct ps_header *header)
{
	bool is_text = !memchr(header->data, 0, ps_min(header->bytes, PS_SAFETENSORS_LENGTH_BYTES));

	if (has(header, 0, MAGIC("GGUF")))
		return PINSTAGE_TENSORS_FORMAT_GGUF;
	if (has(header, 0, MAGIC("\x93NUMPY")))
		return PINSTAGE_TENSORS_FORMAT_NPY;
	if (is_text && has(header, past_space(header, ps_sniff_text(header)), MAGIC("{")))
		return PS_FORMAT_INDEX;
	if (!is_text && has(header, past_space(header, PS_SAFETENSORS_LENGTH_BYTES), MAGIC("{")))
		return PINSTAGE_TENSORS_FORMAT_SAFETENSORS;
	return fail_unknown(header, is_text);
}
