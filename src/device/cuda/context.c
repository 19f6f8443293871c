/* SPDX-License-Identifier: MIT */
#include "device/cuda/context.h"

#include <stdio.h>

/* For functions that need no context. */
#define CALL(device, function, ...) \
	ps_cuda_check(ps_cu.function(__VA_ARGS__), (device)->info.name, "cu" #function)

/* The thread is our own, and stays relaxed. */
static _Thread_local bool adopted;

/* In the default mode, our calls would spoil a graph capture on any of the caller's threads. */
static CUstreamCaptureMode relax(void)
{
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;

	ps_cu.ThreadExchangeStreamCaptureMode(&mode);
	return mode;
}

CUresult ps_cuda_enter(CUcontext context, struct ps_cuda_visit *visit)
{
	CUcontext current = NULL;
	CUresult result = ps_cu.CtxGetCurrent(&current);

	*visit = (struct ps_cuda_visit){ .mode = CU_STREAM_CAPTURE_MODE_RELAXED };
	if (result == CUDA_SUCCESS && current != context) {
		result = ps_cu.CtxPushCurrent(context);
		visit->pushed = result == CUDA_SUCCESS;
	}
	if (result == CUDA_SUCCESS && !adopted)
		visit->mode = relax();
	return result;
}

void ps_cuda_leave(struct ps_cuda_visit visit)
{
	CUcontext ours;

	if (visit.mode != CU_STREAM_CAPTURE_MODE_RELAXED)
		ps_cu.ThreadExchangeStreamCaptureMode(&visit.mode);
	if (visit.pushed)
		ps_cu.CtxPopCurrent(&ours);
}

void ps_cuda_adopt_thread(struct pinstage_device *device)
{
	ps_cu.CtxSetCurrent(device->context);
	relax();
	adopted = true;
}

int ps_cuda_attribute(const struct pinstage_device *device, CUdevice_attribute name,
		      uint64_t *value)
{
	int found = 0;
	int err = CALL(device, DeviceGetAttribute, &found, name, ps_cuda_of(device)->handle);

	*value = (uint64_t)found;
	return err;
}

static int describe(struct ps_cuda_device *cuda)
{
	struct pinstage_device *device = &cuda->common;
	struct pinstage_device_info *info = &device->info;
	char address[32];
	int read_only = 0, page_tables = 0;
	size_t total;
	int err;

	err = CALL(device, DeviceGetName, info->model, sizeof(info->model) - 1, cuda->handle);
	if (!err)
		err = CALL(device, DeviceTotalMem, &total, cuda->handle);
	if (!err)
		err = ps_cuda_attribute(device, CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT,
					&info->alignment);
	if (!err)
		err = ps_cuda_attribute(device, CU_DEVICE_ATTRIBUTE_MAX_PITCH, &cuda->max_pitch);
	if (err)
		return err;
	info->memory_bytes = total;
	info->max_buffer_bytes = total;
	if (ps_cu.DeviceGetPCIBusId(address, sizeof(address), cuda->handle) == CUDA_SUCCESS)
		ps_device_locate(device, address);
	ps_cu.DeviceGetAttribute(&read_only, CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED,
				 cuda->handle);
	/* A device that uses the host's page tables locks nothing, and would fault on a truncation.
	 */
	ps_cu.DeviceGetAttribute(&page_tables,
				 CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES,
				 cuda->handle);
	device->attach_pins = !page_tables;
	device->mapping_reader = read_only && !page_tables ? PS_MAPPING_BY_DMA : PS_MAPPING_UNREAD;
	return 0;
}

static void set_ordinal(struct ps_cuda_device *cuda, int ordinal)
{
	cuda->ordinal = ordinal;
	snprintf(cuda->common.info.name, sizeof(cuda->common.info.name), "cuda:%d", ordinal);
}

static int take_primary(struct ps_cuda_device *cuda, int ordinal)
{
	struct pinstage_device *device = &cuda->common;
	CUcontext context;
	int count, err;

	set_ordinal(cuda, ordinal);
	err = CALL(device, DeviceGetCount, &count);
	if (!err && ordinal >= count)
		return ps_fail(
			ENODEV,
			"there is no %s, as CUDA shows %d device%s; use a lower number or check "
			"CUDA_VISIBLE_DEVICES",
			device->info.name, count, count == 1 ? "" : "s");
	if (!err)
		err = CALL(device, DeviceGet, &cuda->handle, ordinal);
	if (!err)
		err = CALL(device, DevicePrimaryCtxRetain, &context, cuda->handle);
	if (err)
		return err;
	device->context = context;
	cuda->retained = true;
	return 0;
}

/* The last release of a primary context resets it, so a wrap holds its own reference. */
static void retain_if_primary(struct ps_cuda_device *cuda)
{
	CUcontext primary;
	unsigned int flags;
	int active = 0;

	ps_cu.DevicePrimaryCtxGetState(cuda->handle, &flags, &active);
	if (!active || ps_cu.DevicePrimaryCtxRetain(&primary, cuda->handle) != CUDA_SUCCESS)
		return;
	cuda->retained = primary == cuda->common.context;
	if (!cuda->retained)
		ps_cu.DevicePrimaryCtxRelease(cuda->handle);
}

static int take_context(struct ps_cuda_device *cuda, CUcontext context)
{
	struct pinstage_device *device = &cuda->common;
	CUdevice handle;
	int err;

	snprintf(device->info.name, sizeof(device->info.name), "cuda");
	device->context = context;
	err = PS_CUDA(device, CtxGetDevice, &cuda->handle);
	for (int ordinal = 0; !err; ordinal++) {
		err = CALL(device, DeviceGet, &handle, ordinal);
		if (!err && handle == cuda->handle) {
			set_ordinal(cuda, ordinal);
			retain_if_primary(cuda);
			break;
		}
	}
	return err;
}

/* On the caller's context if there is one, else on the primary context of the ordinal. */
static int make(CUcontext context, int ordinal, struct pinstage_device **device)
{
	struct ps_cuda_device *cuda;
	int err = ps_cuda_load();

	if (err)
		return err;
	cuda = ps_device_new(&ps_cuda_backend, sizeof(*cuda));
	if (!cuda)
		return ps_fail_memory();
	err = context ? take_context(cuda, context) : take_primary(cuda, ordinal);
	if (!err)
		err = describe(cuda);
	if (err)
		pinstage_device_release(&cuda->common);
	else
		*device = &cuda->common;
	return err;
}

int ps_cuda_open(int number, struct pinstage_device **device)
{
	return make(NULL, number < 0 ? 0 : number, device);
}

int ps_cuda_wrap(void *context, void *id, struct pinstage_device **device)
{
	(void)id;
	return make(context, 0, device);
}

void ps_cuda_close(struct pinstage_device *device)
{
	struct ps_cuda_device *cuda = (struct ps_cuda_device *)device;

	if (cuda->retained)
		ps_cu.DevicePrimaryCtxRelease(cuda->handle);
}

/* Retaining a primary context that is not active would make it. */
static CUresult synchronize_if_active(int ordinal)
{
	CUcontext primary;
	CUdevice handle;
	unsigned int flags;
	int active = 0;
	CUresult result = ps_cu.DeviceGet(&handle, ordinal);

	if (result == CUDA_SUCCESS)
		result = ps_cu.DevicePrimaryCtxGetState(handle, &flags, &active);
	if (result != CUDA_SUCCESS || !active)
		return result;
	result = ps_cu.DevicePrimaryCtxRetain(&primary, handle);
	if (result != CUDA_SUCCESS)
		return result;
	result = PS_CUDA_TRY_IN(primary, CtxSynchronize, );
	ps_cu.DevicePrimaryCtxRelease(handle);
	return result;
}

/* One GPU's failure is no reason to leave the others running. */
static int synchronize_all(void)
{
	int count = 0, err = ps_cuda_load();

	if (!err)
		err = ps_cuda_check(ps_cu.DeviceGetCount(&count), "cuda", "cuDeviceGetCount");
	for (int ordinal = 0; ordinal < count; ordinal++) {
		CUresult result = synchronize_if_active(ordinal);
		char name[32];

		snprintf(name, sizeof(name), "cuda:%d", ordinal);
		if (!err)
			err = ps_cuda_check(result, name, "cuCtxSynchronize");
	}
	return err;
}

/* Waiting for a primary context waits for its green contexts too. */
int ps_cuda_synchronize(struct pinstage_device *device)
{
	if (device)
		return PS_CUDA(device, CtxSynchronize, );
	return ps_cuda_in_use() ? synchronize_all() : 0;
}
