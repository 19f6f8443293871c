/* SPDX-License-Identifier: MIT */
#include "device/device.h"

#include "base/arith.h"
#include "base/sized.h"
#include "os/node.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const struct {
	const char *name;
	const struct ps_backend *backend;
} backends[] = {
	/* In the order in which "auto" tries them. */
	{ "cuda", &ps_cuda_backend },
	{ "opencl", &ps_opencl_backend },
	{ "host", &ps_host_backend },
};

void *ps_device_new(const struct ps_backend *backend, size_t size)
{
	struct pinstage_device *device = calloc(1, size);

	if (!device)
		return NULL;
	ps_object_init(&device->object);
	pthread_mutex_init(&device->lock, NULL);
	ps_device_init_kernels(device);
	device->backend = backend;
	device->info.backend = backend->kind;
	device->info.numa_node = PS_NO_NODE;
	return device;
}

void ps_device_locate(struct pinstage_device *device, const char *pci_address)
{
	char *address = device->info.pci_address;

	for (size_t i = 0; pci_address[i] && i + 1 < sizeof(device->info.pci_address); i++)
		address[i] = (char)tolower((unsigned char)pci_address[i]);
	device->info.numa_node = ps_node_of_pci(address);
}

/* A GPU that is there but cannot be opened is an error: the caller did not mean the next best. */
static int open_best(struct pinstage_device **device)
{
	int err = -ENODEV;

	for (size_t i = 0; i < PS_COUNT(backends) && err == -ENODEV; i++)
		err = backends[i].backend->open(PS_FIRST_GPU, device);
	return err;
}

/* What may follow a back end's name: nothing, or a colon and up to six digits. */
static bool parse_number(const char *suffix, int *number)
{
	size_t digits = *suffix == ':' ? strspn(suffix + 1, "0123456789") : 0;

	if (*suffix && (!digits || digits > 6 || suffix[1 + digits]))
		return false;
	*number = digits ? (int)strtol(suffix + 1, NULL, 10) : PS_FIRST_DEVICE;
	return true;
}

int pinstage_device_open(const char *name, struct pinstage_device **device)
{
	if (!device)
		return ps_fail_null("the out-pointer");
	if (!name || strcmp(name, "auto") == 0)
		return open_best(device);

	for (size_t i = 0; i < PS_COUNT(backends); i++) {
		const struct ps_backend *backend = backends[i].backend;
		size_t length = strlen(backends[i].name);
		int number;

		if (strncmp(name, backends[i].name, length) == 0 &&
		    parse_number(name + length, &number) &&
		    (number == PS_FIRST_DEVICE || backend != &ps_host_backend))
			return backend->open(number, device);
	}
	return ps_fail(EINVAL, "'%s' is not a device; use auto, host, cuda[:N] or opencl[:N]",
		       name);
}

int pinstage_device_query(const struct pinstage_device *device, struct pinstage_device_info *info)
{
	int err = ps_check(device);

	if (err)
		return err;
	return ps_sized_export(info, &device->info, PS_SIZED(device_info));
}

int pinstage_device_synchronize(struct pinstage_device *device)
{
	const struct ps_backend *backend = device ? device->backend : &ps_cuda_backend;
	int err = device ? ps_check(device) : 0;

	if (err)
		return err;
	if (backend->synchronize)
		return backend->synchronize(device);
	if (device && ps_device_has_streams(device))
		return ps_fail(
			ENOTSUP,
			"OpenCL cannot wait for all of %s; call clFinish on each command-queue",
			device->info.name);
	return 0;
}

void pinstage_device_release(struct pinstage_device *device)
{
	if (!device || !ps_object_drop(&device->object))
		return;
	ps_device_unload_kernels(device);
	if (device->backend->close)
		device->backend->close(device);
	pthread_mutex_destroy(&device->lock);
	free(device);
}

int ps_device_expect(const struct pinstage_device *device, const struct ps_backend *backend)
{
	int err = device ? ps_check(device) : ps_fail(EINVAL, "the device must not be NULL");

	for (size_t i = 0; !err && i < PS_COUNT(backends); i++)
		if (backends[i].backend == backend && device->backend != backend)
			return ps_fail(EINVAL, "this call is for %s devices, and %s is not one",
				       backends[i].name, device->info.name);
	return err;
}

int ps_device_check_shared(const struct pinstage_device *device,
			   const struct pinstage_device *other, const char *what)
{
	if (ps_device_shares(device, other))
		return 0;
	return ps_fail(EXDEV,
		       "%s belongs to another context (on %s) than the one in use (on %s); "
		       "make both on the same device",
		       what, other->info.name, device->info.name);
}

void ps_device_adopt_thread(struct pinstage_device *device)
{
	if (device->backend->adopt_thread)
		device->backend->adopt_thread(device);
}

int ps_device_attach(struct pinstage_device *device, struct ps_registration *registration)
{
	return device->backend->attach ? device->backend->attach(device, registration) : 0;
}

bool ps_device_detach(struct pinstage_device *device, const struct ps_registration *registration)
{
	return !device->backend->detach || device->backend->detach(device, registration);
}
