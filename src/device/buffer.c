/* SPDX-License-Identifier: MIT */
/* The life of a buffer: wraps, views, what it tells of itself, and its release. */
#include "device/buffer.h"

#include "base/arith.h"
#include "base/label.h"
#include "base/sized.h"
#include "device/access.h"

#include <stdlib.h>

int ps_buffer_new(struct pinstage_device *device, const struct pinstage_memory_options *options,
		  struct pinstage_buffer **out)
{
	struct pinstage_buffer *buffer =
		ps_labelled_new(struct pinstage_buffer, options ? options->label : NULL);

	if (!buffer)
		return ps_fail_memory();
	ps_object_hold(&device->object);
	buffer->device = device;
	buffer->memory.flags = options ? options->flags : 0;
	buffer->memory.shape = ps_shape_linear(0);
	*out = buffer;
	return 0;
}

static void release_parent(void *parent)
{
	pinstage_buffer_release(parent);
}

/* A mere view is passed over, so that views of views make no chain. */
void ps_buffer_depend(struct pinstage_buffer *buffer, struct pinstage_buffer *parent,
		      uint64_t offset)
{
	buffer->memory.whole = parent->memory.whole;
	buffer->memory.position = parent->memory.position + offset;
	if (!parent->let_go && !buffer->memory.image && parent->release_parent == release_parent)
		parent = parent->parent;
	ps_object_hold(&parent->object);
	buffer->parent = parent;
	buffer->release_parent = release_parent;
}

void ps_buffer_expose(const struct pinstage_buffer *buffer)
{
	for (struct pinstage_buffer *at = ps_mutable(buffer); at;
	     at = at->release_parent == release_parent ? at->parent : NULL)
		at->exposed = true;
}

static bool has_address(const struct pinstage_buffer *buffer)
{
	return buffer->device->backend->has_pointers && !buffer->memory.image;
}

int ps_buffer_hand_out(struct pinstage_buffer *buffer, int err, struct pinstage_buffer **out)
{
	if (err) {
		if (buffer)
			ps_buffer_label(buffer, err);
		pinstage_buffer_release(buffer);
		return err;
	}
	if (!buffer->parent && has_address(buffer))
		buffer->memory.position = buffer->memory.native;
	else if (!buffer->parent && !buffer->memory.whole)
		buffer->memory.whole = buffer->memory.native;
	*out = buffer;
	return 0;
}

static int borrow(struct pinstage_buffer *buffer, uintptr_t native, uint64_t size)
{
	const struct ps_backend *backend = buffer->device->backend;
	int err;

	buffer->memory.native = native;
	buffer->memory.bytes = size;
	buffer->memory.linear = true;
	err = backend->borrow ? backend->borrow(buffer->device, &buffer->memory) : 0;
	if (!err)
		buffer->let_go = backend->give_back;
	buffer->memory.shape = ps_shape_linear(buffer->memory.bytes);
	return err;
}

int ps_buffer_wrap(const struct ps_backend *backend, struct pinstage_device *device,
		   uintptr_t native, uint64_t size, struct pinstage_buffer **out)
{
	struct pinstage_buffer *buffer = NULL;
	struct pinstage_device *found = NULL;
	int err;

	if (!out)
		return ps_fail(EINVAL, "the out-pointer for the buffer must not be NULL");
	if (size > UINTPTR_MAX - native)
		return ps_fail(ERANGE,
			       "%s at 0x%" PRIxPTR " passes the end of memory; check the size",
			       PS_SIZE(size), native);
	err = device ? ps_device_expect(device, backend) : backend->find(native, &found);
	if (!err)
		err = ps_buffer_new(device ? device : found, NULL, &buffer);
	if (!err)
		err = borrow(buffer, native, size);
	pinstage_device_release(found);
	return ps_buffer_hand_out(buffer, err, out);
}

int pinstage_buffer_wrap_host(struct pinstage_device *device, void *data, uint64_t size,
			      struct pinstage_buffer **buffer)
{
	if (!data && size)
		return ps_fail_null("the data");
	return ps_buffer_wrap(&ps_host_backend, device, (uintptr_t)data, size, buffer);
}

static int frame(struct ps_memory *view, const struct ps_memory *parent, uint64_t offset,
		 const struct pinstage_shape *shape)
{
	int err = 0;

	if (parent->image)
		return ps_fail(EINVAL, "the pixels of an image have no views; use a box");
	view->linear = true;
	if (shape)
		err = ps_shape_import_packed(&view->shape, shape, &view->linear);
	else
		view->shape = ps_shape_linear(parent->bytes - ps_min(offset, parent->bytes));
	if (err)
		return err;
	if (shape && ps_shape_padded(&parent->shape) &&
	    ((view->shape.height > 1 && !shape->row_pitch) ||
	     (view->shape.depth > 1 && !shape->plane_pitch)))
		return ps_fail(EINVAL,
			       "the parent is padded, so a view's pitches have no default; its own "
			       "are %" PRIu64 " and %" PRIu64,
			       parent->shape.row_pitch, parent->shape.plane_pitch);
	view->bytes = ps_shape_end(&view->shape);
	if (!ps_range_within(offset, view->bytes, parent->bytes))
		return ps_fail(ERANGE,
			       "a view of %" PRIu64 " bytes at offset %" PRIu64
			       " leaves a buffer of %" PRIu64 " bytes; move it or shrink it",
			       view->bytes, offset, parent->bytes);
	view->native = parent->native;
	view->origin = parent->origin + offset;
	view->migrates = parent->migrates;
	view->foreign = parent->foreign;
	return ps_access_inherit(&view->flags, parent->flags);
}

