/* SPDX-License-Identifier: MIT */
#include "codec/pack/view.h"

#include "codec/pack/host.h"
#include "source/channels.h"

#include <stdlib.h>

/* A lane has so many reads of stored bytes under way, which together stay in the CPU's cache. */
#define WINDOWS 4
#define WINDOW_BYTES (256 * PS_KIB)

struct view {
	struct pinstage_file base;
	struct ps_blocks blocks;
};

/* A part is a range of the original, with the place for it and the blocks that hold it. */
struct part {
	char *data;
	uint64_t offset, end;
	uint64_t stored_at, stored_bytes;
};

struct window {
	struct ps_request read;
	struct view_channel *channel;
	struct ps_request *served; /* This is NULL while the window is free. */
	struct part part;
	_Alignas(PS_BLOCK_ALIGNMENT) char stored[WINDOW_BYTES];
};

struct view_channel {
	struct ps_channel base;
	struct ps_request_list waiting;
	uint64_t begun; /* So many bytes of the first request that waits have had a window. */
	struct window windows[WINDOWS];
};

static const struct ps_source view_source;

struct ps_blocks *ps_view_blocks(const struct pinstage_file *file)
{
	return file->source == &view_source ? &((struct view *)ps_mutable(file))->blocks : NULL;
}

static struct pinstage_file *stored_file(const struct pinstage_file *view)
{
	return ps_view_blocks(view)->stored;
}

/* Ends a part where its blocks fill a window, and finds those. */
static void fit_part(const struct ps_blocks *blocks, struct part *part)
{
	struct ps_packed_block last = ps_blocks_at(blocks, part->end - 1);

	part->stored_at = ps_blocks_at(blocks, part->offset).stored_at;
	part->stored_bytes = last.stored_at + last.stored_bytes - part->stored_at;
	if (part->stored_bytes <= WINDOW_BYTES)
		return;
	last = ps_blocks_stored(blocks, part->stored_at + WINDOW_BYTES);
	part->end = last.offset;
	part->stored_bytes = last.stored_at - part->stored_at;
}

/* Returns how far the part has been delivered, which is short of its end if a block is damaged. */
static uint64_t unpack_part(const struct ps_blocks *blocks, const struct part *part,
			    const char *stored)
{
	uint64_t at = part->offset;

	while (at < part->end) {
		struct ps_packed_block block = ps_blocks_at(blocks, at);
		struct ps_block_entry entry = ps_blocks_entry(blocks, &block);

		entry.skip = (uint16_t)(at - block.offset);
		entry.length = (uint16_t)ps_min(block.bytes - entry.skip, part->end - at);
		if (ps_block_unpack(&entry, part->data + (at - part->offset),
				    stored + (block.stored_at - part->stored_at)))
			break;
		at += entry.length;
	}
	return at;
}

static int check_version(struct pinstage_file *file, uint64_t launched_at, uint64_t bytes,
			 uint64_t end)
{
	const struct ps_blocks *blocks = ps_view_blocks(file);
	uint64_t past = end ? ps_blocks_at(blocks, ps_min(end, blocks->bytes) - 1).number + 1 : 0;

	return ps_file_check_version(blocks->stored, launched_at, bytes,
				     ps_blocks_stored_at(blocks, past));
}

/* A file that has been written since it was opened is not damaged, and the error says so. */
static int fail_damaged(struct pinstage_file *file, uint64_t offset)
{
	const struct ps_blocks *blocks = ps_view_blocks(file);
	struct ps_packed_block block = ps_blocks_at(blocks, offset);
	int err = check_version(file, UINT64_MAX, UINT64_MAX, offset + 1);

	if (err)
		return err;
	err = blocks->unpacking.explain(&blocks->unpacking, PS_BLOCK_BAD);
	return ps_fail(-err, "%s, between offsets %" PRIu64 " and %" PRIu64 ": %s", file->name,
		       block.stored_at, block.stored_at + block.stored_bytes,
		       pinstage_last_error());
}

