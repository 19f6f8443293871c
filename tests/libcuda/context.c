/* SPDX-License-Identifier: MIT */
/* Primary and other contexts, and each thread's stack of them. */
#include "libcuda/standin.h"

#define MAX_CONTEXTS 64
#define MAX_DEPTH 16

/* The primary ones come first. No place is used twice, so a stale handle is always noticed. */
static struct CUctx_st contexts[MAX_CONTEXTS];
static int contexts_used = DEVICES;

/* The bottom is for cuCtxSetCurrent alone. */
static _Thread_local CUcontext stack[MAX_DEPTH];
static _Thread_local int depth;

static _Atomic uint64_t synchronizations[DEVICES];

static CUcontext require_live(CUcontext context)
{
	for (int i = 0; i < contexts_used; i++)
		if (context == &contexts[i] && context->live)
			return context;
	die("%p is not a live context", (void *)context);
}

CUcontext context_current(void)
{
	if (!stack[depth])
		die("no context is current");
	return require_live(stack[depth]);
}

void context_require(CUcontext owner, const char *thing)
{
	if (owner != context_current())
		die("wrong context: the %s belongs to another", thing);
}

CUcontext context_of_memory(void)
{
	CUcontext context = context_current();

	return context->primary ? context->primary : context;
}

void context_require_memory(CUcontext owner, const char *thing)
{
	if (owner != context_of_memory())
		die("wrong context: the %s belongs to another", thing);
}

uint64_t context_synchronizations(int device)
{
	device_require(device);
	return synchronizations[device];
}

void context_enter(CUcontext context)
{
	stack[depth] = context;
}

static void start(CUcontext context, CUdevice device)
{
	context->live = true;
	context->device = device;
	context->legacy = stream_create(context, true);
}

static void end(CUcontext context)
{
	ledger_check(context);
	context->live = false;
	stream_destroy(context->legacy);
}

static void push(CUcontext context)
{
	if (depth + 1 == MAX_DEPTH)
		die("%d contexts were pushed and not popped", depth);
	stack[++depth] = context;
	ledger_add(NULL, PUSHES, 1);
}

static CUcontext pop(void)
{
	if (!depth)
		die("a pop without a push");
	ledger_add(NULL, PUSHES, -1);
	return stack[depth--];
}

static CUcontext retain_primary(CUdevice device)
{
	device_require(device);
	if (contexts[device].retains++ == 0)
		start(&contexts[device], device);
	ledger_add(NULL, PRIMARY_RETAINS, 1);
	return &contexts[device];
}

static void release_primary(CUdevice device)
{
	device_require(device);
	if (!contexts[device].retains)
		die("a release without a retain");
	if (--contexts[device].retains == 0)
		end(&contexts[device]);
	ledger_add(NULL, PRIMARY_RETAINS, -1);
}

CUcontext context_create_green(CUdevice device)
{
	CUcontext context;

	if (contexts_used == MAX_CONTEXTS)
		return NULL;
	context = &contexts[contexts_used++];
	context->primary = retain_primary(device);
	start(context, device);
	return context;
}

void context_destroy_green(CUcontext context)
{
	end(require_live(context));
	release_primary(context->device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
	ENTER(DevicePrimaryCtxRetain, CALL_ANYWHERE);
	*pctx = retain_primary(dev);
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev)
{
	ENTER(DevicePrimaryCtxRelease, CALL_ANYWHERE);
	release_primary(dev);
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned *flags, int *active)
{
	ENTER(DevicePrimaryCtxGetState, CALL_ANYWHERE);
	device_require(dev);
	*flags = 0;
	*active = contexts[dev].live;
	return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device)
{
	ENTER(CtxCreate, CALL_ANYWHERE);
	(void)flags;
	device_require(device);
	if (contexts_used == MAX_CONTEXTS)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*context = &contexts[contexts_used++];
	start(*context, device);
	push(*context);
	ledger_add(NULL, CONTEXTS, 1);
	return CUDA_SUCCESS;
}

CUresult cuCtxDestroy(CUcontext ctx)
{
	ENTER(CtxDestroy, CALL_ANYWHERE);
	if (require_live(ctx)->retains)
		die("a primary context cannot be destroyed");
	end(ctx);
	if (depth && stack[depth] == ctx)
		pop();
	ledger_add(NULL, CONTEXTS, -1);
	return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx)
{
	ENTER(CtxPushCurrent, CALL_ANYWHERE);
	push(require_live(ctx));
	return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx)
{
	ENTER(CtxPopCurrent, CALL_ANYWHERE);
	CUcontext popped = pop();

	if (pctx)
		*pctx = popped;
	return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
	ENTER(CtxSetCurrent, CALL_ANYWHERE);
	if (!ctx && depth)
		pop();
	else
		stack[depth] = ctx ? require_live(ctx) : NULL;
	return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
	ENTER(CtxGetCurrent, CALL_ANYWHERE);
	*pctx = stack[depth];
	return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
	ENTER(CtxGetDevice, CALL_IN_CONTEXT);
	*device = context_current()->device;
	return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
	ENTER(CtxSynchronize, CALL_IN_CONTEXT);
	if (streams_capturing(context_current()))
		return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
	synchronizations[context_current()->device]++;
	streams_drain(context_current());
	return completion_result();
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
	static _Thread_local CUstreamCaptureMode current = CU_STREAM_CAPTURE_MODE_GLOBAL;
	CUstreamCaptureMode before = current;

	call_count();
	current = *mode;
	*mode = before;
	return CUDA_SUCCESS;
}
