/* SPDX-License-Identifier: MIT */
#include "format/format.h"

#include "format/signatures.h"

/* The first match counts. */
static const struct ps_format *const formats[] = {
	&ps_gguf_format, &ps_npy_format, &ps_safetensors_format, &ps_pytorch_format, &ps_npz_format,
};

static int fail_unknown(const struct ps_reader *reader)
{
	int err = ps_signature_refuse(reader);

	if (err)
		return err;
	if (!reader->file_bytes)
		return ps_fail(ENODATA, "%s is empty" PS_FETCH_AGAIN, reader->file->name);
	if (reader->file_bytes <= sizeof(uint64_t))
		return ps_reader_fail(reader, ENODATA,
				      "it ends after %" PRIu64
				      " bytes, before any header" PS_FETCH_AGAIN,
				      reader->file_bytes);
	return ps_fail(EBADMSG,
		       "%s is not a safetensors, PyTorch, GGUF or NumPy file, or an index of them; "
		       "check the "
		       "path, or load it as bytes",
		       reader->file->name);
}

int ps_format_identify(struct ps_reader *reader, const struct ps_format **format)
{
	for (size_t i = 0; i < PS_COUNT(formats); i++) {
		int match = formats[i]->probe(reader);

		if (match < 0)
			return match;
		if (match) {
			*format = formats[i];
			return 0;
		}
	}
	return fail_unknown(reader);
}

int ps_format_read(const struct ps_format *format, struct ps_contents *contents)
{
	int err = format->read(contents);

	if (!err)
		ps_reader_guard_header(contents->reader);
	return err;
}
