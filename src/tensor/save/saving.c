/* SPDX-License-Identifier: MIT */
#include "tensor/save/saving.h"

#include "source/source.h"

#include <pinstage/buffer.h>
#include <pinstage/device.h>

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
