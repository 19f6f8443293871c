/* SPDX-License-Identifier: MIT */
#include "bench/kernel/backend.h"
#include "common/command.h"

#include <CL/cl.h>
#include <pinstage/opencl.h>
#include <stdlib.h>

#define FUNCTIONS(X)               \
	X(BuildProgram)            \
	X(CreateCommandQueue)      \
	X(CreateKernel)            \
	X(CreateProgramWithSource) \
	X(EnqueueNDRangeKernel)    \
	X(Finish)                  \
	X(GetEventProfilingInfo)   \
	X(GetProgramBuildInfo)     \
	X(ReleaseCommandQueue)     \
	X(ReleaseEvent)            \
	X(ReleaseKernel)           \
	X(ReleaseProgram)          \
	X(SetKernelArg)

struct opencl_kernel {
	struct kernel common;
	cl_command_queue queue;
	cl_program program;
	cl_kernel entry;
#define X(name) __typeof__(&cl##name) name; /* NOLINT(bugprone-macro-parentheses): a declarator */
	FUNCTIONS(X)
#undef X
};

static void resolve_symbols(struct kernel *kernel)
{
	struct opencl_kernel *cl = (struct opencl_kernel *)kernel;

#define X(name) cl->name = (__typeof__(&cl##name))kernel_symbol(kernel, "cl" #name);
	FUNCTIONS(X)
#undef X
}

static int check_code(cl_int code, const char *call)
{
	if (code == CL_SUCCESS)
		return STATUS_OK;
	return fail("%s gave error %d; check dmesg, or leave the row out with --rows", call, code);
}

#define CALL(cl, name, ...) check_code((cl)->name(__VA_ARGS__), "cl" #name)

/* A driver whose compiler is absent, or has nowhere to write, can still copy. */
static int skip_failed_build(struct opencl_kernel *cl, cl_device_id id, cl_int code)
{
	size_t bytes = 0;
	char *log;

	cl->GetProgramBuildInfo(cl->program, id, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
	log = calloc(1, bytes + 1);
	if (!log)
		return fail_memory();
	cl->GetProgramBuildInfo(cl->program, id, CL_PROGRAM_BUILD_LOG, bytes, log, NULL);
	kernel_skip(&cl->common, "clBuildProgram gave error %d%s%s", code, *log ? ": " : "", log);
	free(log);
	return STATUS_OK;
}

static int compile_kernel(struct kernel *kernel, const struct kernel_source *source)
{
	struct opencl_kernel *cl = (struct opencl_kernel *)kernel;
	const char *text = source->opencl;
	cl_context context;
	cl_device_id id;
	cl_int code;

	if (check(pinstage_device_get_opencl(kernel->device, &context, &id)))
		return STATUS_FAILED;
	cl->queue = cl->CreateCommandQueue(context, id, CL_QUEUE_PROFILING_ENABLE, &code);
	if (check_code(code, "clCreateCommandQueue"))
		return STATUS_FAILED;
	cl->program = cl->CreateProgramWithSource(context, 1, &text, NULL, &code);
	if (check_code(code, "clCreateProgramWithSource"))
		return STATUS_FAILED;
	code = cl->BuildProgram(cl->program, 1, &id, "", NULL, NULL);
	if (code != CL_SUCCESS)
		return skip_failed_build(cl, id, code);
	cl->entry = cl->CreateKernel(cl->program, source->name, &code);
	return check_code(code, "clCreateKernel");
}

static int set_argument(const struct opencl_kernel *cl, cl_uint index,
			const struct kernel_argument *argument)
{
	cl_mem memory;
	int err;

	if (argument->buffer)
		err = pinstage_buffer_get_opencl(argument->buffer, &memory);
	else if (argument->region)
		err = pinstage_region_get_opencl(argument->region, &memory);
	else
		return CALL(cl, SetKernelArg, cl->entry, index, sizeof(cl_ulong),
			    &argument->number);
	return err ? check(err) : CALL(cl, SetKernelArg, cl->entry, index, sizeof(cl_mem), &memory);
}

static int read_profile(const struct opencl_kernel *cl, cl_event event, double *seconds)
{
	cl_ulong start = 0, end = 0;
	int status = CALL(cl, GetEventProfilingInfo, event, CL_PROFILING_COMMAND_START,
			  sizeof(start), &start, NULL);

	if (!status)
		status = CALL(cl, GetEventProfilingInfo, event, CL_PROFILING_COMMAND_END,
			      sizeof(end), &end, NULL);
	*seconds = (double)(end - start) / 1e9;
	return status;
}

/* The driver chooses the size of a work-group, since not every device allows the same. */
static int run_kernel(struct kernel *kernel, uint64_t groups,
		      const struct kernel_argument *arguments, unsigned int count,
		      double *profiled_seconds)
{
	struct opencl_kernel *cl = (struct opencl_kernel *)kernel;
	size_t threads = groups * KERNEL_GROUP_THREADS;
	cl_event event;
	int status = STATUS_OK;

	for (unsigned int i = 0; !status && i < count; i++)
		status = set_argument(cl, i, &arguments[i]);
	if (!status)
		status = CALL(cl, EnqueueNDRangeKernel, cl->queue, cl->entry, 1, NULL, &threads,
			      NULL, 0, NULL, &event);
	if (status)
		return status;
	status = CALL(cl, Finish, cl->queue);
	if (!status && profiled_seconds)
		status = read_profile(cl, event, profiled_seconds);
	cl->ReleaseEvent(event);
	return status;
}

static void release_kernel(struct kernel *kernel)
{
	struct opencl_kernel *cl = (struct opencl_kernel *)kernel;

	if (cl->entry)
		cl->ReleaseKernel(cl->entry);
	if (cl->program)
		cl->ReleaseProgram(cl->program);
	if (cl->queue)
		cl->ReleaseCommandQueue(cl->queue);
}

struct _cl_command_queue *kernel_opencl_queue(const struct kernel *kernel)
{
	return ((const struct opencl_kernel *)kernel)->queue;
}

const struct kernel_backend kernel_opencl = {
	.library = "libOpenCL.so.1",
	.struct_size = sizeof(struct opencl_kernel),
	.resolve = resolve_symbols,
	.compile = compile_kernel,
	.run = run_kernel,
	.close = release_kernel,
};
