/* SPDX-License-Identifier: MIT */
/* Devices and streams, as the layers above see them. */
#ifndef PS_DEVICE_DEVICE_H
#define PS_DEVICE_DEVICE_H

#include "device/backend.h"

#include <pinstage/stream.h>

struct pinstage_stream {
	struct ps_object object;
	struct pinstage_device *device;
	void *native;
};

/* -EINVAL unless the device is of this back end. */
int ps_device_expect(const struct pinstage_device *device, const struct ps_backend *backend);

/* -EXDEV unless what was made on other can be used on device. */
int ps_device_check_shared(const struct pinstage_device *device,
			   const struct pinstage_device *other, const char *what);

/* Wraps a caller's native stream, for a device that must be of this back end. */
int ps_stream_wrap(const struct ps_backend *backend, struct pinstage_device *device, void *native,
		   struct pinstage_stream **out);

/* Checks a caller's stream for use on a device. */
int ps_stream_check(const struct pinstage_stream *stream, const struct pinstage_device *device);

/* The back end's operations, with what a back end that lacks one should do in its place. */
void ps_device_adopt_thread(struct pinstage_device *device);
int ps_device_attach(struct pinstage_device *device, struct ps_registration *registration);
bool ps_device_detach(struct pinstage_device *device, const struct ps_registration *registration);

/*
 * After -ENOMEM, which stays the thread's last error: whether the caller's function has freed
 * something. Under no lock, and never on a lane.
 */
bool ps_device_make_room(struct pinstage_device *device, uint64_t bytes);

static inline bool ps_device_is_host(const struct pinstage_device *device)
{
	return device->backend == &ps_host_backend;
}

/* Whether what was made on one can be used on the other. */
static inline bool ps_device_shares(const struct pinstage_device *device,
				    const struct pinstage_device *other)
{
	return device->backend == other->backend && device->context == other->context;
}

static inline bool ps_device_has_streams(const struct pinstage_device *device)
{
	return device->backend->stream_create;
}

#endif
