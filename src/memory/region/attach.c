/* SPDX-License-Identifier: MIT */
/* This file attaches regions to devices. */
#include "memory/region/region.h"
#include "source/source.h"

#include <pinstage/cuda.h>
#include <pinstage/opencl.h>
#include <stdlib.h>

/*
 * Finds the first attachment of a back end or, given a device, the first in that device's context.
 */
static const struct ps_attachment *find_attachment(const struct pinstage_region *region,
						   const struct ps_backend *backend,
						   const struct pinstage_device *device)
{
	const struct ps_attachment *attachment = region->attachments;

	while (attachment && (attachment->device->backend != backend ||
			      (device && !ps_device_shares(attachment->device, device))))
		attachment = attachment->next;
	return attachment;
}

static bool attachment_to(const struct pinstage_region *region,
			  const struct pinstage_device *device)
{
	for (const struct ps_attachment *attachment = region->attachments; attachment;
	     attachment = attachment->next)
		if (ps_device_shares(attachment->device, device) &&
		    attachment->device->id == device->id)
			return true;
	return false;
}

static int share_registration(const struct ps_attachment *first, struct ps_attachment *attachment)
{
	attachment->registration = first->registration;
	if (ps_device_shares(first->device, attachment->device) ||
	    (first->registration.flags & PINSTAGE_REGION_PORTABLE))
		return 0;
	return ps_fail(EXDEV, "it is attached in another context (on %s) than that of %s; %s",
		       first->device->info.name, attachment->device->info.name,
		       first->device->backend->attach_has_flags
			       ? "make it with PINSTAGE_REGION_PORTABLE"
			       : "put both devices in one context");
}

/* A driver that does not pin pages may read them with the CPU. */
static int attach_memory(struct pinstage_region *region, struct ps_attachment *attachment)
{
	struct pinstage_device *device = attachment->device;
	struct ps_registration *registration = &attachment->registration;
	int err;

	if (region->file && !(region->file->flags & PINSTAGE_FILE_IMMUTABLE) &&
	    device->backend->attach && !device->attach_pins)
		return ps_fail(ENOTSUP,
			       "a truncation of %s would raise SIGBUS on %s; open it with "
			       "PINSTAGE_FILE_IMMUTABLE",
			       region->file->name, device->info.name);
	err = ps_device_attach(device, registration);
	if (err != -ENOTSUP || !(registration->flags & PINSTAGE_REGION_READ_ONLY) ||
	    !region->writable || (region->wanted & PINSTAGE_REGION_STRICT))
		return err;
	registration->flags &= ~(uint64_t)PINSTAGE_REGION_READ_ONLY;
	err = ps_device_attach(device, registration);
	region->fallbacks |= err ? 0 : PINSTAGE_FALLBACK_REGISTER;
	return err;
}

static int attach_new(struct pinstage_region *region, struct ps_attachment *attachment)
{
	int err = attachment->device->backend->attach_new(attachment->device,
							  &attachment->registration);

	region->data = attachment->registration.data;
	return err;
}

static int add_attachment(struct pinstage_region *region, struct pinstage_device *device,
			  int (*attach_first)(struct pinstage_region *, struct ps_attachment *))
{
	const struct ps_attachment *first = find_attachment(region, device->backend, NULL);
	struct ps_attachment *attachment = malloc(sizeof(*attachment)),
			     **end = &region->attachments;
	int err;

	if (!attachment)
		return ps_fail_memory();
	*attachment = (struct ps_attachment){
		.device = device,
		.first = !first,
		.registration = { .data = region->data,
				  .bytes = region->bytes,
				  .flags = region->wanted & ~(uint64_t)PINSTAGE_REGION_STRICT,
				  .writable = region->writable,
				  .divisible = region->divisible },
	};
	err = first ? share_registration(first, attachment) : attach_first(region, attachment);
	if (err) {
		free(attachment);
		return err;
	}
	ps_object_hold(&device->object);
	while (*end)
		end = &(*end)->next;
	*end = attachment;
	return 0;
}

static bool made_room(const struct pinstage_region *region, struct pinstage_device *device)
{
	return !region->internal && device->backend->attach_takes_room &&
	       ps_device_make_room(device, region->bytes);
}

