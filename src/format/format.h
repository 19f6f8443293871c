/* SPDX-License-Identifier: MIT */
/* The formats that hold tensors. A format only says where the bytes are. */
#ifndef PS_FORMAT_FORMAT_H
#define PS_FORMAT_FORMAT_H

#include "format/contents.h"

struct ps_format {
	const char *name; /* for messages */
	enum pinstage_tensors_format id;
	/*
	 * Gives 1 if a file that is said to hold tensors is meant to be of this format, 0 if it is
	 * not, or an error. A damaged file should match or fail, so that the damage is named.
	 */
	int (*probe)(struct ps_reader *reader);
	/* Fills the contents from their reader, whose file the probe has accepted. */
	int (*read)(struct ps_contents *contents);
};

extern const struct ps_format ps_gguf_format, ps_npy_format, ps_npz_format, ps_pytorch_format,
	ps_safetensors_format;

/* Gives the file's format, or fails with what the file is instead. */
int ps_format_identify(struct ps_reader *reader, const struct ps_format **format);

/*
 * Calls the format's parser, and has what that has read compared again if the file's ctime moves.
 * Free the contents also after a failure.
 */
int ps_format_read(const struct ps_format *format, struct ps_contents *contents);

#endif
