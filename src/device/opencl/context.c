/* SPDX-License-Identifier: MIT */
#include "device/opencl/context.h"

#include "base/arith.h"
#include "device/opencl/commands.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#define MAX_PLATFORMS 32
#define MAX_DEVICES 256

/* CL_DEVICE_PCI_BUS_INFO_KHR, which older headers lack: domain, bus, device and function. */
#define PCI_BUS_INFO 0x410F

struct device_list {
	int count;
	cl_device_id ids[MAX_DEVICES];
};

/* Devices are numbered through the platforms in the loader's order. A broken platform has none. */
static void list_devices(struct device_list *list)
{
	cl_platform_id platforms[MAX_PLATFORMS];
	cl_uint count, found;

	list->count = 0;
	if (ps_cl.GetPlatformIDs(MAX_PLATFORMS, platforms, &count) != CL_SUCCESS)
		return;
	for (cl_uint i = 0; i < ps_min(count, MAX_PLATFORMS); i++) {
		cl_uint room = MAX_DEVICES - list->count;

		if (ps_cl.GetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, room,
				       list->ids + list->count, &found) == CL_SUCCESS)
			list->count += (int)ps_min(found, room);
	}
}

static bool has_type(cl_device_id id, cl_device_type wanted)
{
	cl_device_type type = 0;

	ps_cl.GetDeviceInfo(id, CL_DEVICE_TYPE, sizeof(type), &type, NULL);
	return type & wanted;
}

static int choose(int number, cl_device_id *id)
{
	struct device_list list;
	int err = ps_opencl_load();

	if (err)
		return err;
	list_devices(&list);
	for (int i = 0; number < 0 && i < list.count; i++)
		if (has_type(list.ids[i], CL_DEVICE_TYPE_GPU))
			number = i;
	if (number == PS_FIRST_GPU || (number == PS_FIRST_DEVICE && !list.count))
		return ps_fail(ENODEV, "no opencl device; install a driver (pocl-opencl-icd runs "
				       "anywhere) or use the cuda or host device");
	if (number >= list.count)
		return ps_fail(ENODEV,
			       "there is no opencl:%d, as OpenCL shows %d device%s; use a lower "
			       "number or install a driver",
			       number, list.count, list.count == 1 ? "" : "s");
	*id = list.ids[number < 0 ? 0 : number];
	return 0;
}

/* A caller's sub-device is in no platform's list, and goes without a number. */
static void set_name(struct pinstage_device *device)
{
	struct device_list list;

	snprintf(device->info.name, sizeof(device->info.name), "opencl");
	list_devices(&list);
	for (int i = 0; i < list.count; i++)
		if (list.ids[i] == device->id)
			snprintf(device->info.name, sizeof(device->info.name), "opencl:%d", i);
}

/* The loader has every function, and would call one that the driver lacks. */
static int check_version(struct pinstage_device *device)
{
	char version[1024] = "";
	int err = PS_OPENCL(device, GetDeviceInfo, device->id, CL_DEVICE_VERSION,
			    sizeof(version) - 1, version, NULL);

	if (!err &&
	    (strncmp(version, "OpenCL 1.0 ", 11) == 0 || strncmp(version, "OpenCL 1.1 ", 11) == 0))
		return ps_fail(
			ENODEV,
			"%s has only %.10s; update its driver to OpenCL 1.2, or use another device",
			device->info.name, version);
	return err;
}

static int describe(struct pinstage_device *device)
{
	struct pinstage_device_info *info = &device->info;
	char text[4096] = "";
	cl_uint pci[4], bits = 0;
	int err;

	ps_cl.GetDeviceInfo(device->id, CL_DEVICE_NAME, sizeof(text) - 1, text, NULL);
	snprintf(info->model, sizeof(info->model), "%.*s", (int)sizeof(info->model) - 1, text);
	if (ps_cl.GetDeviceInfo(device->id, PCI_BUS_INFO, sizeof(pci), pci, NULL) == CL_SUCCESS) {
		snprintf(text, sizeof(text), "%04x:%02x:%02x.%x", pci[0], pci[1], pci[2], pci[3]);
		ps_device_locate(device, text);
	}
	device->memory_is_hosts = has_type(device->id, CL_DEVICE_TYPE_CPU);
	if (device->memory_is_hosts)
		device->mapping_reader = PS_MAPPING_BY_CPU;

	err = PS_OPENCL(device, GetDeviceInfo, device->id, CL_DEVICE_GLOBAL_MEM_SIZE,
			sizeof(info->memory_bytes), &info->memory_bytes, NULL);
	if (!err)
		err = PS_OPENCL(device, GetDeviceInfo, device->id, CL_DEVICE_MEM_BASE_ADDR_ALIGN,
				sizeof(bits), &bits, NULL);
	if (err)
		return err;
	info->alignment = ps_max(bits / CHAR_BIT, 1);
	return PS_OPENCL(device, GetDeviceInfo, device->id, CL_DEVICE_MAX_MEM_ALLOC_SIZE,
			 sizeof(info->max_buffer_bytes), &info->max_buffer_bytes, NULL);
}

