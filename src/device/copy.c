/* SPDX-License-Identifier: MIT */
/* A caller's copies between buffers and the host. */
#include "base/arith.h"
#include "device/access.h"
#include "device/buffer.h"
#include "device/copy_split.h"
#include "device/copy_workaround.h"
#include "device/pixel_format.h"

/* In the boxes of this file, the side that is called the file's is the host's or the source's. */

static int check_pixels(const struct ps_memory *memory, const struct ps_box *box)
{
	uint64_t pixel = memory->shape.element_bytes;

	if (!memory->image || !(box->length % pixel || box->memory.offset % pixel ||
				(box->rows > 1 && box->memory.row_stride % pixel) ||
				(box->planes > 1 && box->memory.plane_stride % pixel)))
		return 0;
	return ps_fail(EINVAL,
		       "an image moves in whole pixels of %" PRIu64
		       " bytes; make the offset, the length and the strides multiples of that",
		       pixel);
}

int ps_buffer_check_box(const struct pinstage_buffer *buffer, const struct ps_box *box,
			enum ps_direction direction)
{
	uint64_t end = ps_box_end(box, &box->memory);
	int err = ps_access_check_host(buffer->memory.flags, direction);

	if (!err && end > buffer->memory.bytes)
		err = ps_fail(ERANGE,
			      "the range from %" PRIu64 " to %" PRIu64
			      " leaves a buffer of %" PRIu64
			      " bytes; use a larger buffer or a shorter range",
			      box->memory.offset, end, buffer->memory.bytes);
	return ps_buffer_label(buffer, err ? err : check_pixels(&buffer->memory, box));
}

static int run(struct pinstage_device *device, struct ps_copy copy,
	       const struct pinstage_stream *stream)
{
	int err = stream ? ps_stream_check(stream, device) : 0;

	if (err)
		return err;
	return stream ? ps_copy_queue(device, &copy, stream->native, NULL)
		      : ps_copy_now(device, &copy);
}

static int copy_host(struct pinstage_buffer *buffer, enum ps_direction direction,
		     struct ps_box *box, const void *data, const struct pinstage_stream *stream)
{
	struct ps_end inside, host;
	int err;

	if (!ps_box_normalise(box))
		return ps_buffer_label(buffer, ps_fail(ERANGE,
						       "%" PRIu64 " bytes at offset %" PRIu64
						       " leave a buffer of %" PRIu64
						       " bytes; lower the offset or the length",
						       box->length, box->memory.offset,
						       buffer->memory.bytes));
	err = ps_buffer_check_box(buffer, box, direction);
	if (err)
		return err;
	if (!data && box->length)
		return ps_fail(EINVAL, "the data must not be NULL");
	inside = (struct ps_end){ &buffer->memory, box->memory };
	host = (struct ps_end){ NULL, box->file };
	host.at.offset += (uintptr_t)data;
	err = run(buffer->device,
		  direction == PS_TO_DEVICE ? ps_copy_of(box, inside, host)
					    : ps_copy_of(box, host, inside),
		  stream);
	return ps_buffer_label(buffer, err);
}

int pinstage_buffer_write(struct pinstage_buffer *buffer, uint64_t offset, const void *data,
			  uint64_t length, struct pinstage_stream *stream)
{
	struct ps_box box = { .length = length, .memory.offset = offset };
	int err = ps_check(buffer);

	return err ? err : copy_host(buffer, PS_TO_DEVICE, &box, data, stream);
}

int pinstage_buffer_read(struct pinstage_buffer *buffer, uint64_t offset, void *data,
			 uint64_t length, struct pinstage_stream *stream)
{
	struct ps_box box = { .length = length, .memory.offset = offset };
	int err = ps_check(buffer);

	return err ? err : copy_host(buffer, PS_FROM_DEVICE, &box, data, stream);
}

int ps_buffer_crop(const struct pinstage_buffer *buffer, enum ps_direction direction,
		   const struct pinstage_box *theirs, const char *name,
		   const struct ps_array *array, struct ps_box *box)
{
	struct ps_side inside = ps_buffer_side(buffer, &box->memory);
	struct ps_side outside = { name, array ? &array->shape : NULL, !array || array->linear,
				   &box->file };

	return ps_buffer_label(buffer, direction == PS_TO_DEVICE
					       ? ps_crop(box, theirs, outside, inside)
					       : ps_crop(box, theirs, inside, outside));
}

