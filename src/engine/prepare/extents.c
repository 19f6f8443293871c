/* SPDX-License-Identifier: MIT */
#include "engine/prepare/extents.h"

#include "base/sized.h"
#include "engine/prepare/extent_box.h"
#include "engine/prepare/packed.h"
#include "source/output.h"

#include <stdlib.h>

static int name_extent(int err, uint64_t index)
{
	return err ? ps_fail(-err, "extent %" PRIu64 ": %s", index, pinstage_last_error()) : 0;
}

static int check_objects(const struct ps_job *job, const struct ps_item *item)
{
	struct pinstage_file *file = item->file;
	struct pinstage_buffer *buffer = item->buffer;
	int err;

	if (!file || !buffer)
		return ps_fail(EINVAL, "the file and the buffer must not be NULL");
	err = ps_check(file);
	if (!err)
		err = ps_check(buffer);
	if (!err && !ps_device_is_host(buffer->device))
		err = ps_device_check_shared(job->queue.link->device, buffer->device, "the buffer");
	if (!err && (item->saved ? !(file->flags & PINSTAGE_FILE_WRITE) : !file->readable))
		return ps_fail(EBADF, "%s is not open for %s PINSTAGE_FILE_WRITE", file->name,
			       item->saved ? "writing; open it with" : "reading; open it without");
	return err;
}

/* A pixel of an image is whole only if what is delivered of it is. */
static uint32_t unit_of(const struct ps_item *item)
{
	const struct ps_memory *memory = &item->buffer->memory;
	uint32_t element = ps_codec_unit(item->codec), unit = element;

	while (memory->image && ps_codec_delivered(item->codec, unit) % memory->shape.element_bytes)
		unit += element;
	return unit;
}

/*
 * Readying a kernel takes locks, so an item that is like the one before takes that one's decoder.
 * A conversion, unlike a cast, never makes its submission wait for the caller's running kernels:
 * the lanes widen until something else has loaded the library's kernel.
 */
static enum ps_decoder decoder_of(struct ps_job *job, const struct ps_item *item, bool is_cast)
{
	const struct ps_item *last = job->item_count ? &job->items[job->item_count - 1] : NULL;

	if (last && last->codec == item->codec && last->buffer == item->buffer)
		return last->decoder;
	if (item->codec && !is_cast && !item->on_host &&
	    ps_device_load_would_wait(job->queue.link->device, item->codec->kernel))
		return PS_DECODE_IN_SLOT;
	return ps_choose_decoder(&job->queue, item, &job->fallbacks);
}

/* Adds what the planner needs to know of an item, whatever its route. */
static void characterise_item(struct ps_job *job, struct ps_item *item, bool is_cast)
{
	item->unit = unit_of(item);
	item->on_host = ps_device_is_host(item->buffer->device);
	item->decoder = decoder_of(job, item, is_cast);
	ps_item_take_blocks(job, item);
	ps_item_choose_requests(job, item);
}

static int hold_objects(struct ps_job *job, const struct ps_item *item)
{
	struct ps_job_objects *held = &job->held;

	if (!held->file_count || held->files[held->file_count - 1] != item->file) {
		int err = item->saved ? ps_output_begin_save(item->file)
				      : ps_file_watch_version(item->file, job->begun_at);

		if (err)
			return err;
		ps_object_hold(&item->file->object);
		held->files[held->file_count++] = item->file;
	}
	if (!held->buffer_count || held->buffers[held->buffer_count - 1] != item->buffer) {
		ps_object_hold(&item->buffer->object);
		held->buffers[held->buffer_count++] = item->buffer;
	}
	return 0;
}

static int reserve_sequential(struct ps_job *job, const struct ps_item *item)
{
	const struct ps_box *box = &item->box;
	uint64_t end = ps_box_end(box, &box->file);

	job->sequential = true;
	if (!ps_box_ascends(box, &box->file) ||
	    (item->saved && end - box->file.offset != ps_box_bytes(box)))
		return ps_fail(ESPIPE, "%s cannot seek; give it rows that follow each other",
			       item->file->name);
	return ps_file_reserve_range(item->file, job, box->file.offset, end, item->saved);
}

