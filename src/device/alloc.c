/* SPDX-License-Identifier: MIT */
/* New device memory: its pitches, its first contents, and what happens when there is no room. */
#include "base/arith.h"
#include "device/access.h"
#include "device/buffer.h"
#include "device/copy_split.h"
#include "os/memory_budget.h"

#include <stdlib.h>

int pinstage_device_on_low_memory(struct pinstage_device *device,
				  int (*make_room)(void *context, uint64_t bytes), void *context)
{
	int err = ps_check(device);

	if (err)
		return err;
	pthread_mutex_lock(&device->lock);
	device->make_room = make_room;
	device->room_context = context;
	pthread_mutex_unlock(&device->lock);
	return 0;
}

bool ps_device_make_room(struct pinstage_device *device, uint64_t bytes)
{
	static _Thread_local bool making;
	int (*make_room)(void *context, uint64_t bytes);
	struct ps_error failure;
	void *context;
	bool made;

	pthread_mutex_lock(&device->lock);
	make_room = device->make_room;
	context = device->room_context;
	pthread_mutex_unlock(&device->lock);
	if (!make_room || making || bytes > device->info.max_buffer_bytes)
		return false;
	ps_error_save(&failure, -ENOMEM);
	making = true;
	made = make_room(context, bytes) != 0;
	making = false;
	ps_error_raise(&failure);
	return made;
}

/* Touching more host memory than there is would get the process killed. */
static bool takes_host_memory(const struct pinstage_device *device, const struct ps_memory *memory,
			      const struct ps_alloc_params *params)
{
	if ((memory->flags & PINSTAGE_MEMORY_USE_HOST) || params->store)
		return false;
	return (memory->flags & PINSTAGE_MEMORY_ALLOC_HOST) || device->memory_is_hosts;
}

static int try_once(struct pinstage_device *device, struct ps_memory *memory,
		    const struct ps_alloc_params *params)
{
	const struct ps_backend *backend = device->backend;
	int err = takes_host_memory(device, memory, params)
			  ? ps_memory_budget_check_amortised(memory->bytes)
			  : 0;

	if (err)
		return err;
	return (memory->image ? backend->images->alloc : backend->alloc)(device, memory, params);
}

static int obtain(struct pinstage_buffer *buffer, const struct ps_alloc_params *params)
{
	const struct ps_backend *backend = buffer->device->backend;
	int err;

	do
		err = try_once(buffer->device, &buffer->memory, params);
	while (err == -ENOMEM && ps_device_make_room(buffer->device, buffer->memory.bytes));
	if (!err)
		buffer->let_go = buffer->memory.image ? backend->images->free : backend->free;
	return err;
}

static struct ps_copy all_data_into(const struct ps_memory *memory,
				    const struct ps_alloc_params *params)
{
	const struct pinstage_shape *shape = &memory->shape, *data = &params->data_shape;
	struct ps_box box = {
		.length = ps_shape_row_bytes(shape),
		.rows = shape->height,
		.planes = shape->depth,
		.file = { (uintptr_t)params->data, data->row_pitch, data->plane_pitch },
		.memory = { 0, shape->row_pitch, shape->plane_pitch },
	};

	ps_box_normalise(&box);
	return ps_copy_of(&box, (struct ps_end){ memory, box.memory },
			  (struct ps_end){ NULL, box.file });
}

/* Memory that the host may not write can take its contents only at birth, and only all of them. */
static int obtain_repacked(struct pinstage_buffer *buffer, struct ps_alloc_params params)
{
	struct ps_memory repacked = { .shape = buffer->memory.shape };
	struct ps_copy copy = all_data_into(&repacked, &params);
	int err = ps_memory_budget_check_amortised(buffer->memory.bytes);

	if (err)
		return err;
	params.data = calloc(1, buffer->memory.bytes);
	if (!params.data)
		return ps_fail_memory();
	params.data_shape = repacked.shape;
	repacked.native = (uintptr_t)params.data;
	ps_host_backend.copy_now(NULL, &copy);
	err = obtain(buffer, &params);
	free(params.data);
	return err;
}

static bool same_pitches(const struct pinstage_shape *a, const struct pinstage_shape *b)
{
	return a->row_pitch == b->row_pitch && a->plane_pitch == b->plane_pitch;
}

static int obtain_copy(struct pinstage_buffer *buffer, const struct ps_alloc_params *params,
		       uint64_t data_bytes)
{
	const struct ps_memory *memory = &buffer->memory;
	bool at_birth = buffer->device->backend->copies_at_birth;
	struct ps_alloc_params empty = { .any_pitch = params->any_pitch };
	struct ps_copy copy;
	int err;

	if (at_birth && same_pitches(&params->data_shape, &memory->shape) &&
	    data_bytes >= memory->bytes)
		return obtain(buffer, params);
	if (at_birth && (memory->flags & PS_HOST_CANNOT_WRITE))
		return obtain_repacked(buffer, *params);
	err = obtain(buffer, &empty);
	if (err)
		return err;
	copy = all_data_into(memory, params);
	return ps_copy_now(buffer->device, &copy);
}

