/* SPDX-License-Identifier: MIT */
#include "common/verify/host_copy.h"

#include "common/command.h"
#include "common/progress.h"

#include <stdlib.h>

static int open_queue(struct host_copy *copy)
{
	struct pinstage_device *host = NULL;
	int err = pinstage_device_open("host", &host);

	if (!err)
		err = pinstage_queue_create(host, NULL, &copy->queue);
	pinstage_device_release(host);
	return check(err);
}

static int make_buffer(struct host_copy *copy, uint64_t bytes, struct pinstage_buffer **buffer)
{
	int status = copy->queue ? STATUS_OK : open_queue(copy);

	if (!status && bytes > copy->room) {
		free(copy->data);
		copy->data = malloc(bytes);
		copy->room = copy->data ? bytes : 0;
		status = copy->data ? STATUS_OK : fail_memory();
	}
	return status ? status : check(pinstage_buffer_wrap_host(NULL, copy->data, bytes, buffer));
}

int host_copy_box(struct host_copy *copy, const struct pinstage_tensors *tensors,
		  struct pinstage_tensor_target target, uint64_t bytes)
{
	struct pinstage_transfer *transfer;
	int err, status = make_buffer(copy, bytes, &target.buffer);

	if (status)
		return status;
	err = pinstage_tensors_load(copy->queue, tensors, &target, 1, NULL, &transfer);
	pinstage_buffer_release(target.buffer);
	return check(err ? err : wait_for_transfer(transfer));
}

int host_copy_range(struct host_copy *copy, struct pinstage_file *file, uint64_t offset,
		    uint64_t bytes)
{
	struct pinstage_extent extent = {
		.struct_size = sizeof(extent), .file = file, .file_offset = offset, .length = bytes
	};
	struct pinstage_transfer *transfer;
	int err, status = make_buffer(copy, bytes, &extent.buffer);

	if (status)
		return status;
	err = pinstage_transfer_load(copy->queue, &extent, 1, NULL, &transfer);
	pinstage_buffer_release(extent.buffer);
	return check(err ? err : wait_for_transfer(transfer));
}

void host_copy_release(struct host_copy *copy)
{
	pinstage_queue_release(copy->queue);
	free(copy->data);
}
