/* SPDX-License-Identifier: MIT */
/*
 * Green contexts. Each has streams and events of its own, and uses the memory of its primary
 * context. Its handle is no CUcontext until it has been converted.
 */
#include "libcuda/standin.h"

#if CUDA_VERSION >= 12050

#define MULTIPROCESSORS 132

struct CUgreenCtx_st {
	CUcontext context;
};

struct CUdevResourceDesc_st {
	char unused;
};

static struct CUgreenCtx_st greens[64];
static size_t greens_used;
static struct CUdevResourceDesc_st description;

static CUcontext require_green(CUgreenCtx green)
{
	for (size_t i = 0; i < greens_used; i++)
		if (green == &greens[i] && green->context->live)
			return green->context;
	die("%p is not a live green context", (void *)green);
}

CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource *resource, CUdevResourceType type)
{
	ENTER(DeviceGetDevResource, CALL_ANYWHERE);
	device_require(device);
	*resource = (CUdevResource){ .type = type, .sm.smCount = MULTIPROCESSORS };
	return CUDA_SUCCESS;
}

CUresult cuDevSmResourceSplitByCount(CUdevResource *result, unsigned *nbGroups,
				     const CUdevResource *input, CUdevResource *remaining,
				     unsigned useFlags, unsigned minCount)
{
	ENTER(DevSmResourceSplitByCount, CALL_ANYWHERE);
	if (!result || *nbGroups != 1 || remaining || useFlags || minCount > input->sm.smCount)
		die("only one plain group is implemented");
	*result = (CUdevResource){ .type = input->type, .sm.smCount = minCount };
	return CUDA_SUCCESS;
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc *phDesc, CUdevResource *resources,
				   unsigned nbResources)
{
	ENTER(DevResourceGenerateDesc, CALL_ANYWHERE);
	if (nbResources != 1 || resources->type != CU_DEV_RESOURCE_TYPE_SM)
		return CUDA_ERROR_INVALID_VALUE;
	*phDesc = &description;
	return CUDA_SUCCESS;
}

CUresult cuGreenCtxCreate(CUgreenCtx *phCtx, CUdevResourceDesc desc, CUdevice dev, unsigned flags)
{
	ENTER(GreenCtxCreate, CALL_ANYWHERE);
	if (desc != &description || flags != CU_GREEN_CTX_DEFAULT_STREAM)
		return CUDA_ERROR_INVALID_VALUE;
	greens[greens_used].context = context_create_green(dev);
	if (!greens[greens_used].context)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*phCtx = &greens[greens_used++];
	return CUDA_SUCCESS;
}

CUresult cuGreenCtxDestroy(CUgreenCtx hCtx)
{
	ENTER(GreenCtxDestroy, CALL_ANYWHERE);
	context_destroy_green(require_green(hCtx));
	return CUDA_SUCCESS;
}

CUresult cuCtxFromGreenCtx(CUcontext *pContext, CUgreenCtx hCtx)
{
	ENTER(CtxFromGreenCtx, CALL_ANYWHERE);
	*pContext = require_green(hCtx);
	return CUDA_SUCCESS;
}

CUresult cuGreenCtxStreamCreate(CUstream *phStream, CUgreenCtx greenCtx, unsigned flags,
				int priority)
{
	ENTER(GreenCtxStreamCreate, CALL_ANYWHERE);
	(void)priority;
	if (flags != CU_STREAM_NON_BLOCKING)
		return CUDA_ERROR_INVALID_VALUE;
	ledger_add(require_green(greenCtx), STREAMS, 1);
	*phStream = stream_create(greenCtx->context, false);
	return CUDA_SUCCESS;
}

CUresult cuStreamGetGreenCtx(CUstream hStream, CUgreenCtx *phCtx)
{
	ENTER(StreamGetGreenCtx, CALL_ANYWHERE);
	*phCtx = NULL;
	for (size_t i = 0; i < greens_used; i++)
		if (greens[i].context == stream_context(hStream))
			*phCtx = &greens[i];
	return CUDA_SUCCESS;
}

#endif
