/* SPDX-License-Identifier: MIT */
#include "source/rows.h"

#include "base/interrupt.h"
#include "source/channels.h"

#include <stdlib.h>

/* A gap costs the rows that lie in it, so only one within about a row is worth reading through. */
#define CHEAP_GAP 256

struct rows_file {
	struct pinstage_file base;
	struct ps_rows rows;
};

/* A batch holds ranges of one file that have been listed and not yet read. */
struct batch {
	struct pinstage_file *file;
	bool wait; /* Reads may wait for the disk. Without this, a failure is not worded. */
	unsigned int count;
	struct ps_gathered ranges[PS_MAX_GATHERED];
};

static const struct ps_rows *rows_of(const struct pinstage_file *file)
{
	return &((const struct rows_file *)file)->rows;
}

static void begin_batch(struct batch *batch, const struct pinstage_file *file, bool wait)
{
	batch->file = rows_of(file)->file;
	batch->wait = wait;
	batch->count = 0;
}

static int read_batch(struct batch *batch)
{
	const struct ps_gathered *range = batch->ranges, *past = range + batch->count;
	int err = 0;

	if (batch->count && ps_file_gather(batch->file, range, batch->count, batch->wait))
		range = past;
	for (; !err && range < past; range++) {
		if (batch->wait)
			err = ps_file_read(batch->file, range->data, range->offset, range->length);
		else if (!ps_file_try_read(batch->file, range->data, range->offset, range->length))
			err = -EAGAIN;
	}
	batch->count = 0;
	return err;
}

static int add_range(struct batch *batch, struct ps_gathered next)
{
	struct ps_gathered *last = batch->count ? &batch->ranges[batch->count - 1] : NULL;

	if (last && last->offset + last->length == next.offset &&
	    last->data + last->length == next.data) {
		last->length += next.length;
		return 0;
	}
	batch->ranges[batch->count++] = next;
	return batch->count == PS_MAX_GATHERED ? read_batch(batch) : 0;
}

/* The wanted range counts its offset in the file of rows. */
static int add_rows(struct batch *batch, const struct ps_rows *rows, struct ps_gathered wanted)
{
	uint64_t nth = wanted.offset / rows->length, skipped = wanted.offset % rows->length;
	uint64_t plane_start = nth / rows->count * rows->plane_stride, row = nth % rows->count;
	int err = 0;

	for (; !err && wanted.length; skipped = 0) {
		struct ps_gathered range = { wanted.data, plane_start + rows->starts[row] + skipped,
					     ps_min(rows->length - skipped, wanted.length) };

		err = add_range(batch, range);
		wanted.data += range.length;
		wanted.length -= range.length;
		if (++row == rows->count) {
			row = 0;
			plane_start += rows->plane_stride;
		}
	}
	return err;
}

static int read_range(struct pinstage_file *file, struct ps_gathered wanted, bool wait)
{
	struct batch batch;
	int err;

	begin_batch(&batch, file, wait);
	err = add_rows(&batch, rows_of(file), wanted);
	return err ? err : read_batch(&batch);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the call writes through the range */
static bool read_if_cached(struct pinstage_file *file, char *data, uint64_t offset, uint64_t length)
{
	return !read_range(file, (struct ps_gathered){ data, offset, length }, false);
}

static struct ps_gathered range_of(const struct ps_request *request)
{
	return (struct ps_gathered){ request->data, request->offset, request->needed };
}

/* The requests are of one file, and fail together. */
static void read_together(struct ps_channel *channel, struct ps_request *first,
			  const struct ps_request *past)
{
	/* The rows' file may wait for a server, and a cancellation ends that wait. */
	const atomic_bool *followed = ps_interrupt_follow(first->unwanted);
	struct batch batch;
	int err = first->unwanted && *first->unwanted ? -ECANCELED : 0;

	begin_batch(&batch, first->file, true);
	for (const struct ps_request *request = first; !err && request < past; request++)
		err = add_rows(&batch, rows_of(first->file), range_of(request));
	if (!err)
		err = read_batch(&batch);
	ps_interrupt_follow(followed);
	for (struct ps_request *request = first; request < past; request++) {
		request->errnum = -err;
		request->done = err ? 0 : request->needed;
		ps_channel_finish(channel, request);
	}
}

static void read_requests(struct ps_channel *channel, struct ps_request *requests,
			  unsigned int count)
{
	for (unsigned int first = 0, i = 1; i <= count; i++) {
		if (i == count || requests[i].file != requests[first].file) {
			read_together(channel, requests + first, requests + i);
			first = i;
		}
	}
}

static int check_version(struct pinstage_file *file, uint64_t launched_at, uint64_t bytes,
			 uint64_t end)
{
	(void)end;
	return ps_file_check_version(rows_of(file)->file, launched_at, bytes, rows_of(file)->end);
}

/* A request's offset means nothing to the caller, so the words come from the rows' own file. */
static int explain_failure(const struct ps_request *request)
{
	int err;

	if (request->errnum == ECANCELED)
		return 0;
	err = check_version(request->file, UINT64_MAX, UINT64_MAX, 0);
	return err ? err
		   : ps_fail_errno(request->errnum, "cannot read rows of %s", request->file->name);
}

static int get_size(struct pinstage_file *file, uint64_t *bytes)
{
	*bytes = file->bytes;
	return 0;
}

static void free_file(struct pinstage_file *file)
{
	pinstage_file_release(rows_of(file)->file);
	free(rows_of(file)->starts);
	free(file);
}

static const struct ps_source rows_source = {
	.channel_bytes = sizeof(struct ps_channel),
	.queue = read_requests,
	.explain = explain_failure,
	.try_read = read_if_cached,
	.size = get_size,
	.check_version = check_version,
	.close = free_file,
};

int ps_file_of_rows(const struct ps_rows *rows, uint64_t bytes, struct pinstage_file **out)
{
	struct rows_file *file = calloc(1, sizeof(*file));

	if (!file) {
		free(rows->starts);
		return ps_fail_memory();
	}
	ps_object_hold(&rows->file->object);
	ps_file_init(&file->base, &rows_source, rows->file->name, rows->file->flags);
	file->base.readable = true;
	file->base.regular = true;
	file->base.cheap_gap = CHEAP_GAP;
	file->base.best_request = CHEAP_GAP;
	file->base.row_bytes = rows->length;
	file->base.bytes = bytes;
	file->rows = *rows;
	*out = &file->base;
	return 0;
}
