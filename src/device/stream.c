/* SPDX-License-Identifier: MIT */
#include "device/device.h"

#include <stdlib.h>

int ps_stream_wrap(const struct ps_backend *backend, struct pinstage_device *device, void *native,
		   struct pinstage_stream **out)
{
	struct pinstage_stream *stream;
	int err = ps_device_expect(device, backend);

	if (err)
		return err;
	if (!out)
		return ps_fail(EINVAL, "the out-pointer for the stream must not be NULL");
	stream = malloc(sizeof(*stream));
	if (!stream)
		return ps_fail_memory();
	err = backend->stream_borrow(device, native);
	if (err) {
		free(stream);
		return err;
	}
	*stream = (struct pinstage_stream){ .device = device, .native = native };
	ps_object_init(&stream->object);
	ps_object_hold(&device->object);
	*out = stream;
	return 0;
}

void pinstage_stream_release(struct pinstage_stream *stream)
{
	if (!stream || !ps_object_drop(&stream->object))
		return;
	if (stream->device->backend->stream_give_back)
		stream->device->backend->stream_give_back(stream->device, stream->native);
	pinstage_device_release(stream->device);
	free(stream);
}

int ps_stream_check(const struct pinstage_stream *stream, const struct pinstage_device *device)
{
	int err = ps_check(stream);

	return err ? err : ps_device_check_shared(device, stream->device, "the stream");
}
