/* SPDX-License-Identifier: MIT */
#include "device/cuda/attach.h"

#include "base/arith.h"
#include "device/cuda/context.h"
#include "os/limits.h"

static const struct {
	uint64_t ours;
	unsigned int registered, allocated;
} all_flags[] = {
	{ PINSTAGE_REGION_READ_ONLY, CU_MEMHOSTREGISTER_READ_ONLY, 0 },
	{ PINSTAGE_REGION_PORTABLE, CU_MEMHOSTREGISTER_PORTABLE, CU_MEMHOSTALLOC_PORTABLE },
	{ PINSTAGE_REGION_DEVICE_MAPPED, CU_MEMHOSTREGISTER_DEVICEMAP, CU_MEMHOSTALLOC_DEVICEMAP },
	{ PINSTAGE_REGION_WRITE_COMBINED, 0, CU_MEMHOSTALLOC_WRITECOMBINED },
};

static unsigned int driver_flags(uint64_t ours, bool allocated)
{
	unsigned int flags = 0;

	for (size_t i = 0; i < PS_COUNT(all_flags); i++)
		if (ours & all_flags[i].ours)
			flags |= allocated ? all_flags[i].allocated : all_flags[i].registered;
	return flags;
}

static uint64_t each_registration(const struct ps_registration *registration)
{
	return registration->stride ? registration->stride : registration->bytes;
}

/* Were a registered address used again, the driver would copy from the pages that it once had. */
static bool unregister(struct pinstage_device *device, const struct ps_registration *registration,
		       uint64_t bytes)
{
	bool all = true;

	for (uint64_t at = 0; at < bytes; at += each_registration(registration))
		all &= PS_CUDA_TRY(device, MemHostUnregister, registration->data + at) ==
		       CUDA_SUCCESS;
	return all;
}

static int register_all(struct pinstage_device *device, const struct ps_registration *registration)
{
	uint64_t each = each_registration(registration);

	for (uint64_t at = 0; at < registration->bytes; at += each) {
		int err = PS_CUDA(device, MemHostRegister, registration->data + at,
				  ps_min(each, registration->bytes - at),
				  driver_flags(registration->flags, false));

		if (err) {
			unregister(device, registration, at);
			return err;
		}
	}
	return 0;
}

int ps_cuda_attach(struct pinstage_device *device, struct ps_registration *registration)
{
	int err = register_all(device, registration);

	while (err && registration->divisible &&
	       each_registration(registration) > PS_SMALLEST_STRIDE) {
		registration->stride =
			UINT64_C(1) << (63 - __builtin_clzll(each_registration(registration) - 1));
		err = register_all(device, registration);
	}
	return err;
}

/* The driver packs small allocations closely. One that it has not aligned is made again, larger. */
static int allocate_aligned(struct pinstage_device *device, struct ps_registration *registration)
{
	unsigned int flags = driver_flags(registration->flags, true);
	uint64_t page = ps_page_size();
	int err = PS_CUDA(device, MemHostAlloc, &registration->handle, registration->bytes, flags);

	if (!err && (uintptr_t)registration->handle % page) {
		PS_CUDA_TRY(device, MemFreeHost, registration->handle);
		err = PS_CUDA(device, MemHostAlloc, &registration->handle,
			      registration->bytes + page, flags);
	}
	if (!err)
		registration->data = (char *)ps_round_up((uintptr_t)registration->handle, page);
	return err;
}

int ps_cuda_attach_new(struct pinstage_device *device, struct ps_registration *registration)
{
	unsigned int flags = 0;
	int err = allocate_aligned(device, registration);

	if (err)
		return err;
	err = PS_CUDA(device, MemHostGetFlags, &flags, registration->handle);
	if (err)
		PS_CUDA_TRY(device, MemFreeHost, registration->handle);
	registration->flags = PINSTAGE_REGION_FROM_DRIVER;
	for (size_t i = 0; i < PS_COUNT(all_flags); i++)
		if (flags & all_flags[i].allocated)
			registration->flags |= all_flags[i].ours;
	return err;
}

bool ps_cuda_detach(struct pinstage_device *device, const struct ps_registration *registration)
{
	if (registration->flags & PINSTAGE_REGION_FROM_DRIVER)
		return PS_CUDA_TRY(device, MemFreeHost, registration->handle) == CUDA_SUCCESS;
	return unregister(device, registration, registration->bytes);
}

int ps_cuda_attached_native(struct pinstage_device *device,
			    const struct ps_registration *registration, uintptr_t *native)
{
	CUdeviceptr pointer = 0;
	int err;

	if (!(registration->flags & PINSTAGE_REGION_DEVICE_MAPPED))
		return ps_fail(
			EINVAL,
			"kernels cannot address it; make it with PINSTAGE_REGION_DEVICE_MAPPED");
	err = PS_CUDA(device, MemHostGetDevicePointer, &pointer, registration->data, 0);
	*native = pointer;
	return err;
}