static int take_context(struct pinstage_device *device, cl_context context)
{
	cl_context_properties properties[] = { CL_CONTEXT_PLATFORM, 0, 0 };
	cl_device_id id = device->id;
	cl_int status;
	int err;

	if (context) {
		err = PS_OPENCL(device, RetainContext, context);
		device->context = err ? NULL : context;
		return err;
	}
	err = PS_OPENCL(device, GetDeviceInfo, id, CL_DEVICE_PLATFORM, sizeof(properties[1]),
			&properties[1], NULL);
	if (err)
		return err;
	device->context = ps_cl.CreateContext(properties, 1, &id, NULL, NULL, &status);
	return ps_opencl_check(status, device->info.name, "clCreateContext");
}

/* On the caller's context if there is one, else on a new one. */
static int make(cl_context context, cl_device_id id, struct pinstage_device **out)
{
	struct ps_opencl_device *opencl = ps_device_new(&ps_opencl_backend, sizeof(*opencl));
	struct pinstage_device *device;
	cl_int status;
	int err;

	if (!opencl)
		return ps_fail_memory();
	device = &opencl->common;
	device->id = id;
	pthread_mutex_init(&opencl->commands_lock, NULL);
	STAILQ_INIT(&opencl->commands);
	set_name(device);
	err = check_version(device);
	if (!err)
		err = describe(device);
	if (!err)
		err = take_context(device, context);
	if (!err) {
		opencl->queue = ps_cl.CreateCommandQueue(device->context, id, 0, &status);
		err = ps_opencl_check(status, device->info.name, "clCreateCommandQueue");
	}
	if (err)
		pinstage_device_release(device);
	else
		*out = device;
	return err;
}

int ps_opencl_open(int number, struct pinstage_device **device)
{
	cl_device_id id;
	int err = choose(number, &id);

	return err ? err : make(NULL, id, device);
}

int ps_opencl_wrap(void *context, void *id, struct pinstage_device **device)
{
	cl_device_id members[MAX_DEVICES];
	size_t bytes = 0;
	int err = ps_opencl_load();

	if (!err)
		err = ps_opencl_check(ps_cl.GetContextInfo(context, CL_CONTEXT_DEVICES,
							   sizeof(members), members, &bytes),
				      "opencl", "clGetContextInfo");
	if (err)
		return err;
	for (size_t i = 0; i < bytes / sizeof(cl_device_id); i++)
		if (!id || members[i] == id)
			return make(context, members[i], device);
	return ps_fail(EINVAL,
		       "the OpenCL device is not in the context; pass one that is, or NULL");
}

int ps_opencl_find(uintptr_t memory, struct pinstage_device **device)
{
	cl_context context;
	int err = ps_opencl_load();

	if (!err)
		err = ps_opencl_check(ps_cl.GetMemObjectInfo((cl_mem)memory, CL_MEM_CONTEXT,
							     sizeof(cl_context), &context, NULL),
				      "opencl", "clGetMemObjectInfo");
	return err ? err : ps_opencl_wrap(context, NULL, device);
}

int ps_opencl_check_context(const struct pinstage_device *device, cl_context context,
			    const char *what)
{
	if (context != device->context)
		return ps_fail(EXDEV,
			       "the %s belongs to another context than %s; wrap that context", what,
			       device->info.name);
	return 0;
}

void ps_opencl_close(struct pinstage_device *device)
{
	ps_opencl_drop_commands(device);
	pthread_mutex_destroy(&((struct ps_opencl_device *)device)->commands_lock);
	if (ps_opencl_queue(device))
		ps_cl.ReleaseCommandQueue(ps_opencl_queue(device));
	if (device->context)
		ps_cl.ReleaseContext(device->context);
}
