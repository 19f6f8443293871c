/* SPDX-License-Identifier: MIT */
#include "source/memory.h"

#include "source/channels.h"

#include <stdlib.h>
#include <string.h>

/* A request is only a call of memcpy(). */
#define CHEAP_GAP 64

struct memory_file {
	struct pinstage_file base;
	const char *data;
};

static int read_memory(struct pinstage_file *file, char *data, uint64_t offset, uint64_t length)
{
	if (!ps_range_within(offset, length, file->bytes))
		return ps_file_fail_shrank(file, file->bytes, offset + length);
	if (length)
		memcpy(data, ((struct memory_file *)file)->data + offset, length);
	return 0;
}

static void copy_requests(struct ps_channel *channel, struct ps_request *requests,
			  unsigned int count)
{
	for (struct ps_request *request = requests; request < requests + count; request++) {
		request->errnum = -read_memory(request->file, request->data, request->offset,
					       request->needed);
		request->done = request->errnum ? 0 : request->needed;
		ps_channel_finish(channel, request);
	}
}

static int get_size(struct pinstage_file *file, uint64_t *bytes)
{
	*bytes = file->bytes;
	return 0;
}

static void free_file(struct pinstage_file *file)
{
	free(file);
}

static const struct ps_source memory_source = {
	.channel_bytes = sizeof(struct ps_channel),
	.queue = copy_requests,
	.read = read_memory,
	.size = get_size,
	.close = free_file,
};

int ps_file_of_memory(const void *data, uint64_t bytes, struct pinstage_file **out)
{
	struct memory_file *file = calloc(1, sizeof(*file));

	if (!file)
		return ps_fail_memory();
	ps_file_init(&file->base, &memory_source, "memory", PINSTAGE_FILE_IMMUTABLE);
	file->base.readable = true;
	file->base.regular = true;
	file->base.cheap_gap = CHEAP_GAP;
	file->base.bytes = bytes;
	file->data = data;
	*out = &file->base;
	return 0;
}
