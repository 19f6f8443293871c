/* SPDX-License-Identifier: MIT */
/* What the devices say of themselves. */
#include "libcuda/standin.h"

#include <stdio.h>

void device_require(CUdevice device)
{
	if (device < 0 || device >= DEVICES)
		die("%d is not a device", device);
}

CUresult cuDeviceGetCount(int *count)
{
	ENTER(DeviceGetCount, CALL_ANYWHERE);
	*count = DEVICES;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
	ENTER(DeviceGet, CALL_ANYWHERE);
	if (ordinal < 0 || ordinal >= DEVICES)
		return CUDA_ERROR_INVALID_DEVICE;
	*device = ordinal;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
	ENTER(DeviceGetName, CALL_ANYWHERE);
	device_require(dev);
	snprintf(name, (size_t)len, "Stand-in GPU %d", dev);
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *pciBusId, int len, CUdevice dev)
{
	ENTER(DeviceGetPCIBusId, CALL_ANYWHERE);
	device_require(dev);
	snprintf(pciBusId, (size_t)len, "FFFF:F%d:00.0", dev);
	return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev)
{
	ENTER(DeviceTotalMem, CALL_ANYWHERE);
	device_require(dev);
	*bytes = settings.memory_bytes;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
	ENTER(DeviceGetAttribute, CALL_ANYWHERE);
	device_require(dev);
	switch (attrib) {
	case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
	case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
	case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
	case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
	case CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED:
	case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
	case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
		*pi = 1;
		return CUDA_SUCCESS;
	default:
		die("attribute %d is not implemented", attrib);
	}
}