static int settle_as_data(struct pinstage_shape *shape,
			  const struct pinstage_memory_options *options)
{
	shape->row_pitch = options->data_row_pitch;
	shape->plane_pitch = options->data_plane_pitch;
	return ps_shape_settle(shape, PS_PACKED);
}

static int import_data(struct ps_alloc_params *params, const struct ps_memory *memory,
		       const struct pinstage_memory_options *options)
{
	struct pinstage_shape *shape = &params->data_shape;
	uint64_t needed;
	int err;

	*shape = memory->shape;
	err = settle_as_data(shape, options);
	if (err)
		return err;
	/* A driver takes the padding behind an image's last row for its own. */
	needed = memory->image && (memory->flags & PINSTAGE_MEMORY_USE_HOST) ? ps_shape_bytes(shape)
									     : ps_shape_end(shape);
	if (needed && !options->data)
		return ps_fail(EINVAL,
			       "the flags ask for data, and the options have none; set data");
	if (options->data_bytes < needed)
		return ps_fail(ERANGE,
			       "the data has %" PRIu64 " bytes, and the shape needs %" PRIu64
			       "; check data_bytes and the pitches",
			       options->data_bytes, needed);
	params->data = options->data;
	return 0;
}

static int check_size(const struct pinstage_device *device, uint64_t bytes)
{
	if (bytes <= device->info.max_buffer_bytes)
		return 0;
	return ps_fail(ENOMEM,
		       "%s does not fit on %s, whose largest buffer is %s; load it in parts",
		       PS_SIZE(bytes), device->info.name, PS_SIZE(device->info.max_buffer_bytes));
}

int ps_buffer_allocate(struct pinstage_buffer *buffer,
		       const struct pinstage_memory_options *options, struct ps_alloc_params params)
{
	const struct ps_memory *memory = &buffer->memory;
	int err = options->flags & PS_WITH_DATA ? import_data(&params, memory, options) : 0;

	if (!err)
		err = check_size(buffer->device, memory->bytes);
	if (err || !memory->bytes)
		return err;
	if (options->flags & PINSTAGE_MEMORY_COPY_HOST)
		return obtain_copy(buffer, &params, options->data_bytes);
	if (options->flags & PINSTAGE_MEMORY_USE_HOST)
		err = ps_host_range_claim(&buffer->host_range, params.data,
					  ps_shape_end(&params.data_shape));
	return err ? err : obtain(buffer, &params);
}

static int take_data_pitches(struct ps_memory *memory,
			     const struct pinstage_memory_options *options)
{
	struct pinstage_shape wanted = memory->shape;
	struct pinstage_shape *shape = &memory->shape;
	int err = settle_as_data(shape, options);

	if (err)
		return err;
	memory->bytes = ps_shape_end(shape);
	if ((wanted.row_pitch && wanted.row_pitch != shape->row_pitch) ||
	    (wanted.plane_pitch && wanted.plane_pitch != shape->plane_pitch))
		return ps_fail(EINVAL,
			       "with PINSTAGE_MEMORY_USE_HOST the pitches are the data's, %" PRIu64
			       " and %" PRIu64 "; leave the shape's 0",
			       shape->row_pitch, shape->plane_pitch);
	return 0;
}

static int lay_out(struct pinstage_buffer *buffer, const struct pinstage_memory_options *options,
		   struct ps_alloc_params *params)
{
	struct ps_memory *memory = &buffer->memory;
	struct pinstage_shape *shape = &memory->shape;
	bool pitched = !memory->linear;
	int err;

	if (options->flags & PINSTAGE_MEMORY_USE_HOST)
		return take_data_pitches(memory, options);
	params->any_pitch = pitched && !shape->row_pitch && !shape->plane_pitch;
	err = ps_shape_settle(shape, pitched ? buffer->device->info.alignment : PS_PACKED);
	memory->bytes = ps_shape_bytes(shape);
	return err;
}

int pinstage_buffer_create(struct pinstage_device *device, const struct pinstage_shape *shape,
			   const struct pinstage_memory_options *options,
			   struct pinstage_buffer **buffer)
{
	struct pinstage_memory_options ours;
	struct pinstage_buffer *made = NULL;
	struct ps_alloc_params params = { 0 };
	int err =
		shape && buffer ? ps_check(device) : ps_fail_null("the shape and the out-pointer");

	if (!err)
		err = ps_access_import(&ours, options, PS_NEW_MEMORY);
	if (!err)
		err = ps_buffer_new(device, &ours, &made);
	if (!err)
		err = ps_shape_import(&made->memory.shape, shape, &made->memory.linear);
	if (!err)
		err = lay_out(made, &ours, &params);
	if (!err)
		err = ps_buffer_allocate(made, &ours, params);
	return ps_buffer_hand_out(made, err, buffer);
}

int pinstage_buffer_alloc(struct pinstage_device *device, uint64_t size,
			  struct pinstage_buffer **buffer)
{
	struct pinstage_shape shape = { .struct_size = sizeof(shape), .width = size };
	int err = buffer ? ps_check(device) : ps_fail_null("the out-pointer");

	/* To its caller the largest sizes are too large, and no shape that overflows. */
	if (!err)
		err = check_size(device, size);
	return err ? err : pinstage_buffer_create(device, &shape, NULL, buffer);
}
