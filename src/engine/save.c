/* SPDX-License-Identifier: MIT */
/* This file saves a whole buffer in one call. */
#include "engine/run/queue.h"
#include "os/path.h"
#include "source/output.h"

#include <string.h>

#define NPY_MAGIC "\x93NUMPY"

/* A .npy file starts like this. Version 1 has only two bytes of the header's length. */
struct npy_start {
	char magic[6];
	uint8_t major, minor;
	uint8_t length[4];
	uint8_t rest[4]; /* These bytes make whole elements of any image. */
};

/* Reads the first bytes that a save writes, which leaves out the padding of rows and planes. */
static int read_start(struct pinstage_buffer *buffer, char *start, uint64_t bytes)
{
	const struct pinstage_shape *shape = &buffer->memory.shape;
	uint64_t length = shape->width * shape->element_bytes;
	int err = 0;

	for (uint64_t row = 0; !err && row * length < bytes; row++)
		err = pinstage_buffer_read(buffer,
					   row / shape->height * shape->plane_pitch +
						   row % shape->height * shape->row_pitch,
					   start + row * length,
					   ps_min(length, bytes - row * length), NULL);
	return err;
}

static bool starts_npy(const struct npy_start *start, uint64_t file_bytes)
{
	unsigned int length_bytes = start->major == 1 ? 2 : 4;
	uint64_t length = 0;

	for (unsigned int i = length_bytes; i--;)
		length = length << 8 | start->length[i];
	return memcmp(start->magic, NPY_MAGIC, sizeof(start->magic)) == 0 && start->major &&
	       length && offsetof(struct npy_start, length) + length_bytes + length <= file_bytes;
}

static int check_npy(struct pinstage_buffer *buffer, const char *path)
{
	const struct pinstage_shape *shape = &buffer->memory.shape;
	uint64_t bytes = shape->width * shape->element_bytes * shape->height * shape->depth;
	struct npy_start start = { 0 };
	int err = bytes < sizeof(start) ? 0 : read_start(buffer, (char *)&start, sizeof(start));

	if (err || starts_npy(&start, bytes))
		return err;
	return ps_fail(
		EINVAL,
		"cannot save raw bytes as %s, since a .npy file needs a header; put one in the "
		"buffer, or choose another name",
		path);
}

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

	if (!err && ps_path_ends(path, PS_NPY_SUFFIX))
		err = check_npy(buffer, path);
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
