/* SPDX-License-Identifier: MIT */
/* This file loads a whole file in one call. */
#include "engine/run/queue.h"

/* A pipe is loaded in chunks that start at this size and grow with what has come so far. */
#define FIRST_CHUNK PS_MIB

/* So many chunks, each a quarter of all before it, exceed any device's memory. */
#define MAX_CHUNKS 96

/* A chunk is a new buffer, with as much of a range as the file delivered. */
struct chunk {
	struct pinstage_buffer *buffer;
	uint64_t filled;
};

/* The chunk's buffer is the caller's to release, also on failure. */
static int load_range(struct pinstage_queue *queue, struct pinstage_file *file, uint64_t offset,
		      uint64_t length, struct chunk *chunk)
{
	struct pinstage_transfer_options options = {
		.struct_size = sizeof(options),
		.flags = ps_file_sequential(file) ? PINSTAGE_TRANSFER_UNTIL_END : 0,
	};
	struct pinstage_extent extent = {
		.struct_size = sizeof(extent), .file = file, .file_offset = offset, .length = length
	};
	struct pinstage_transfer *transfer;
	int err = pinstage_buffer_alloc(queue->device, length, &chunk->buffer);

	if (err)
		return ps_fail(-err, "cannot load %s: %s", file->name, pinstage_last_error());
	extent.buffer = chunk->buffer;
	err = pinstage_transfer_load(queue, &extent, 1, &options, &transfer);
	if (err)
		return err;
	err = pinstage_transfer_wait(transfer, PINSTAGE_FOREVER);
	chunk->filled = transfer->info.done_bytes;
	pinstage_transfer_release(transfer);
	return err;
}

static int load_sequential(struct pinstage_queue *queue, struct pinstage_file *file,
			   struct chunk *whole)
{
	struct chunk chunks[MAX_CHUNKS] = { 0 };
	uint64_t total = 0, offset = 0;
	unsigned int count = 0;
	bool more = true;
	int err = 0;

	for (; !err && more && count < MAX_CHUNKS; count++) {
		uint64_t length = ps_max(FIRST_CHUNK, total / 4);

		err = load_range(queue, file, total, length, &chunks[count]);
		total += chunks[count].filled;
		more = chunks[count].filled == length;
	}
	if (!err)
		err = pinstage_buffer_alloc(queue->device, total, &whole->buffer);
	for (unsigned int i = 0; i < count; i++) {
		struct pinstage_box box = { .struct_size = sizeof(box),
					    .width = chunks[i].filled,
					    .target_x = offset };

		if (!err)
			err = pinstage_buffer_copy(whole->buffer, chunks[i].buffer, &box, NULL);
		offset += chunks[i].filled;
		pinstage_buffer_release(chunks[i].buffer);
	}
	return err;
}

int pinstage_buffer_load(struct pinstage_device *device, const char *path,
			 struct pinstage_buffer **buffer)
{
	const struct pinstage_file_options one_version = { .struct_size = sizeof(one_version),
							   .flags = PINSTAGE_FILE_SAME_VERSION };
	struct pinstage_device *opened = NULL;
	struct pinstage_queue *queue = NULL;
	struct pinstage_file *file = NULL;
	struct chunk whole = { 0 };
	int err;

	if (!path || !buffer)
		return ps_fail_null("the path and the out-pointer");
	err = pinstage_file_open(path, &one_version, &file);
	if (!err && !device)
		err = pinstage_device_open(NULL, &opened);
	if (!err)
		err = ps_queue_create(device ? device : opened, NULL, &queue);
	if (!err)
		err = ps_file_sequential(file) ? load_sequential(queue, file, &whole)
					       : load_range(queue, file, 0, file->bytes, &whole);
	if (err)
		pinstage_buffer_release(whole.buffer);
	else
		*buffer = whole.buffer;
	pinstage_queue_release(queue);
	pinstage_device_release(opened);
	pinstage_file_release(file);
	return err;
}