static int read_now(struct pinstage_file *file, char *data, uint64_t offset, uint64_t length)
{
	const struct ps_blocks *blocks = ps_view_blocks(file);
	char *stored;
	int err = 0;

	if (!ps_range_within(offset, length, blocks->bytes))
		return ps_file_fail_shrank(file, blocks->bytes, offset + length);
	stored = aligned_alloc(PS_BLOCK_ALIGNMENT, WINDOW_BYTES);
	if (!stored)
		return ps_fail_memory();
	for (uint64_t at = offset; !err && at < offset + length;) {
		struct part part = { .offset = at, .end = offset + length };

		part.data = data + (at - offset);
		fit_part(blocks, &part);
		err = ps_file_read(blocks->stored, stored, part.stored_at, part.stored_bytes);
		at = err ? at : unpack_part(blocks, &part, stored);
		if (!err && at < part.end)
			err = fail_damaged(file, at);
	}
	free(stored);
	return err;
}

static void finish_if_over(struct view_channel *channel, struct ps_request *request)
{
	if (request == TAILQ_FIRST(&channel->waiting))
		return;
	for (size_t i = 0; i < WINDOWS; i++)
		if (channel->windows[i].served == request)
			return;
	if (!request->errnum)
		request->done = request->needed;
	ps_channel_finish(&channel->base, request);
}

static void take_window(struct ps_request *read);

/* Returns how many stored bytes after a part's are wanted by its request and by those to come. */
static uint64_t stored_ahead(const struct ps_request *request, const struct part *part)
{
	const struct ps_blocks *blocks = ps_view_blocks(request->file);
	struct ps_packed_block last =
		ps_blocks_at(blocks, request->offset + request->needed + request->ahead - 1);

	return last.stored_at + last.stored_bytes - (part->stored_at + part->stored_bytes);
}

static void start_window(struct window *window, struct ps_request *request)
{
	struct view_channel *channel = window->channel;
	struct part *part = &window->part;

	*part = (struct part){ .data = request->data + channel->begun,
			       .offset = request->offset + channel->begun,
			       .end = request->offset + request->needed };
	fit_part(ps_view_blocks(request->file), part);
	window->served = request;
	window->read = (struct ps_request){ .file = stored_file(request->file),
					    .data = window->stored,
					    .offset = part->stored_at,
					    .length = part->stored_bytes,
					    .needed = part->stored_bytes,
					    .payload = part->stored_bytes,
					    .sparse = request->sparse,
					    .starts_run = request->starts_run && !channel->begun,
					    .owner = window,
					    .finished = take_window,
					    .unwanted = request->unwanted };
	if (request->file->distant)
		window->read.ahead = stored_ahead(request, part);
	channel->begun = part->end - request->offset;
	ps_channels_queue(channel->base.all, &window->read, 1);
}

/* Gives the free windows to the requests that wait, in their order. */
static void fill_windows(struct view_channel *channel)
{
	struct window *window = channel->windows;
	struct ps_request *request;

	while ((request = TAILQ_FIRST(&channel->waiting))) {
		if (request->errnum || channel->begun == request->needed) {
			TAILQ_REMOVE(&channel->waiting, request, link);
			channel->begun = 0;
			finish_if_over(channel, request);
		} else if (window == channel->windows + WINDOWS) {
			return;
		} else if (!window++->served) {
			start_window(window - 1, request);
		}
	}
}

/* A failed request's count of bytes says where the failure was. */
static void take_window(struct ps_request *read)
{
	struct window *window = read->owner;
	struct ps_request *request = window->served;
	uint64_t reached = window->part.offset;

	if (!read->errnum && !request->errnum)
		reached = unpack_part(ps_view_blocks(request->file), &window->part, window->stored);
	if (reached < window->part.end && !request->errnum) {
		request->errnum = read->errnum ? read->errnum : EBADMSG;
		request->done = reached - request->offset;
	}
	window->served = NULL;
	finish_if_over(window->channel, request);
	fill_windows(window->channel);
}

