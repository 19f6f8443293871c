/* SPDX-License-Identifier: MIT */
/* From a caller's extents to a transfer's items. */
#include "base/sized.h"
#include "codec/convert.h"
#include "engine/prepare/coalesce.h"
#include "engine/run/queue.h"
#include "engine/run/write_order.h"
#include "os/limits.h"
#include "source/local/write/output.h"

#include <stdlib.h>

/*
 * Reading through a gap no wider than this, or a quarter of a row, is cheaper than another read.
 * This one holds no whole page, so it asks no more of a disk.
 */
#define SMALL_GAP (4 * PS_KIB - 1)

/* The same where short rows are copied out of a mapping, and cost no system call. */
#define SMALL_GAP_IN_A_MAPPING 256

/* A request for each row costs more than copying shorter ones out of a slot. */
#define WORTH_A_REQUEST (32 * PS_KIB)

/* What is wrong with an extent, after its number. */
#define REFUSE(errnum, index, format, ...) \
	ps_fail(errnum, "extent %" PRIu64 ": " format, index, ##__VA_ARGS__)

static int pass_on(int err, uint64_t index)
{
	return err ? REFUSE(-err, index, "%s", pinstage_last_error()) : 0;
}

static int check_objects(const struct pinstage_transfer *transfer, uint64_t index,
			 struct pinstage_file *file, struct pinstage_buffer *buffer)
{
	bool saving = transfer->direction == PS_FROM_DEVICE;
	int err;

	if (!file || !buffer)
		return REFUSE(EINVAL, index, "the file and the buffer must not be NULL");
	err = ps_check(file);
	if (!err)
		err = ps_check(buffer);
	if (!err && !ps_device_is_host(buffer->device))
		err = ps_device_check_shared(transfer->queue->device, buffer->device, "the buffer");
	if (err)
		return err;
	if (saving ? !(file->flags & PINSTAGE_FILE_WRITE) : !file->readable)
		return REFUSE(EBADF, index, "%s is not open for %s PINSTAGE_FILE_WRITE", file->name,
			      saving ? "writing; open it with" : "reading; open it without");
	return 0;
}

/* An array that passes the end of its file has the wrong shape, so any box of it could be wrong. */
static int check_array(const struct pinstage_transfer *transfer,
		       const struct pinstage_extent *extent, const struct pinstage_shape *array)
{
	uint64_t end;

	if (!ps_add(extent->file_offset, ps_shape_end(array), &end))
		return ps_fail(EOVERFLOW, "the array's end in %s overflows; check its numbers",
			       extent->file->name);
	if (transfer->direction == PS_FROM_DEVICE || ps_file_sequential(extent->file))
		return 0;
	return ps_file_check_range(extent->file, extent->file_offset, end);
}

/* Puts the extent's box of elements in place of its box of bytes. */
static int take_elements(const struct pinstage_transfer *transfer,
			 const struct pinstage_extent *extent, struct ps_box *box)
{
	struct ps_array array;
	int err = 0;

	if (extent->buffer_offset || extent->length || extent->rows || extent->planes ||
	    extent->file_row_stride || extent->file_plane_stride || extent->buffer_row_stride ||
	    extent->buffer_plane_stride)
		return ps_fail(EINVAL, "it has both a box of elements and one of bytes; leave the "
				       "fields from buffer_offset to buffer_plane_stride 0");
	if (extent->file_shape)
		err = ps_shape_import_packed(&array.shape, extent->file_shape, &array.linear);
	if (extent->file_shape && !err)
		err = check_array(transfer, extent, &array.shape);
	if (!err)
		err = ps_buffer_crop(extent->buffer, transfer->direction, extent->box,
				     "the file's array", extent->file_shape ? &array : NULL, box);
	if (!err && !ps_add(box->file.offset, extent->file_offset, &box->file.offset))
		return ps_fail(EOVERFLOW, "its place in %s overflows; check its numbers",
			       extent->file->name);
	return err;
}

/* Rows that are packed by default would run into the padding, and shear what the buffer holds. */
static int check_strides_given(const struct pinstage_extent *extent)
{
	const struct pinstage_shape *shape = &extent->buffer->memory.shape;

	if (((extent->rows > 1 && !extent->buffer_row_stride) ||
	     (extent->planes > 1 && !extent->buffer_plane_stride)) &&
	    ps_shape_padded(shape))
		return ps_fail(EINVAL,
			       "the buffer is padded, so its strides have no default; its pitches "
			       "are %" PRIu64 " and %" PRIu64,
			       shape->row_pitch, shape->plane_pitch);
	return 0;
}

/* Checks the wide box in the buffer, and scales that side of the item's down. */
static int take_widening(const struct pinstage_transfer *transfer,
			 const struct pinstage_extent *extent, struct ps_item *item)
{
	unsigned int growth = ps_conversion_growth(item->conversion);
	unsigned int element = growth * ps_conversion_unit(item->conversion);
	struct ps_layout *side = &item->box.memory;
	struct ps_box wide = item->box;

	if (transfer->direction == PS_FROM_DEVICE || item->buffer->memory.image ||
	    extent->file_shape || extent->box)
		return ps_fail(EINVAL, "only a load of a box of bytes into a buffer can widen");
	if ((side->offset | side->row_stride | side->plane_stride) % element)
		return ps_fail(EINVAL,
			       "its offset and strides in the buffer must be multiples of %u bytes",
			       element);
	wide.file = wide.memory;
	if (!ps_multiply(wide.length, growth, &wide.length) || !ps_box_normalise(&wide))
		return ps_fail(EOVERFLOW,
			       "its size or its end in the buffer overflows; check its numbers");
	*side = (struct ps_layout){ side->offset / growth, side->row_stride / growth,
				    side->plane_stride / growth };
	return ps_buffer_check_box(item->buffer, &wide, PS_TO_DEVICE);
}

static int check_box(const struct pinstage_transfer *transfer, uint64_t index, struct ps_item *item)
{
	bool saving = transfer->direction == PS_FROM_DEVICE;
	unsigned int unit = ps_conversion_unit(item->conversion);
	struct ps_box *box = &item->box;
	int err;

	if (box->length % unit)
		return REFUSE(EINVAL, index,
			      "a length of %" PRIu64 " is not a whole number of %u-byte elements",
			      box->length, unit);
	if (!ps_box_normalise(box))
		return REFUSE(
			EOVERFLOW, index,
			"its size, or its end in %s or the buffer, overflows; check its numbers",
			item->file->name);
	if (!ps_box_ascends(box, saving ? &box->file : &box->memory))
		return REFUSE(EINVAL, index,
			      "its rows or planes overlap in the %s; widen the strides",
			      saving ? "file" : "buffer");
	err = pass_on(ps_buffer_check_box(item->buffer, box, transfer->direction), index);
	if (err || saving || ps_file_sequential(item->file))
		return err;
	return ps_file_check_range(item->file, box->file.offset, ps_box_end(box, &box->file));
}

static int take_sequential(struct pinstage_transfer *transfer, uint64_t index,
			   const struct ps_item *item)
{
	struct pinstage_file *file = item->file;
	const struct ps_box *box = &item->box;
	uint64_t end = ps_box_end(box, &box->file);
	const void *user = NULL;

	transfer->sequential = true;
	transfer->serial = true;
	if (atomic_compare_exchange_strong(&file->user, &user, transfer))
		file->planned = file->position;
	else if (user != transfer)
		return REFUSE(EBUSY, index, "%s is in use by another transfer; wait for that one",
			      file->name);
	if (box->file.offset < file->planned || !ps_box_ascends(box, &box->file) ||
	    (transfer->direction == PS_FROM_DEVICE && end - file->planned != ps_box_bytes(box)))
		return REFUSE(ESPIPE, index,
			      "%s cannot seek, and will have reached offset %" PRIu64
			      "; go on from there, in order",
			      file->name, file->planned);
	file->planned = end;
	return 0;
}

static struct ps_item item_of(const struct pinstage_extent *extent)
{
	return (struct ps_item){
		.box = { .length = extent->length,
			 .rows = extent->rows,
			 .planes = extent->planes,
			 .file = { extent->file_offset, extent->file_row_stride,
				   extent->file_plane_stride },
			 .memory = { extent->buffer_offset, extent->buffer_row_stride,
				     extent->buffer_plane_stride } },
		.file = extent->file,
		.buffer = extent->buffer,
		.group = extent->group,
		.conversion = extent->conversion,
	};
}

static bool is_sparse(const struct ps_box *box)
{
	uint64_t all = ps_box_end(box, &box->file) - box->file.offset;
	uint64_t row = ps_min(box->file.row_stride, box->length + ps_page_size());

	return box->planes * ((box->rows - 1) * row + box->length) < all - all / 8;
}

/* What the planner needs to know of an item, whatever its route. */
static void characterise(struct ps_item *item, const struct pinstage_transfer *transfer)
{
	enum ps_direction direction = transfer->direction;
	const struct ps_memory *memory = &item->buffer->memory;
	uint32_t element = ps_conversion_unit(item->conversion);

	item->saved = direction == PS_FROM_DEVICE;
	item->unit = element;
	while (memory->image && item->unit % memory->shape.element_bytes)
		item->unit += element;
	if (direction == PS_TO_DEVICE && !ps_file_sequential(item->file) &&
	    !ps_box_straight(&item->box)) {
		bool has_mapping = item->file->flags & PINSTAGE_FILE_IMMUTABLE;

		item->gap = ps_max(has_mapping ? SMALL_GAP_IN_A_MAPPING : SMALL_GAP,
				   item->box.length / 4);
		item->sparse = is_sparse(&item->box);
	}
	item->on_host = ps_device_is_host(item->buffer->device);
	if (item->on_host && !item->conversion && !transfer->options.pool &&
	    (!ps_item_rows_join(item) || item->box.length >= WORTH_A_REQUEST))
		item->address = (char *)ps_buffer_address(item->buffer);
}

static int hold_objects(struct pinstage_transfer *transfer, const struct ps_item *item)
{
	if (!transfer->file_count || transfer->files[transfer->file_count - 1] != item->file) {
		int err = item->saved ? ps_output_begin_save(item->file)
				      : ps_file_watch(item->file, transfer->submitted_at);

		if (err)
			return err;
		ps_object_hold(&item->file->object);
		transfer->files[transfer->file_count++] = item->file;
	}
	if (!transfer->buffer_count ||
	    transfer->buffers[transfer->buffer_count - 1] != item->buffer) {
		ps_object_hold(&item->buffer->object);
		transfer->buffers[transfer->buffer_count++] = item->buffer;
	}
	return 0;
}

static int add_item(struct pinstage_transfer *transfer, uint64_t index, struct ps_item item)
{
	uint64_t bytes = ps_box_bytes(&item.box);
	uint64_t *total = &transfer->info.total_bytes;
	int err;

	if (!ps_add(*total, bytes, total) || *total > INT64_MAX)
		return REFUSE(EOVERFLOW, index, "the transfer's size overflows; split it");
	transfer->grouped |= item.group != 0;
	transfer->groups[item.group].used = true;
	transfer->groups[item.group].left += bytes;
	if (!bytes)
		return 0;
	characterise(&item, transfer);
	err = pass_on(hold_objects(transfer, &item), index);
	if (err)
		return err;
	item.in_order = item.saved && item.file->output->in_order;
	transfer->in_order |= item.in_order;
	transfer->serial |= item.in_order;
	transfer->items[transfer->item_count++] = item;
	return ps_file_sequential(item.file) ? take_sequential(transfer, index, &item) : 0;
}

static int check_until_end(const struct ps_item *item, uint64_t count, enum ps_direction direction)
{
	if (count == 1 && direction == PS_TO_DEVICE && ps_file_sequential(item->file) &&
	    ps_box_straight(&item->box) && !item->conversion && !item->buffer->memory.image)
		return 0;
	return ps_fail(EINVAL,
		       "PINSTAGE_TRANSFER_UNTIL_END is for a load of one straight range of a "
		       "sequential file into a buffer, without conversion");
}

static int import_one(struct pinstage_transfer *transfer, const struct pinstage_extent *extents,
		      uint64_t index, uint64_t count)
{
	struct pinstage_extent extent;
	struct ps_item item;
	int err;

	err = ps_sized_import_nth(&extent, extents, index, PS_SIZED(extent), "extent");
	if (err)
		return err;
	if (extent.group > count)
		return REFUSE(EINVAL, index, "group %u is above the number of extents, %" PRIu64,
			      extent.group, count);
	if (!ps_conversion_unit(extent.conversion))
		return REFUSE(EINVAL, index, "unknown conversion %u", extent.conversion);
	item = item_of(&extent);
	err = check_objects(transfer, index, item.file, item.buffer);
	if (!err)
		err = pass_on(check_strides_given(&extent), index);
	if (!err && ps_conversion_growth(item.conversion) > 1)
		err = pass_on(take_widening(transfer, &extent, &item), index);
	if (!err && (extent.file_shape || extent.box))
		err = pass_on(take_elements(transfer, &extent, &item.box), index);
	if (!err)
		err = check_box(transfer, index, &item);
	if (!err && (transfer->options.flags & PINSTAGE_TRANSFER_UNTIL_END))
		err = check_until_end(&item, count, transfer->direction);
	return err ? err : add_item(transfer, index, item);
}

int ps_transfer_import(struct pinstage_transfer *transfer, const struct pinstage_extent *extents,
		       uint64_t count)
{
	int err = 0;

	if (count && !extents)
		return ps_fail(EINVAL, "the extents must not be NULL");
	if (count > UINT32_MAX)
		return ps_fail(EOVERFLOW, "%" PRIu64 " extents are too many for one transfer",
			       count);
	transfer->group_count = count + 1;
	transfer->items = ps_items_alloc(count);
	transfer->files = calloc(count + 1, sizeof(struct pinstage_file *));
	transfer->buffers = calloc(count + 1, sizeof(struct pinstage_buffer *));
	transfer->groups = calloc(count + 1, sizeof(*transfer->groups));
	if (!transfer->items || !transfer->files || !transfer->buffers || !transfer->groups)
		return ps_fail_memory();
	for (uint64_t i = 0; !err && i < count; i++)
		err = import_one(transfer, extents, i, count);
	return err;
}

void ps_transfer_yield_files(const struct pinstage_transfer *transfer)
{
	for (uint64_t i = 0; i < transfer->file_count; i++) {
		const void *user = transfer;

		if (transfer->serial)
			atomic_compare_exchange_strong(&transfer->files[i]->user, &user, NULL);
		if (transfer->direction == PS_FROM_DEVICE)
			ps_output_end_save(transfer->files[i], &transfer->error);
	}
	ps_write_order_leave(transfer);
}
