/* SPDX-License-Identifier: MIT */
#include "source/memory.h"

#include "source/channels.h"
#include "source/output.h"

#include <stdlib.h>
#include <string.h>

/* A request is only a call of memcpy(). */
#define CHEAP_GAP 64

struct memory_file {
	struct pinstage_file base;
	const char *data;
	void (*release)(void *owner);
	void *owner;
};

static int read_memory(struct pinstage_file *file, char *data, uint64_t offset, uint64_t length)
{
	if (!ps_range_within(offset, length, file->bytes))
		return ps_file_fail_shrank(file, file->bytes, offset + length);
	if (length)
		memcpy(data, ((struct memory_file *)file)->data + offset, length);
	return 0;
}

static int write_memory(struct pinstage_file *file, const char *data, uint64_t offset,
			uint64_t length)
{
	if (!ps_range_within(offset, length, file->bytes))
		return ps_fail(ENOSPC, "a save passes the end of its memory");
	memcpy(file->pinned + offset, data, length);
	return 0;
}

static void copy_requests(struct ps_channel *channel, struct ps_request *requests,
			  unsigned int count)
{
	for (struct ps_request *request = requests; request < requests + count; request++) {
		if (request->write)
			request->errnum = -write_memory(request->file, request->data,
							request->offset, request->needed);
		else
			request->errnum = -read_memory(request->file, request->data,
						       request->offset, request->needed);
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
	const struct memory_file *memory = (struct memory_file *)file;

	if (memory->release)
		memory->release(memory->owner);
	free(file);
}

static bool may_need_order(const struct pinstage_file *file)
{
	(void)file;
	return false;
}

/* Memory is not atomic, and is never committed. */
static const struct ps_output_ops memory_output = { .may_need_order = may_need_order,
						    .write = write_memory };

static const struct ps_source memory_source = {
	.channel_bytes = sizeof(struct ps_channel),
	.queue = copy_requests,
	.read = read_memory,
	.size = get_size,
	.close = free_file,
	.output = &memory_output,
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

int ps_file_of_pinned(char *data, uint64_t bytes, void (*release)(void *owner), void *owner,
		      struct pinstage_file **out)
{
	struct pinstage_file *file;
	int err = ps_file_of_memory(data, bytes, &file);

	if (err) {
		release(owner);
		return err;
	}
	((struct memory_file *)file)->release = release;
	((struct memory_file *)file)->owner = owner;
	file->flags = PINSTAGE_FILE_WRITE;
	file->pinned = data;
	err = ps_output_open(file);
	if (err)
		pinstage_file_release(file);
	else
		*out = file;
	return err;
}
