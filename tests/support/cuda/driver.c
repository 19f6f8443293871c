/* SPDX-License-Identifier: MIT */
#include "support/cuda/driver.h"

#include "support/device/native.h"
#include "support/device/objects.h"
#include "support/harness/scope.h"

#include <dlfcn.h>
#include <semaphore.h>

struct cuda_driver cu;

/* Something that can be released only in its context. */
struct held {
	CUcontext context;
	CUstream stream;
	CUdeviceptr pointer;
};

void *cuda_look_up(const char *name, int version)
{
	void *function = NULL;

	CU(GetProcAddress(name, &function, version, CU_GET_PROC_ADDRESS_DEFAULT, NULL));
	CHECK(function);
	return function;
}

void require_cuda(void)
{
	void *library;

	require_backend(PINSTAGE_BACKEND_CUDA);
	if (cu.Init)
		return;
	library = dlopen("libcuda.so.1", RTLD_NOW);
	CHECK(library);
	cu.GetProcAddress = (PFN_cuGetProcAddress_v12000)dlsym(library, "cuGetProcAddress_v2");
	CHECK(cu.GetProcAddress);
#define X(name, version) cu.name = (PFN_cu##name##_v##version)cuda_look_up("cu" #name, version);
	STANDIN_FUNCTIONS(X)
#undef X
	cu.CtxCreate =
		(PFN_cuCtxCreate_v3020)cuda_look_up("cuCtxCreate", STANDIN_CTX_CREATE_VERSION);
	CU(Init(0));
}

CUcontext cuda_context_of(const struct pinstage_device *device)
{
	CUcontext context;

	OK(pinstage_device_get_cuda(device, &context));
	return context;
}

static void release_primary(void *context)
{
	CUdevice device;

	CU_IN(context, CtxGetDevice(&device));
	CU(DevicePrimaryCtxRelease(device));
}

CUcontext cuda_retain_primary(int ordinal)
{
	CUcontext context;
	CUdevice device;

	CU(DeviceGet(&device, ordinal));
	CU(DevicePrimaryCtxRetain(&context, device));
	return own(context, release_primary);
}

static void destroy_context(void *context)
{
	CU(CtxDestroy(context));
}

CUcontext cuda_make_context(void)
{
	CUcontext context;
	CUdevice device;

	CU(DeviceGet(&device, 0));
	CU(CtxCreate(&context, 0, device));
	CU(CtxPopCurrent(&context));
	return own(context, destroy_context);
}

static void release_held(void *object)
{
	struct held *held = object;

	if (held->stream)
		CU_IN(held->context, StreamDestroy(held->stream));
	else
		CU_IN(held->context, MemFree(held->pointer));
}

static void own_held(struct held held)
{
	struct held *copy = own_memory(sizeof(*copy));

	*copy = held;
	own(copy, release_held);
}

CUstream cuda_make_stream(CUcontext context)
{
	CUstream stream;

	CU_IN(context, StreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	own_held((struct held){ .context = context, .stream = stream });
	return stream;
}

CUdeviceptr cuda_own_memory(CUcontext context, CUdeviceptr pointer)
{
	own_held((struct held){ .context = context, .pointer = pointer });
	return pointer;
}

CUdeviceptr cuda_make_memory(CUcontext context, size_t size)
{
	CUdeviceptr pointer;

	CU_IN(context, MemAlloc(&pointer, size));
	return cuda_own_memory(context, pointer);
}

uint8_t *cuda_read(CUcontext context, CUdeviceptr pointer, size_t size)
{
	uint8_t *bytes = own_memory(size);

	CU_IN(context, MemcpyDtoH(bytes, pointer, size));
	return bytes;
}

static struct pinstage_device *make_foreign_device(void)
{
	struct pinstage_device *device;

	require_cuda();
	OK(pinstage_device_wrap_cuda(cuda_make_context(), &device));
	return own_device(device);
}

static struct side_stream make_stream(struct pinstage_device *device)
{
	struct side_stream side = { .device = device };

	require_cuda();
	side.native = cuda_make_stream(cuda_context_of(device));
	OK(pinstage_stream_wrap_cuda(device, side.native, &side.stream));
	own_stream(side.stream);
	return side;
}

static sem_t blocker;

__attribute__((constructor)) static void init_blocker(void)
{
	sem_init(&blocker, 0, 0);
}

static void wait_until_unblocked(void *unused)
{
	(void)unused;
	while (sem_wait(&blocker) != 0)
		;
}

static void block(const struct side_stream *side)
{
	CU_IN(cuda_context_of(side->device),
	      LaunchHostFunc(side->native, wait_until_unblocked, NULL));
}

static void unblock(void)
{
	sem_post(&blocker);
}

static void fill(const struct side_stream *side, struct pinstage_buffer *buffer, uint8_t value)
{
	CUdeviceptr pointer;

	OK(pinstage_buffer_get_cuda(buffer, &pointer));
	CU_IN(cuda_context_of(side->device),
	      MemsetD8Async(pointer, value, pinstage_buffer_size(buffer), side->native));
}

static void finish(const struct side_stream *side)
{
	CU_IN(cuda_context_of(side->device), StreamSynchronize(side->native));
}

const struct native_ops cuda_ops = {
	make_foreign_device, make_stream, block, unblock, fill, finish,
};