int ps_region_attach(struct pinstage_region *region, struct pinstage_device *device)
{
	int err;

	if (!device)
		return 0;
	do {
		pthread_mutex_lock(&region->lock);
		err = attachment_to(region, device) ? 0
						    : add_attachment(region, device, attach_memory);
		pthread_mutex_unlock(&region->lock);
	} while (err == -ENOMEM && made_room(region, device));
	return err;
}

int ps_region_attach_new(struct pinstage_region *region, struct pinstage_device *device)
{
	return add_attachment(region, device, attach_new);
}

/*
 * The newest attachment goes first. The oldest may own the memory, which is freed only if the
 * others have let go of it.
 */
bool ps_region_detach_all(struct pinstage_region *region)
{
	bool free_to_go = true;

	while (region->attachments) {
		struct ps_attachment **last = &region->attachments, *attachment;

		while ((*last)->next)
			last = &(*last)->next;
		attachment = *last;
		*last = NULL;
		if (!region->attachments && free_to_go && !region->abandoned)
			attachment->registration.mapping = &region->own;
		if (attachment->first &&
		    (free_to_go || !(attachment->registration.flags & PINSTAGE_REGION_FROM_DRIVER)))
			free_to_go &=
				ps_device_detach(attachment->device, &attachment->registration);
		pinstage_device_release(attachment->device);
		free(attachment);
	}
	return free_to_go;
}

int pinstage_region_attach(struct pinstage_region *region, struct pinstage_device *device)
{
	int err = ps_check(region);

	if (!err)
		err = ps_check(device);
	return err ? err
		   : ps_error_label(ps_region_attach(region, device), "region", region->label);
}

static int look_up(struct pinstage_region *region, const struct ps_backend *backend,
		   const struct pinstage_device *device, const struct ps_attachment **attachment)
{
	pthread_mutex_lock(&region->lock);
	*attachment = find_attachment(region, backend, device);
	pthread_mutex_unlock(&region->lock);
	if (*attachment)
		return 0;
	return ps_fail(EINVAL, "it is not attached to %s; see pinstage_region_attach",
		       device			     ? device->info.name
		       : backend == &ps_cuda_backend ? "a CUDA device"
						     : "an OpenCL device");
}

static int get_native(struct pinstage_region *region, const struct ps_backend *backend,
		      const struct pinstage_device *device, uintptr_t *native)
{
	const struct ps_attachment *attachment;
	int err = ps_check(region);

	if (err)
		return err;
	err = device ? ps_device_expect(device, backend) : 0;
	if (!err)
		err = look_up(region, backend, device, &attachment);
	if (!err)
		err = backend->attached_native(attachment->device, &attachment->registration,
					       native);
	return ps_error_label(err, "region", region->label);
}

int pinstage_region_get_cuda(const struct pinstage_region *region, struct pinstage_device *device,
			     unsigned long long *pointer)
{
	uintptr_t native = 0;
	int err = pointer ? get_native(ps_mutable(region), &ps_cuda_backend, device, &native)
			  : ps_fail_null("the out-pointer");

	if (!err)
		*pointer = native;
	return err;
}

int pinstage_region_get_opencl(const struct pinstage_region *region, struct _cl_mem **memory)
{
	uintptr_t native = 0;
	int err = memory ? get_native(ps_mutable(region), &ps_opencl_backend, NULL, &native)
			 : ps_fail_null("the out-pointer");

	if (!err)
		*memory = (struct _cl_mem *)native;
	return err;
}

static int hand_over(struct pinstage_region *region, enum ps_direction direction,
		     struct pinstage_stream *stream)
{
	const struct ps_attachment *attachment;
	int err = ps_check(region);

	if (err)
		return err;
	err = look_up(region, &ps_opencl_backend, NULL, &attachment);
	if (!err && stream)
		err = ps_stream_check(stream, attachment->device);
	if (!err)
		err = ps_opencl_backend.hand_over(attachment->device, &attachment->registration,
						  direction, stream ? stream->native : NULL);
	return ps_error_label(err, "region", region->label);
}

int pinstage_region_unmap_opencl(struct pinstage_region *region, struct pinstage_stream *stream)
{
	return hand_over(region, PS_TO_DEVICE, stream);
}

int pinstage_region_map_opencl(struct pinstage_region *region, struct pinstage_stream *stream,
			       void **data)
{
	int err = hand_over(region, PS_FROM_DEVICE, stream);

	if (!err && data)
		*data = region->data;
	return err;
}