static int add_item(struct ps_job *job, struct ps_item *item, bool is_cast)
{
	uint64_t bytes;
	int err;

	if (ps_box_bytes(&item->box))
		characterise_item(job, item, is_cast);
	bytes = ps_box_bytes(&item->box);
	if (!ps_add(job->bytes, bytes, &job->bytes) || job->bytes > INT64_MAX)
		return ps_fail(EOVERFLOW, "the transfer's size overflows; split it");
	job->grouped |= item->group != 0;
	job->groups[item->group].used = true;
	job->groups[item->group].left += bytes;
	if (!bytes)
		return 0;
	err = hold_objects(job, item);
	if (err)
		return err;
	item->in_order = item->saved && item->file->output->in_order;
	job->in_order |= item->in_order;
	job->decodes_on_device |= item->decoder == PS_DECODE_ON_DEVICE;
	job->items[job->item_count++] = *item;
	return ps_file_sequential(item->file) ? reserve_sequential(job, item) : 0;
}

static int check_in_file(const struct ps_job *job, const struct ps_item *item, uint64_t count)
{
	const struct ps_box *box = &item->box;
	bool sequential = ps_file_sequential(item->file);

	if ((job->options.flags & PINSTAGE_TRANSFER_UNTIL_END) &&
	    (count != 1 || item->saved || !sequential || !ps_box_straight(box) || item->codec ||
	     item->buffer->memory.image))
		return ps_fail(
			EINVAL,
			"PINSTAGE_TRANSFER_UNTIL_END is for a load of one straight range of a "
			"sequential file into a buffer, without conversion");
	if (item->saved || sequential)
		return 0;
	return ps_file_check_range(item->file, box->file.offset, ps_box_end(box, &box->file));
}

static int import_extent(struct ps_job *job, const struct pinstage_extent *extent, uint64_t index,
			 uint64_t count)
{
	struct ps_item item = { .file = extent->file,
				.buffer = extent->buffer,
				.saved = job->direction == PS_FROM_DEVICE,
				.group = extent->group };
	int err;

	if (extent->group > count)
		err = ps_fail(EINVAL, "group %u is above the number of extents, %" PRIu64,
			      extent->group, count);
	else
		err = ps_codec_of_extent(&job->held.codecs, extent, &item.codec);
	if (!err)
		err = check_objects(job, &item);
	if (!err)
		err = ps_item_take_box(&item, extent);
	if (err)
		return name_extent(err, index);
	err = check_in_file(job, &item, count);
	return err ? err : name_extent(add_item(job, &item, extent->cast), index);
}

int ps_job_import(struct ps_job *job, const struct pinstage_extent *extents, uint64_t count)
{
	int err = 0;

	if (count && !extents)
		return ps_fail(EINVAL, "the extents must not be NULL");
	if (count > UINT32_MAX)
		return ps_fail(EOVERFLOW, "%" PRIu64 " extents are too many for one transfer",
			       count);
	job->group_count = count + 1;
	job->items = ps_items_alloc(count);
	job->groups = calloc(count + 1, sizeof(*job->groups));
	job->held.files = calloc(count + 1, sizeof(struct pinstage_file *));
	job->held.buffers = calloc(count + 1, sizeof(struct pinstage_buffer *));
	if (!job->items || !job->groups || !job->held.files || !job->held.buffers)
		return ps_fail_memory();
	for (uint64_t i = 0; !err && i < count; i++) {
		struct pinstage_extent extent;

		err = ps_sized_import_nth(&extent, extents, i, PS_SIZED(extent), "extent");
		if (!err)
			err = import_extent(job, &extent, i, count);
	}
	return err;
}