static int open_channel(struct ps_channel *base)
{
	struct view_channel *channel = (struct view_channel *)base;

	TAILQ_INIT(&channel->waiting);
	for (size_t i = 0; i < WINDOWS; i++)
		channel->windows[i].channel = channel;
	return 0;
}

static void queue_requests(struct ps_channel *base, struct ps_request *requests, unsigned int count)
{
	struct view_channel *channel = (struct view_channel *)base;

	for (unsigned int i = 0; i < count; i++)
		TAILQ_INSERT_TAIL(&channel->waiting, &requests[i], link);
	fill_windows(channel);
}

/* The words for a failed read come from the stored file, with offsets that count its bytes. */
static int explain_failure(const struct ps_request *request)
{
	uint64_t offset = request->offset + request->done;
	struct ps_packed_block block = ps_blocks_at(ps_view_blocks(request->file), offset);

	if (request->errnum == EBADMSG)
		return fail_damaged(request->file, offset);
	return ps_request_result(&(struct ps_request){ .file = stored_file(request->file),
						       .offset = block.stored_at,
						       .length = block.stored_bytes,
						       .needed = block.stored_bytes,
						       .errnum = request->errnum });
}

static int get_size(struct pinstage_file *file, uint64_t *bytes)
{
	*bytes = file->bytes;
	return 0;
}

static int watch_version(struct pinstage_file *file, uint64_t submitted_at)
{
	return ps_file_watch_version(stored_file(file), submitted_at);
}

static bool is_cold_at(struct pinstage_file *file, uint64_t offset)
{
	return ps_file_cold_at(stored_file(file),
			       ps_blocks_at(ps_view_blocks(file), offset).stored_at);
}

static void expect_random(struct pinstage_file *file)
{
	ps_file_expect_random(stored_file(file));
}

static int refuse_writer(struct pinstage_file *file, struct pinstage_file **writer)
{
	(void)writer;
	return ps_fail(ENOTSUP, "%s is packed, and cannot be written in place; unpack it first",
		       file->name);
}

static void inherit_view(struct pinstage_file *file)
{
	ps_file_inherit(stored_file(file));
}

static void free_view(struct pinstage_file *file)
{
	ps_blocks_free(ps_view_blocks(file));
	free(file);
}

static const struct ps_source view_source = {
	.channel_bytes = sizeof(struct view_channel),
	.open_channel = open_channel,
	.queue = queue_requests,
	.explain = explain_failure,
	.read = read_now,
	.size = get_size,
	.watch_version = watch_version,
	.check_version = check_version,
	.cold_at = is_cold_at,
	.expect_random = expect_random,
	.open_writer = refuse_writer,
	.inherit = inherit_view,
	.close = free_view,
};

int ps_view_new(struct pinstage_file **out)
{
	struct view *view;

	if (PS_HOST_IS_BIG_ENDIAN)
		return ps_fail(ENOTSUP,
			       "packed files need a little-endian machine; unpack it on one");
	view = calloc(1, sizeof(*view));
	if (!view)
		return ps_fail_memory();
	ps_file_init(&view->base, &view_source, "packed memory", 0);
	ps_blocks_init(&view->blocks);
	*out = &view->base;
	return 0;
}

void ps_view_attach(struct pinstage_file *view, struct pinstage_file *stored)
{
	struct ps_blocks *blocks = ps_view_blocks(view);

	ps_object_hold(&stored->object);
	blocks->stored = stored;
	view->name = stored->name;
	view->flags = stored->flags;
	view->bytes = blocks->bytes;
	view->version = stored->version;
	view->version_may_repeat = stored->version_may_repeat;
	view->readable = stored->readable;
	view->regular = true;
	view->distant = stored->distant;
	/* Ranges in one block cost a single unpacking only if they share a request. */
	view->cheap_gap = (uint32_t)ps_max(stored->cheap_gap, PS_BLOCK_BYTES);
	view->best_request = (uint32_t)ps_max(stored->best_request, UINT64_C(4) * PS_BLOCK_BYTES);
}
