/* SPDX-License-Identifier: MIT */
#include "device/cuda/green.h"

/* Until this is set, no copy pays for asking the driver about its stream. */
static atomic_bool any_accepted;

/* NULL for any other stream. cuStreamGetCtx refuses some of these streams on some drivers. */
static CUcontext find_green_context(const struct pinstage_device *device, CUstream stream)
{
	struct CUgreenCtx_st *green = NULL;
	CUcontext context = NULL;

	if (!ps_cu.StreamGetGreenCtx ||
	    PS_CUDA_TRY(device, StreamGetGreenCtx, stream, &green) != CUDA_SUCCESS || !green ||
	    PS_CUDA_TRY(device, CtxFromGreenCtx, &context, green) != CUDA_SUCCESS)
		return NULL;
	return context;
}

/* A green context always belongs to the primary context of its GPU. */
bool ps_cuda_accept_green_stream(const struct pinstage_device *device, CUstream stream)
{
	const struct ps_cuda_device *cuda = ps_cuda_of(device);
	CUcontext context = find_green_context(device, stream);
	CUdevice handle;

	if (context == device->context)
		return true;
	if (!context || !cuda->retained ||
	    PS_CUDA_TRY_IN(context, CtxGetDevice, &handle) != CUDA_SUCCESS ||
	    handle != cuda->handle)
		return false;
	any_accepted = true;
	return true;
}

CUcontext ps_cuda_stream_context(const struct pinstage_device *device, CUstream stream)
{
	CUcontext context = any_accepted ? find_green_context(device, stream) : NULL;

	return context ? context : device->context;
}
