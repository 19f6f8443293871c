/* SPDX-License-Identifier: MIT */
/* The one-call save. */
#include "stage/queue.h"

static int save_all(struct pinstage_queue *queue, struct pinstage_file *file,
		    struct pinstage_buffer *buffer)
{
	const struct pinstage_shape *shape = &buffer->memory.shape;
	struct pinstage_extent extent = {
		.struct_size = sizeof(extent),
		.file = file,
		.buffer = buffer,
		.length = shape->width * shape->element_bytes,
		.rows = shape->height,
		.planes = shape->depth,
		.buffer_row_stride = shape->row_pitch,
		.buffer_plane_stride = shape->plane_pitch,
	};
	struct pinstage_transfer *transfer;
	int err = pinstage_transfer_save(queue, &extent, 1, NULL, &transfer);

	if (err)
		return err;
	err = pinstage_file_commit(file, PINSTAGE_FOREVER);
	pinstage_transfer_release(transfer);
	return err;
}

int pinstage_buffer_save(struct pinstage_buffer *buffer, const char *path)
{
	struct pinstage_queue *queue = NULL;
	struct pinstage_file *file = NULL;
	int err = path ? ps_check(buffer) : ps_fail_null("the path");

	if (!err)
		err = pinstage_file_create(path, NULL, &file);
	if (!err)
		err = ps_queue_create(buffer->device, NULL, &queue);
	if (!err)
		err = save_all(queue, file, buffer);
	pinstage_queue_release(queue);
	pinstage_file_release(file);
	return err;
}