static int divide(struct pinstage_buffer *view)
{
	struct pinstage_device *device = view->device;
	int err;

	if (view->memory.origin % device->info.alignment)
		return ps_fail(EINVAL,
			       "a sub-buffer cannot start at offset %" PRIu64
			       ", as %s aligns them to %" PRIu64
			       " bytes; move it, or make a plain view",
			       view->memory.origin, device->info.name, device->info.alignment);
	if (!device->backend->divide || !view->memory.bytes)
		return 0;
	err = device->backend->divide(device, &view->memory);
	if (!err)
		view->let_go = device->backend->give_back;
	return err;
}

int pinstage_buffer_view(struct pinstage_buffer *parent, uint64_t offset,
			 const struct pinstage_shape *shape,
			 const struct pinstage_memory_options *options,
			 struct pinstage_buffer **view)
{
	struct pinstage_memory_options ours;
	struct pinstage_buffer *made = NULL;
	int err = view ? ps_check(parent) : ps_fail_null("the out-pointer");

	if (!err)
		err = ps_access_import(&ours, options, PS_ACCESS | PINSTAGE_MEMORY_SUB_BUFFER);
	if (!err)
		err = ps_buffer_new(parent->device, &ours, &made);
	if (!err)
		err = ps_buffer_label(parent, frame(&made->memory, &parent->memory, offset, shape));
	if (!err)
		ps_buffer_depend(made, parent, offset);
	if (!err && (ours.flags & PINSTAGE_MEMORY_SUB_BUFFER))
		err = divide(made);
	return ps_buffer_hand_out(made, err, view);
}

int ps_buffer_check_getter(const struct pinstage_buffer *buffer, const struct ps_backend *backend,
			   const void *out)
{
	int err;

	if (!buffer || !out)
		return ps_fail(EINVAL, "the buffer and the out-pointer must not be NULL");
	err = ps_device_expect(buffer->device, backend);
	if (!err && buffer->memory.image)
		err = ps_fail(EINVAL, "the pixels of an image have no handle; ask the image");
	else if (!err && !backend->has_pointers && buffer->memory.origin && buffer->memory.bytes)
		err = ps_fail(EINVAL,
			      "the view starts %" PRIu64
			      " bytes into its cl_mem; use the parent's, "
			      "or make it with PINSTAGE_MEMORY_SUB_BUFFER",
			      buffer->memory.origin);
	return ps_buffer_label(buffer, err);
}

int pinstage_buffer_get_host(const struct pinstage_buffer *buffer, void **data)
{
	int err = ps_buffer_check_getter(buffer, &ps_host_backend, data);

	if (!err)
		*data = buffer->memory.bytes ? (void *)ps_buffer_address(buffer) : NULL;
	return err;
}

static struct pinstage_grid grid_of(const struct pinstage_buffer *buffer)
{
	return ps_shape_grid(&buffer->memory.shape, has_address(buffer) ? ps_buffer_address(buffer)
									: buffer->memory.origin);
}

int pinstage_buffer_query(const struct pinstage_buffer *buffer, struct pinstage_buffer_info *info)
{
	struct pinstage_buffer_info ours;
	int err = ps_check(buffer);

	if (err)
		return err;
	ours = (struct pinstage_buffer_info){ .bytes = buffer->memory.bytes,
					      .flags = buffer->memory.flags,
					      .label = buffer->label,
					      .grid = grid_of(buffer) };
	return ps_sized_export(info, &ours, PS_SIZED(buffer_info));
}

uint64_t pinstage_buffer_size(const struct pinstage_buffer *buffer)
{
	return buffer ? buffer->memory.bytes : 0;
}

struct pinstage_device *pinstage_buffer_device(const struct pinstage_buffer *buffer)
{
	return buffer ? buffer->device : NULL;
}

void pinstage_buffer_release(struct pinstage_buffer *buffer)
{
	if (!buffer || !ps_object_drop(&buffer->object))
		return;
	buffer->memory.exposed = buffer->exposed;
	if (buffer->let_go)
		buffer->let_go(buffer->device, &buffer->memory);
	ps_host_range_release(&buffer->host_range);
	if (buffer->parent)
		buffer->release_parent(buffer->parent);
	pinstage_device_release(buffer->device);
	free(buffer);
}
