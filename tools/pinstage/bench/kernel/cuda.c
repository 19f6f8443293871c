/* SPDX-License-Identifier: MIT */
#include "bench/kernel/backend.h"
#include "common/command.h"

#ifdef PS_HAVE_CUDA

#include <cuda.h>
#include <cudaTypedefs.h>
#include <pinstage/cuda.h>

/* Each function has the version of its typedef, and the suffix under which it is exported. */
#define FUNCTIONS(X)                   \
	X(ModuleLoadData, 2000, "")    \
	X(ModuleGetFunction, 2000, "") \
	X(ModuleUnload, 2000, "")      \
	X(LaunchKernel, 4000, "")      \
	X(StreamSynchronize, 2000, "") \
	X(EventCreate, 2000, "")       \
	X(EventRecord, 2000, "")       \
	X(EventElapsedTime, 2000, "")  \
	X(EventDestroy, 4000, "_v2")   \
	X(CtxPushCurrent, 4000, "_v2") \
	X(CtxPopCurrent, 4000, "_v2")  \
	X(GetErrorName, 6000, "")

struct cuda_kernel {
	struct kernel common;
	CUcontext context;
	CUmodule module;
	CUfunction function;
	CUevent before, after;
#define X(name, version, suffix) PFN_cu##name##_v##version name;
	FUNCTIONS(X)
#undef X
};

static void resolve_symbols(struct kernel *kernel)
{
	struct cuda_kernel *cu = (struct cuda_kernel *)kernel;

#define X(name, version, suffix) \
	cu->name = (PFN_cu##name##_v##version)kernel_symbol(kernel, "cu" #name suffix);
	FUNCTIONS(X)
#undef X
}

static int check_result(const struct cuda_kernel *cu, CUresult result, const char *call)
{
	const char *name = NULL;

	if (result == CUDA_SUCCESS)
		return STATUS_OK;
	cu->GetErrorName(result, &name);
	return fail("%s gave %s (%d); check dmesg for Xid errors, or leave the row out with --rows",
		    call, name ? name : "an unknown error", (int)result);
}

#define CALL(cu, name, ...) check_result(cu, (cu)->name(__VA_ARGS__), "cu" #name)

static int leave_context(const struct cuda_kernel *cu, int status)
{
	CUcontext popped;
	CUresult result = cu->CtxPopCurrent(&popped);

	return status ? status : check_result(cu, result, "cuCtxPopCurrent");
}

static int load_module(struct cuda_kernel *cu, const struct kernel_source *source)
{
	CUmodule module;
	CUresult result = cu->ModuleLoadData(&module, source->ptx);
	int status;

	if (result == CUDA_ERROR_JIT_COMPILER_NOT_FOUND ||
	    result == CUDA_ERROR_JIT_COMPILATION_DISABLED)
		return kernel_skip(&cu->common, "the driver's PTX compiler is absent or disabled");
	if (result != CUDA_SUCCESS)
		return check_result(cu, result, "cuModuleLoadData");
	cu->module = module;
	status = CALL(cu, ModuleGetFunction, &cu->function, module, source->name);
	if (!status)
		status = CALL(cu, EventCreate, &cu->before, CU_EVENT_DEFAULT);
	return status ? status : CALL(cu, EventCreate, &cu->after, CU_EVENT_DEFAULT);
}

static int compile_kernel(struct kernel *kernel, const struct kernel_source *source)
{
	struct cuda_kernel *cu = (struct cuda_kernel *)kernel;
	int status = check(pinstage_device_get_cuda(kernel->device, &cu->context));

	if (!status)
		status = CALL(cu, CtxPushCurrent, cu->context);
	return status ? status : leave_context(cu, load_module(cu, source));
}

static int value_of(const struct kernel *kernel, const struct kernel_argument *argument,
		    unsigned long long *value)
{
	if (argument->buffer)
		return check(pinstage_buffer_get_cuda(argument->buffer, value));
	if (argument->region)
		return check(pinstage_region_get_cuda(argument->region, kernel->device, value));
	*value = argument->number;
	return STATUS_OK;
}

static int launch_kernel(const struct cuda_kernel *cu, uint64_t groups, void **parameters,
			 double *profiled_seconds)
{
	float milliseconds = 0;
	int status = CALL(cu, EventRecord, cu->before, NULL);

	if (!status)
		status = CALL(cu, LaunchKernel, cu->function, (unsigned int)groups, 1, 1,
			      KERNEL_GROUP_THREADS, 1, 1, 0, NULL, parameters, NULL);
	if (!status)
		status = CALL(cu, EventRecord, cu->after, NULL);
	if (!status)
		status = CALL(cu, StreamSynchronize, NULL);
	if (status || !profiled_seconds)
		return status;
	status = CALL(cu, EventElapsedTime, &milliseconds, cu->before, cu->after);
	*profiled_seconds = milliseconds / 1e3;
	return status;
}

static int run_kernel(struct kernel *kernel, uint64_t groups,
		      const struct kernel_argument *arguments, unsigned int count,
		      double *profiled_seconds)
{
	struct cuda_kernel *cu = (struct cuda_kernel *)kernel;
	unsigned long long values[KERNEL_MAX_ARGUMENTS];
	void *parameters[KERNEL_MAX_ARGUMENTS];
	int status = STATUS_OK;

	for (unsigned int i = 0; !status && i < count; i++) {
		parameters[i] = &values[i];
		status = value_of(kernel, &arguments[i], &values[i]);
	}
	if (!status)
		status = CALL(cu, CtxPushCurrent, cu->context);
	return status ? status
		      : leave_context(cu, launch_kernel(cu, groups, parameters, profiled_seconds));
}

static void unload_module(struct kernel *kernel)
{
	struct cuda_kernel *cu = (struct cuda_kernel *)kernel;
	CUcontext popped;

	if (!cu->module || cu->CtxPushCurrent(cu->context) != CUDA_SUCCESS)
		return;
	if (cu->before)
		cu->EventDestroy(cu->before);
	if (cu->after)
		cu->EventDestroy(cu->after);
	cu->ModuleUnload(cu->module);
	cu->CtxPopCurrent(&popped);
}

const struct kernel_backend kernel_cuda = {
	.library = "libcuda.so.1",
	.struct_size = sizeof(struct cuda_kernel),
	.resolve = resolve_symbols,
	.compile = compile_kernel,
	.run = run_kernel,
	.close = unload_module,
};

#endif
