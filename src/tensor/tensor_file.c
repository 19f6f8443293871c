/* SPDX-License-Identifier: MIT */
#include "tensor/tensor_file.h"

#include "format/format.h"

#include <stdlib.h>

static const struct {
	const char *name;
	int (*read)(struct pinstage_tensors *tensors, struct ps_reader *reader);
} formats[] = {
	[PINSTAGE_TENSORS_FORMAT_SAFETENSORS] = { "safetensors", ps_safetensors_read },
	[PINSTAGE_TENSORS_FORMAT_NPY] = { ".npy", ps_npy_read },
	[PINSTAGE_TENSORS_FORMAT_GGUF] = { "GGUF", ps_gguf_read },
};

int ps_tensor_file_add(struct pinstage_tensors *tensors, struct ps_reader *reader, int format)
{
	int err;

	if (tensors->file_count && tensors->format != (uint64_t)format)
		return ps_fail(EINVAL, "%s is %s, but %s is %s; open them separately",
			       reader->file->name, formats[format].name, tensors->files->file->name,
			       formats[tensors->format].name);
	tensors->format = (uint64_t)format;
	err = ps_catalogue_add_file(tensors, reader);
	if (!err)
		err = formats[format].read(tensors, reader);
	if (!err)
		ps_file_identity_add_header(reader->file, reader->data, reader->bytes);
	return err;
}

int ps_tensor_file_open(const char *path, uint64_t file_flags, struct ps_reader *reader)
{
	struct pinstage_file_options options = { .struct_size = sizeof(options),
						 .flags = file_flags | PINSTAGE_FILE_SAME_VERSION };
	int err;

	*reader = (struct ps_reader){ 0 };
	err = pinstage_file_open(path, &options, &reader->file);
	if (!err)
		err = ps_reader_open(reader, reader->file);
	return err ? err : ps_format_identify(reader);
}

void ps_tensor_file_close(struct ps_reader *reader)
{
	free(reader->data);
	pinstage_file_release(reader->file);
}

int ps_tensor_file_add_shard(struct pinstage_tensors *tensors, const char *path,
			     const char *needed_by)
{
	struct ps_reader reader;
	int result = ps_tensor_file_open(path, tensors->file_flags, &reader);

	if (result == -ENOENT)
		result = ps_fail(ENOENT, PS_MISSING_SHARD, path, needed_by);
	else if (result == PS_FORMAT_INDEX)
		result =
			ps_fail(EBADMSG, "%s is JSON, but %s needs tensors there", path, needed_by);
	else if (result > 0)
		result = ps_tensor_file_add(tensors, &reader, result);
	ps_tensor_file_close(&reader);
	return result;
}
