/* SPDX-License-Identifier: MIT */
#include "engine/prepare/extent_box.h"

static enum ps_direction direction_of(const struct ps_item *item)
{
	return item->saved ? PS_FROM_DEVICE : PS_TO_DEVICE;
}

static int fail_overflow(const struct ps_item *item)
{
	return ps_fail(EOVERFLOW,
		       "its size, or its end in %s or the buffer, overflows; check its numbers",
		       item->file->name);
}

/* Turns bytes in units of one size into as many units of another. */
static int rescale_bytes(const struct ps_item *item, uint64_t *bytes, uint32_t from, uint32_t to)
{
	if (*bytes % from)
		return ps_fail(EINVAL,
			       "its offsets and strides must be multiples of %u bytes, and %" PRIu64
			       " is not",
			       from, *bytes);
	return ps_multiply(*bytes / from, to, bytes) ? 0 : fail_overflow(item);
}

static int rescale_layout(const struct ps_item *item, struct ps_layout *side, uint32_t from,
			  uint32_t to)
{
	int err = rescale_bytes(item, &side->offset, from, to);

	if (!err)
		err = rescale_bytes(item, &side->row_stride, from, to);
	return err ? err : rescale_bytes(item, &side->plane_stride, from, to);
}

/* Gives the file's array the shape that it would have if it were stored decoded. */
static int decode_shape(const struct ps_item *item, struct pinstage_shape *shape)
{
	uint32_t stored = item->codec->stored_unit, delivered = item->codec->delivered_unit;
	uint64_t end = ps_shape_end(shape);
	int err = rescale_bytes(item, &shape->element_bytes, stored, delivered);

	if (!err)
		err = rescale_bytes(item, &shape->row_pitch, stored, delivered);
	if (!err)
		err = rescale_bytes(item, &shape->plane_pitch, stored, delivered);
	return err ? err : rescale_bytes(item, &end, stored, delivered);
}

/* An array that passes the end of its file has the wrong shape, so any box of it could be wrong. */
static int import_array(const struct ps_item *item, const struct pinstage_extent *extent,
			struct ps_array *array)
{
	uint64_t end;
	int err = ps_shape_import_packed(&array->shape, extent->file_shape, &array->linear);

	if (err)
		return err;
	if (!ps_add(extent->file_offset, ps_shape_end(&array->shape), &end))
		return ps_fail(EOVERFLOW, "the array's end in %s overflows; check its numbers",
			       item->file->name);
	if (!item->saved && !ps_file_sequential(item->file))
		err = ps_file_check_range(item->file, extent->file_offset, end);
	return err || ps_codec_keeps_layout(item->codec) ? err : decode_shape(item, &array->shape);
}

/* The box is cropped in delivered bytes, and its file's side is then scaled back. */
static int take_elements(struct ps_item *item, const struct pinstage_extent *extent)
{
	const struct ps_codec *codec = item->codec;
	struct ps_box *box = &item->box;
	struct ps_array array;
	int err;

	if (extent->buffer_offset || extent->length || extent->rows || extent->planes ||
	    extent->file_row_stride || extent->file_plane_stride || extent->buffer_row_stride ||
	    extent->buffer_plane_stride)
		return ps_fail(EINVAL, "it has both a box of elements and one of bytes; leave the "
				       "fields from buffer_offset to buffer_plane_stride 0");
	err = extent->file_shape ? import_array(item, extent, &array) : 0;
	if (!err)
		err = ps_buffer_crop(item->buffer, direction_of(item), extent->box,
				     "the file's array", extent->file_shape ? &array : NULL, box);
	if (!err && !ps_codec_keeps_layout(codec))
		err = rescale_bytes(item, &box->length, codec->delivered_unit, codec->stored_unit);
	if (!err && !ps_codec_keeps_layout(codec))
		err = rescale_layout(item, &box->file, codec->delivered_unit, codec->stored_unit);
	if (!err && !ps_add(box->file.offset, extent->file_offset, &box->file.offset))
		return ps_fail(EOVERFLOW, "its place in %s overflows; check its numbers",
			       item->file->name);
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

static int take_bytes(struct ps_item *item, const struct pinstage_extent *extent)
{
	item->box = (struct ps_box){
		.length = extent->length,
		.rows = extent->rows,
		.planes = extent->planes,
		.file = { extent->file_offset, extent->file_row_stride, extent->file_plane_stride },
		.memory = { extent->buffer_offset, extent->buffer_row_stride,
			    extent->buffer_plane_stride },
	};
	return check_strides_given(extent);
}

/* The buffer sees the box in delivered bytes. */
static int check_in_buffer(const struct ps_item *item)
{
	const struct ps_codec *codec = item->codec;
	struct ps_box box = item->box;

	if (!ps_codec_keeps_layout(codec)) {
		int err =
			rescale_bytes(item, &box.length, codec->stored_unit, codec->delivered_unit);

		if (!err)
			err = rescale_layout(item, &box.memory, codec->stored_unit,
					     codec->delivered_unit);
		if (err)
			return err;
		box.file = box.memory;
		if (!ps_box_normalise(&box))
			return fail_overflow(item);
	}
	return ps_buffer_check_box(item->buffer, &box, direction_of(item));
}

static int check_box(struct ps_item *item)
{
	unsigned int unit = ps_codec_unit(item->codec);
	struct ps_box *box = &item->box;

	if (box->length % unit)
		return ps_fail(EINVAL,
			       "a length of %" PRIu64 " is not a whole number of %u-byte elements",
			       box->length, unit);
	if (!ps_box_normalise(box))
		return fail_overflow(item);
	if (!ps_box_ascends(box, item->saved ? &box->file : &box->memory))
		return ps_fail(EINVAL, "its rows or planes overlap in the %s; widen the strides",
			       item->saved ? "file" : "buffer");
	return check_in_buffer(item);
}

int ps_item_take_box(struct ps_item *item, const struct pinstage_extent *extent)
{
	const struct ps_codec *codec = item->codec;
	int err;

	if (item->saved && !ps_codec_keeps_layout(codec))
		return ps_fail(EINVAL, "only a load can change the type of elements");
	err = extent->file_shape || extent->box ? take_elements(item, extent)
						: take_bytes(item, extent);
	if (!err && !ps_codec_keeps_layout(codec))
		err = rescale_layout(item, &item->box.memory, codec->delivered_unit,
				     codec->stored_unit);
	return err ? err : check_box(item);
}
