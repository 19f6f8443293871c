/* SPDX-License-Identifier: MIT */
#include "doctor/devices.h"

#include "common/command.h"
#include "common/interrupt.h"
#include "doctor/sysfs.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define NVIDIA_ICD "libnvidia-opencl.so"

/* The link is read while the device is open, when it is least likely to be saving power. */
static int examine_device(const char *name, const struct kernel_facts *kernel,
			  struct device_facts *facts)
{
	struct pinstage_device *device = NULL;
	int err = pinstage_device_open(name, &device);

	*facts = (struct device_facts){ .info.struct_size = sizeof(facts->info) };
	if (!err)
		err = pinstage_device_query(device, &facts->info);
	if (err) {
		snprintf(facts->info.name, sizeof(facts->info.name), "%s", name);
		snprintf(facts->error, sizeof(facts->error), "%s", pinstage_last_error());
	} else {
		facts->link = read_link("", facts->info.pci_address, kernel->virtual_machine);
	}
	pinstage_device_release(device);
	return err;
}

/* A device that is there and cannot be opened does not hide those after it. */
static void list_backend(const char *prefix, const struct kernel_facts *kernel,
			 struct inventory *inventory, struct backend_facts *backend)
{
	struct device_facts device;
	char name[32];

	for (; backend->devices < MAX_BACKEND_DEVICES && !interrupted(); backend->devices++) {
		snprintf(name, sizeof(name), "%s:%u", prefix, backend->devices);
		if (examine_device(name, kernel, &device) == -ENODEV)
			break;
		inventory->devices[inventory->count++] = device;
	}
	/* Asked without a number, the library says what is missing. */
	if (!backend->devices && examine_device(prefix, kernel, &device))
		snprintf(backend->reason, sizeof(backend->reason), "%s", device.error);
}

static const char *vendor_directory(void)
{
	const char *directory = getenv("OCL_ICD_VENDORS");

	if (!directory || !*directory)
		directory = getenv("OPENCL_VENDOR_PATH");
	return directory && *directory ? directory : "/etc/OpenCL/vendors";
}

/* Once OpenCL has run, a driver that is loaded was listed somewhere. Drivers are never unloaded. */
static enum icd_state find_nvidia_icd(void)
{
	if (dlopen(NVIDIA_ICD ".1", RTLD_LAZY | RTLD_NOLOAD))
		return ICD_LISTED;
	if (!dlopen(NVIDIA_ICD ".1", RTLD_LAZY | RTLD_LOCAL))
		return ICD_ABSENT;
	return icd_is_listed(vendor_directory(), NVIDIA_ICD) ? ICD_LISTED : ICD_UNLISTED;
}

int list_devices(const char *name, const struct kernel_facts *kernel, struct inventory *inventory)
{
	if (examine_device(name ? name : "auto", kernel, &inventory->chosen) == -EINVAL && name)
		return fail_usage("--device: %s", inventory->chosen.error);
	if (name) {
		inventory->devices[inventory->count++] = inventory->chosen;
		return STATUS_OK;
	}
	inventory->complete = true;
	list_backend("cuda", kernel, inventory, &inventory->cuda);
	list_backend("opencl", kernel, inventory, &inventory->opencl);
	examine_device("host", kernel, &inventory->devices[inventory->count++]);
	inventory->nvidia_icd = find_nvidia_icd();
	return STATUS_OK;
}
