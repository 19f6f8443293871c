/* SPDX-License-Identifier: MIT */
#include "tensor/input_file.h"

#include "format/compressed/whole_file.h"
#include "format/json/json.h"
#include "format/packed/packed.h"
#include "source/memory.h"

#include <stdio.h>

/* This is as much as any probe looks at. */
#define PEEK_BYTES 4096

static int open_reader(struct ps_input_file *input, const char *path, uint64_t file_flags,
		       struct pinstage_file *opened)
{
	struct pinstage_file_options options = { .struct_size = sizeof(options),
						 .flags = file_flags | PINSTAGE_FILE_SAME_VERSION };
	struct ps_reader *reader = &input->reader;
	int err;

	*input = (struct ps_input_file){ .reader.file = opened };
	err = opened ? 0 : pinstage_file_open(path, &options, &reader->file);
	if (!err)
		err = ps_reader_open(reader, reader->file);
	return err ? err : ps_reader_unpack(reader);
}

static int identify_input(struct ps_input_file *input)
{
	input->is_json = ps_json_starts_object(&input->reader);
	return input->is_json ? 0 : ps_format_identify(&input->reader, &input->format);
}

int ps_input_file_open(struct ps_input_file *input, const char *path, uint64_t file_flags)
{
	int err = open_reader(input, path, file_flags, NULL);

	return err ? err : identify_input(input);
}

/* A large archive of something else is refused by its start, before all of it is decoded. */
static int check_contents(const struct ps_reader *reader)
{
	char start[PEEK_BYTES], name[PS_ERROR_MAX];
	struct ps_input_file peeked = { 0 };
	uint64_t length = sizeof(start);
	int err = ps_reader_peek_contents(reader, start, &length);

	if (!err)
		err = ps_file_of_memory(start, length, &peeked.reader.file);
	if (err)
		return err;
	snprintf(name, sizeof(name), "the file within %s", reader->file->name);
	peeked.reader.file->name = name;
	err = ps_reader_open(&peeked.reader, peeked.reader.file);
	if (!err && !ps_reader_has(&peeked.reader, 0, PS_MAGIC("PK")))
		err = identify_input(&peeked);
	ps_input_file_close(&peeked);
	return err == -ENODATA ? 0 : err;
}

static int open_contents(struct ps_input_file *input, const char *path, uint64_t file_flags,
			 struct pinstage_file *opened)
{
	int err = open_reader(input, path, file_flags, opened);

	if (!err && ps_reader_is_compressed(&input->reader)) {
		err = check_contents(&input->reader);
		if (!err)
			err = ps_reader_decompress(&input->reader);
	}
	return err ? err : identify_input(input);
}

int ps_input_file_open_contents(struct ps_input_file *input, const char *path, uint64_t file_flags)
{
	return open_contents(input, path, file_flags, NULL);
}

void ps_input_file_close(struct ps_input_file *input)
{
	ps_reader_close(&input->reader);
	pinstage_file_release(input->reader.file);
}

int ps_shard_add(struct pinstage_tensors *tensors, const char *path, struct pinstage_file *opened,
		 const char *needed_by)
{
	struct ps_input_file input;
	int err = open_contents(&input, path, tensors->file_flags, opened);

	if (err == -ENOENT)
		err = ps_fail(ENOENT, PS_MISSING_SHARD, path, needed_by);
	else if (input.is_json)
		err = ps_fail(EBADMSG, "%s is JSON, but %s needs tensors there", path, needed_by);
	else if (!err)
		err = ps_catalogue_add_file(tensors, &input.reader, input.format);
	ps_input_file_close(&input);
	return err;
}
