/* SPDX-License-Identifier: MIT */
#include "tensor/tensor_file.h"

#include "format/format.h"

#include <stdlib.h>

static const struct {
	const char *name;
	int (*read)(struct pinstage_tensors *tensors, struct ps_header *header);
} formats[] = {
	[PINSTAGE_TENSORS_FORMAT_SAFETENSORS] = { "safetensors", ps_safetensors_read },
	[PINSTAGE_TENSORS_FORMAT_NPY] = { ".npy", ps_npy_read },
	[PINSTAGE_TENSORS_FORMAT_GGUF] = { "GGUF", ps_gguf_read },
};

int ps_format_read(struct pinstage_tensors *tensors, struct ps_header *header, int format)
{
	int err;

	if (tensors->file_count && tensors->format != (uint64_t)format)
		return ps_fail(EINVAL, "%s is %s, but %s is %s; open them separately",
			       header->file->name, formats[format].name, tensors->files->file->name,
			       formats[tensors->format].name);
	tensors->format = (uint64_t)format;
	err = ps_catalogue_add_file(tensors, header);
	if (!err)
		err = formats[format].read(tensors, header);
	if (!err)
		ps_file_identity_add_header(header->file, header->data, header->bytes);
	return err;
}

int ps_format_open(const char *path, uint64_t file_flags, struct ps_header *header)
{
	struct pinstage_file_options options = { .struct_size = sizeof(options),
						 .flags = file_flags | PINSTAGE_FILE_SAME_VERSION };
	int err;

	*header = (struct ps_header){ 0 };
	err = pinstage_file_open(path, &options, &header->file);
	if (!err)
		err = ps_header_open(header, header->file);
	return err ? err : ps_sniff(header);
}

void ps_format_close(struct ps_header *header)
{
	free(header->data);
	pinstage_file_release(header->file);
}

int ps_format_add_shard(struct pinstage_tensors *tensors, const char *path, const char *needed_by)
{
	struct ps_header header;
	int result = ps_format_open(path, tensors->file_flags, &header);

	if (result == -ENOENT)
		result = ps_fail(ENOENT, PS_MISSING_SHARD, path, needed_by);
	else if (result == PS_FORMAT_INDEX)
		result =
			ps_fail(EBADMSG, "%s is JSON, but %s needs tensors there", path, needed_by);
	else if (result > 0)
		result = ps_format_read(tensors, &header, result);
	ps_format_close(&header);
	return result;
}