static int copy_host_box(struct pinstage_buffer *buffer, enum ps_direction direction,
			 const struct pinstage_box *theirs, const void *data,
			 const struct pinstage_shape *data_shape,
			 const struct pinstage_stream *stream)
{
	struct ps_array array;
	struct ps_box box;
	int err = ps_check(buffer);

	if (!err && data_shape)
		err = ps_shape_import_packed(&array.shape, data_shape, &array.linear);
	if (!err)
		err = ps_buffer_crop(buffer, direction, theirs, "the data",
				     data_shape ? &array : NULL, &box);
	return err ? err : copy_host(buffer, direction, &box, data, stream);
}

int pinstage_buffer_write_box(struct pinstage_buffer *buffer, const struct pinstage_box *box,
			      const void *data, const struct pinstage_shape *data_shape,
			      struct pinstage_stream *stream)
{
	return copy_host_box(buffer, PS_TO_DEVICE, box, data, data_shape, stream);
}

int pinstage_buffer_read_box(struct pinstage_buffer *buffer, const struct pinstage_box *box,
			     void *data, const struct pinstage_shape *data_shape,
			     struct pinstage_stream *stream)
{
	return copy_host_box(buffer, PS_FROM_DEVICE, box, data, data_shape, stream);
}

static int check_pair(const struct pinstage_buffer *target, const struct pinstage_buffer *source)
{
	const struct ps_memory *to = &target->memory, *from = &source->memory;

	if (ps_device_is_host(target->device) && ps_device_is_host(source->device))
		return 0;
	if (ps_device_is_host(source->device))
		return ps_buffer_label(target, ps_access_check_host(to->flags, PS_TO_DEVICE));
	if (ps_device_is_host(target->device))
		return ps_buffer_label(source, ps_access_check_host(from->flags, PS_FROM_DEVICE));
	if (to->image && from->image && !ps_format_equal(to->format, from->format))
		return ps_fail(EINVAL, "the images differ in format; copy through a buffer");
	return ps_device_check_shared(target->device, source->device, "the source");
}

static int check_apart(const struct pinstage_buffer *target, const struct pinstage_buffer *source,
		       struct ps_box box)
{
	box.memory.offset += target->memory.position;
	box.file.offset += source->memory.position;
	if (target->device->backend == source->device->backend &&
	    target->memory.whole == source->memory.whole && ps_box_overlaps(&box))
		return ps_fail(EINVAL, "the box overlaps itself; copy through another buffer");
	return 0;
}

static struct ps_end end_of(const struct pinstage_buffer *buffer, struct ps_layout at)
{
	if (!ps_device_is_host(buffer->device))
		return (struct ps_end){ &buffer->memory, at };
	at.offset += ps_buffer_address(buffer);
	return (struct ps_end){ NULL, at };
}

static int copy_box(struct pinstage_buffer *target, struct pinstage_buffer *source,
		    struct ps_box box, const struct pinstage_stream *stream)
{
	struct pinstage_device *device =
		(ps_device_is_host(target->device) ? source : target)->device;
	struct ps_copy unfolded =
		ps_copy_of(&box, end_of(target, box.memory), end_of(source, box.file));
	int err;

	ps_box_normalise(&box);
	err = check_apart(target, source, box);
	if (err)
		return err;
	if (ps_copy_needs_workaround(device, &unfolded))
		return ps_copy_workaround(device, unfolded, stream);
	return run(device, ps_copy_of(&box, end_of(target, box.memory), end_of(source, box.file)),
		   stream);
}

int pinstage_buffer_copy(struct pinstage_buffer *target, struct pinstage_buffer *source,
			 const struct pinstage_box *box, struct pinstage_stream *stream)
{
	struct ps_side from, to;
	struct ps_box bytes;
	int err = ps_check(target);

	if (!err)
		err = ps_check(source);
	if (!err)
		err = check_pair(target, source);
	if (err)
		return err;
	from = ps_buffer_side(source, &bytes.file);
	to = ps_buffer_side(target, &bytes.memory);
	from.name = "the source";
	to.name = "the target";
	err = ps_crop(&bytes, box, from, to);
	return ps_buffer_label(target, err ? err : copy_box(target, source, bytes, stream));
}
