/* SPDX-License-Identifier: MIT */
#include "tensor/save/saving.h"

#include "base/sized.h"
#include "format/reader.h"
#include "tensor/sorted_names.h"

#include <pinstage/buffer.h>
#include <pinstage/device.h>
#include <stdlib.h>

int ps_source_import(struct pinstage_tensor_source *source,
		     const struct pinstage_tensor_source *sources, uint64_t position)
{
	int err = ps_sized_import_nth(source, sources, position, PS_SIZED(tensor_source), "source");

	if (!err && (!source->name || !source->dtype))
		return ps_fail(EINVAL, "source %" PRIu64 ": its name and dtype must not be NULL",
			       position);
	return err;
}

int ps_save_check_unique(const char *path, const void *array, size_t element_bytes, uint64_t count,
			 const char *kind)
{
	struct ps_name *names = ps_names_sort(array, element_bytes, count);
	uint64_t repeat;
	int err = 0;

	if (!names)
		return ps_fail_memory();
	repeat = ps_names_repeat(names, count, 0);
	if (repeat < count)
		err = ps_fail(EINVAL, "cannot save %s: the %s " PS_NAME " occurs twice", path, kind,
			      names[repeat].text);
	free(names);
	return err;
}

int ps_host_buffer_alloc(uint64_t bytes, struct pinstage_buffer **buffer)
{
	struct pinstage_device *host = NULL;
	int err = pinstage_device_open("host", &host);

	if (!err)
		err = pinstage_buffer_alloc(host, bytes, buffer);
	pinstage_device_release(host);
	return err;
}

int ps_output_check_empty(struct pinstage_file *file)
{
	struct pinstage_file_info info = { .struct_size = sizeof(info) };
	int err = pinstage_file_query(file, &info);

	if (!err && !file->output)
		return ps_fail(EBADF,
			       "%s is not open for writing; open it with pinstage_file_create()",
			       file->name);
	if (!err && info.bytes && !file->block_device)
		return ps_fail(EINVAL,
			       "%s is not empty; save to a file from pinstage_file_create()",
			       file->name);
	return err;
}

int ps_save_and_wait(struct pinstage_queue *queue, const struct pinstage_extent *extents,
		     uint64_t count, const struct pinstage_transfer_options *options)
{
	struct pinstage_transfer *transfer;
	int err = pinstage_transfer_save(queue, extents, count, options, &transfer);

	if (err)
		return err;
	err = pinstage_transfer_wait(transfer, PINSTAGE_FOREVER);
	pinstage_transfer_release(transfer);
	return err;
}
