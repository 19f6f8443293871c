/* SPDX-License-Identifier: MIT */
/* A file that a caller, an index or a directory names: tensors, or JSON that may be an index. */
#ifndef PS_TENSOR_INPUT_FILE_H
#define PS_TENSOR_INPUT_FILE_H

#include "tensor/catalogue.h"

/* Takes the shard's path, and that of the file that leads to it. */
#define PS_MISSING_SHARD \
	"the shard %s is missing, which %s calls for; fetch it, or name the files that there are"

struct ps_input_file {
	struct ps_reader reader;
	const struct ps_format *format; /* NULL unless the file holds tensors */
	bool is_json;
};

/* Fails with what the file is, unless it is JSON or has a format. Close it also after a failure. */
int ps_input_file_open(struct ps_input_file *input, const char *path, uint64_t file_flags);
void ps_input_file_close(struct ps_input_file *input);

/* Does the same, but with the contents of a file of gzip or zstd, all of which it decodes. */
int ps_input_file_open_contents(struct ps_input_file *input, const char *path, uint64_t file_flags);

/* Adds to the catalogue a file that another has led to. It takes over the file, if one is open. */
int ps_shard_add(struct pinstage_tensors *tensors, const char *path, struct pinstage_file *opened,
		 const char *needed_by);

#endif
