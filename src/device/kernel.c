/* SPDX-License-Identifier: MIT */
#include "device/kernel.h"

#include "device/backend.h"

#include <errno.h>

void ps_device_init_kernels(struct pinstage_device *device)
{
	for (int id = 0; id < PS_KERNELS; id++)
		pthread_mutex_init(&device->kernels[id].lock, NULL);
}

void ps_device_unload_kernels(struct pinstage_device *device)
{
	for (int id = 0; id < PS_KERNELS; id++) {
		if (device->kernels[id].function)
			device->backend->kernel->unload(device, &device->kernels[id]);
		pthread_mutex_destroy(&device->kernels[id].lock);
	}
}

/* A lack of memory may pass, so only that failure is tried again. */
bool ps_device_load_kernel(struct pinstage_device *device, enum ps_kernel_id id)
{
	struct ps_kernel *kernel = &device->kernels[id];
	bool loaded;

	if (!device->backend->kernel || id == PS_KERNEL_NONE)
		return false;
	pthread_mutex_lock(&kernel->lock);
	if (!kernel->tried)
		kernel->tried = device->backend->kernel->load(device, id) != -ENOMEM;
	loaded = kernel->function;
	pthread_mutex_unlock(&kernel->lock);
	return loaded;
}

bool ps_device_load_would_wait(const struct pinstage_device *device, enum ps_kernel_id id)
{
	return id != PS_KERNEL_NONE && device->backend->kernel &&
	       device->backend->kernel->load_waits && !device->kernels[id].tried;
}

int ps_device_run_kernel(struct pinstage_device *device, const struct ps_launch *launch,
			 void *stream)
{
	return device->backend->kernel->run(device, launch, stream);
}

bool ps_device_kernels_stall_link(const struct pinstage_device *device)
{
	return device->backend->kernel && device->backend->kernel->stalls_link;
}
