/* SPDX-License-Identifier: MIT */
#include "device/opencl/copy.h"

#include "base/arith.h"
#include "device/opencl/commands.h"
#include "device/opencl/image.h"
#include "device/opencl/memory.h"

/* One end of a copy, in the terms of the calls. */
struct end {
	cl_mem memory;
	void *host;
	size_t origin[3]; /* pixels in an image; else bytes and rows */
	size_t row_pitch, slice_pitch;
};

struct command {
	cl_command_queue queue;
	cl_event *event;
	const char *call; /* that was made for it */
	struct end to, from;
	size_t region[3];
	cl_bool blocking;
};

#define ENQUEUE(command, function, ...)           \
	((command)->call = "clEnqueue" #function, \
	 ps_cl.Enqueue##function((command)->queue, __VA_ARGS__, 0, NULL, (command)->event))

static bool is_packed(const struct ps_copy *copy, const struct ps_layout *at)
{
	return at->row_stride == copy->length && at->plane_stride == copy->length * copy->rows;
}

static bool wraps_around(const struct ps_copy *copy, const struct ps_end *end)
{
	return (end->memory->position + end->at.offset) % end->at.row_stride + copy->length >
	       end->at.row_stride;
}

/* NVIDIA's driver wants the padding behind a rectangle's last row to be inside the buffer too. */
static bool has_padding(const struct ps_copy *copy, const struct ps_end *end)
{
	return !end->memory || ps_range_within(end->at.offset, copy->planes * end->at.plane_stride,
					       end->memory->bytes);
}

/*
 * A buffer's side of a copy with an image has no pitches. Within one buffer a driver looks for
 * overlap by coordinates, and gets that right only for plain rectangles of one pitch.
 */
bool ps_opencl_takes(const struct pinstage_device *device, const struct ps_copy *copy)
{
	const struct ps_end *to = &copy->to, *from = &copy->from;

	(void)device;
	if (ps_end_is_image(to) || ps_end_is_image(from)) {
		const struct ps_end *other = ps_end_is_image(to) ? from : to;

		return !other->memory || other->memory->image || is_packed(copy, &other->at);
	}
	if (!has_padding(copy, to) || !has_padding(copy, from))
		return false;
	return !to->memory || !from->memory || to->memory->whole != from->memory->whole ||
	       (copy->planes == 1 && to->at.row_stride == from->at.row_stride &&
		!wraps_around(copy, to) && !wraps_around(copy, from));
}

static struct end end_of(const struct ps_end *ours)
{
	struct end end = { .row_pitch = ours->at.row_stride, .slice_pitch = ours->at.plane_stride };
	struct ps_corner corner = { 0 };

	if (!ours->memory)
		end.host = (void *)ps_end_address(ours);
	else if (ours->memory->image)
		corner = ps_end_corner(ours);
	else
		corner.x = ours->memory->origin + ours->at.offset;
	end.memory = ours->memory ? ps_opencl_handle(ours->memory) : NULL;
	end.origin[0] = corner.x;
	end.origin[1] = corner.y;
	end.origin[2] = corner.z;
	return end;
}

static cl_int enqueue_straight(struct command *c)
{
	if (c->from.host)
		return ENQUEUE(c, WriteBuffer, c->to.memory, c->blocking, c->to.origin[0],
			       c->region[0], c->from.host);
	if (c->to.host)
		return ENQUEUE(c, ReadBuffer, c->from.memory, c->blocking, c->from.origin[0],
			       c->region[0], c->to.host);
	return ENQUEUE(c, CopyBuffer, c->from.memory, c->to.memory, c->from.origin[0],
		       c->to.origin[0], c->region[0]);
}

static void count_rows(struct end *end)
{
	end->origin[1] = end->origin[0] / end->row_pitch;
	end->origin[0] %= end->row_pitch;
}

static cl_int enqueue_rectangle(struct command *c)
{
	struct end *to = &c->to, *from = &c->from;

	if (from->host)
		return ENQUEUE(c, WriteBufferRect, to->memory, c->blocking, to->origin,
			       from->origin, c->region, to->row_pitch, to->slice_pitch,
			       from->row_pitch, from->slice_pitch, from->host);
	if (to->host)
		return ENQUEUE(c, ReadBufferRect, from->memory, c->blocking, from->origin,
			       to->origin, c->region, from->row_pitch, from->slice_pitch,
			       to->row_pitch, to->slice_pitch, to->host);
	count_rows(to);
	count_rows(from);
	return ENQUEUE(c, CopyBufferRect, from->memory, to->memory, from->origin, to->origin,
		       c->region, from->row_pitch, from->slice_pitch, to->row_pitch,
		       to->slice_pitch);
}

static cl_int enqueue_pixels(struct command *c, const struct ps_copy *copy,
			     enum pinstage_image_type type)
{
	const struct end *to = &c->to, *from = &c->from;

	if (from->host)
		return ENQUEUE(c, WriteImage, to->memory, c->blocking, to->origin, c->region,
			       from->row_pitch,
			       ps_opencl_slice_pitch(type, from->row_pitch, from->slice_pitch),
			       from->host);
	if (to->host)
		return ENQUEUE(c, ReadImage, from->memory, c->blocking, from->origin, c->region,
			       to->row_pitch,
			       ps_opencl_slice_pitch(type, to->row_pitch, to->slice_pitch),
			       to->host);
	if (!ps_end_is_image(&copy->from))
		return ENQUEUE(c, CopyBufferToImage, from->memory, to->memory, from->origin[0],
			       to->origin, c->region);
	if (!ps_end_is_image(&copy->to))
		return ENQUEUE(c, CopyImageToBuffer, from->memory, to->memory, from->origin,
			       c->region, to->origin[0]);
	return ENQUEUE(c, CopyImage, from->memory, to->memory, from->origin, to->origin, c->region);
}

static cl_int enqueue_as_it_is(struct command *c, const struct ps_copy *copy)
{
	const struct ps_end *pixels = ps_end_is_image(&copy->to) ? &copy->to : &copy->from;

	c->to = end_of(&copy->to);
	c->from = end_of(&copy->from);
	c->region[0] = copy->length;
	c->region[1] = copy->rows;
	c->region[2] = copy->planes;
	if (!ps_end_is_image(pixels))
		return ps_copy_straight(copy) ? enqueue_straight(c) : enqueue_rectangle(c);
	c->region[0] /= pixels->memory->shape.element_bytes;
	return enqueue_pixels(c, copy, pixels->memory->image);
}

static struct ps_memory outermost(const struct ps_memory *memory)
{
	if (memory->image && memory->image != PINSTAGE_IMAGE_1D_BUFFER)
		return *memory;
	return (struct ps_memory){ .native = memory->whole, .origin = memory->position };
}

/*
 * Within the device, PoCL 3.1 crashes on a sub-buffer or a 1D buffer image in anything but a
 * straight copy of buffers; and to use a buffer and its sub-buffer at once is undefined. The buffer
 * that they are part of holds the same bytes.
 */
static cl_int enqueue(struct command *command, const struct ps_copy *copy)
{
	struct ps_copy outer = *copy;
	struct ps_memory to, from;

	if (copy->to.memory && copy->from.memory &&
	    (!ps_copy_linear(copy) || copy->to.memory->whole == copy->from.memory->whole)) {
		to = outermost(copy->to.memory);
		from = outermost(copy->from.memory);
		outer.to.memory = &to;
		outer.from.memory = &from;
	}
	return enqueue_as_it_is(command, &outer);
}

static int queue_copy(struct pinstage_device *device, const void *copy, cl_command_queue queue,
		      cl_event *event)
{
	struct command command = { .queue = queue, .event = event };
	cl_int status = enqueue(&command, copy);

	return ps_opencl_check(status, device->info.name, command.call);
}

int ps_opencl_copy_queue(struct pinstage_device *device, const struct ps_copy *copy,
			 cl_command_queue queue, cl_event *event)
{
	return event ? queue_copy(device, copy, queue, event)
		     : ps_opencl_enqueue_watched(device, queue_copy, copy, queue);
}

/* A blocking write may return as soon as its source has been read, so the event is awaited too. */
cl_int ps_opencl_try_copy(struct pinstage_device *device, const struct ps_copy *copy,
			  const char **call)
{
	cl_event event;
	struct command command = { .queue = ps_opencl_queue(device),
				   .event = &event,
				   .blocking = CL_TRUE };
	cl_int status = enqueue(&command, copy);

	*call = status == CL_SUCCESS ? PS_OPENCL_COMMAND : command.call;
	if (status != CL_SUCCESS)
		return status;
	status = ps_opencl_wait(event);
	ps_cl.ReleaseEvent(event);
	return status;
}

int ps_opencl_copy_now(struct pinstage_device *device, const struct ps_copy *copy)
{
	const char *call;
	cl_int status = ps_opencl_try_copy(device, copy, &call);

	return ps_opencl_check(status, device->info.name, call);
}
