/* SPDX-License-Identifier: MIT */
/* OpenCL calls that fail, and a count of references. The library gets these from dlsym(). */
#include "support/fault/inject.h"

#include "support/fault/signature.h"
#include "support/harness/check.h"

#include <CL/cl.h>
#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

#define FAILURE CL_OUT_OF_HOST_MEMORY
#define FAILS_NOW(name) call_fails("cl" #name, ENOMEM)

static atomic_int references;

int opencl_references(void)
{
	return references;
}

static cl_int count(cl_int status, int change)
{
	references += status == CL_SUCCESS ? change : 0;
	return status;
}

static void *refuse(cl_int *status)
{
	*status = FAILURE;
	return NULL;
}

static void *count_object(void *object)
{
	references += object != NULL;
	return object;
}

static cl_int claim_failure(const char *function, cl_int status)
{
	return status == CL_SUCCESS && call_fails(function, ENOMEM) ? FAILURE : status;
}

/* Each kind makes a result of the real call, or fails in its place. */
#define ASKS(name, call) (FAILS_NOW(name) ? FAILURE : (call))
#define CREATES(name, call) (FAILS_NOW(name) ? refuse(p1) : count_object(call))
#define RETAINS(name, call) ASKS(name, count(call, 1))
#define ENQUEUES(name, call) ASKS(name, count(call, p1 != NULL))

/* Nothing could make up for these, so they take effect and only claim to have failed. */
#define ENDS(name, call) claim_failure("cl" #name, call)
#define RELEASES(name, call) ENDS(name, count(call, -1))
#define UNMAPS(name, call) (p1 ? ENQUEUES(name, count(call, -1)) : RELEASES(name, call))

#define QUERY size_t, void *, size_t *
#define EVENTS cl_uint, const cl_event *, cl_event *
#define BOX const size_t *, const size_t *, const size_t *, size_t, size_t, size_t, size_t
#define NOTIFY(...) void(CL_CALLBACK *)(__VA_ARGS__, void *), void *

/* clang-format off */
#define FUNCTIONS(X) \
	X(ASKS, cl_int, BuildProgram, cl_program, cl_uint, const cl_device_id *, const char *, \
	  NOTIFY(cl_program)) \
	X(CREATES, cl_mem, CreateBuffer, cl_context, cl_mem_flags, size_t, void *, cl_int *) \
	X(CREATES, cl_command_queue, CreateCommandQueue, cl_context, cl_device_id, \
	  cl_command_queue_properties, cl_int *) \
	X(CREATES, cl_context, CreateContext, const cl_context_properties *, cl_uint, \
	  const cl_device_id *, NOTIFY(const char *, const void *, size_t), cl_int *) \
	X(CREATES, cl_mem, CreateImage, cl_context, cl_mem_flags, const cl_image_format *, \
	  const cl_image_desc *, void *, cl_int *) \
	X(CREATES, cl_kernel, CreateKernel, cl_program, const char *, cl_int *) \
	X(CREATES, cl_program, CreateProgramWithSource, cl_context, cl_uint, const char **, \
	  const size_t *, cl_int *) \
	X(CREATES, cl_mem, CreateSubBuffer, cl_mem, cl_mem_flags, cl_buffer_create_type, \
	  const void *, cl_int *) \
	X(ENQUEUES, cl_int, EnqueueBarrierWithWaitList, cl_command_queue, EVENTS) \
	X(ENQUEUES, cl_int, EnqueueCopyBuffer, cl_command_queue, cl_mem, cl_mem, size_t, size_t, \
	  size_t, EVENTS) \
	X(ENQUEUES, cl_int, EnqueueCopyBufferRect, cl_command_queue, cl_mem, cl_mem, BOX, EVENTS) \
	X(ENQUEUES, cl_int, EnqueueCopyBufferToImage, cl_command_queue, cl_mem, cl_mem, size_t, \
	  const size_t *, const size_t *, EVENTS) \
	X(ENQUEUES, cl_int, EnqueueCopyImage, cl_command_queue, cl_mem, cl_mem, const size_t *, \
	  const size_t *, const size_t *, EVENTS) \
	X(ENQUEUES, cl_int, EnqueueCopyImageToBuffer, cl_command_queue, cl_mem, cl_mem, \
	  const size_t *, const size_t *, size_t, EVENTS) \
	X(CREATES, void *, EnqueueMapBuffer, cl_command_queue, cl_mem, cl_bool, cl_map_flags, \
	  size_t, size_t, EVENTS, cl_int *) \
	X(ENQUEUES, cl_int, EnqueueMarkerWithWaitList, cl_command_queue, EVENTS) \
	X(ENQUEUES, cl_int, EnqueueNDRangeKernel, cl_command_queue, cl_kernel, cl_uint, \
	  const size_t *, const size_t *, const size_t *, EVENTS) \
	X(ENQUEUES, cl_int, EnqueueReadBuffer, cl_command_queue, cl_mem, cl_bool, size_t, size_t, \
	  void *, EVENTS) \
	X(ENQUEUES, cl_int, EnqueueReadBufferRect, cl_command_queue, cl_mem, cl_bool, BOX, void *, \
	  EVENTS) \
	X(ENQUEUES, cl_int, EnqueueReadImage, cl_command_queue, cl_mem, cl_bool, const size_t *, \
	  const size_t *, size_t, size_t, void *, EVENTS) \
	X(UNMAPS, cl_int, EnqueueUnmapMemObject, cl_command_queue, cl_mem, void *, EVENTS) \
	X(ENQUEUES, cl_int, EnqueueWriteBuffer, cl_command_queue, cl_mem, cl_bool, size_t, size_t, \
	  const void *, EVENTS) \
	X(ENQUEUES, cl_int, EnqueueWriteBufferRect, cl_command_queue, cl_mem, cl_bool, BOX, \
	  const void *, EVENTS) \
	X(ENQUEUES, cl_int, EnqueueWriteImage, cl_command_queue, cl_mem, cl_bool, const size_t *, \
	  const size_t *, size_t, size_t, const void *, EVENTS) \
	X(ENDS, cl_int, Finish, cl_command_queue) \
	X(ASKS, cl_int, Flush, cl_command_queue) \
	X(ASKS, cl_int, GetCommandQueueInfo, cl_command_queue, cl_command_queue_info, QUERY) \
	X(ASKS, cl_int, GetDeviceIDs, cl_platform_id, cl_device_type, cl_uint, cl_device_id *, \
	  cl_uint *) \
	X(ASKS, cl_int, GetDeviceInfo, cl_device_id, cl_device_info, QUERY) \
	X(ASKS, cl_int, GetEventInfo, cl_event, cl_event_info, QUERY) \
	X(ASKS, cl_int, GetImageInfo, cl_mem, cl_image_info, QUERY) \
	X(ASKS, cl_int, GetKernelWorkGroupInfo, cl_kernel, cl_device_id, \
	  cl_kernel_work_group_info, QUERY) \
	X(ASKS, cl_int, GetMemObjectInfo, cl_mem, cl_mem_info, QUERY) \
	X(ASKS, cl_int, GetPlatformIDs, cl_uint, cl_platform_id *, cl_uint *) \
	X(ASKS, cl_int, GetSupportedImageFormats, cl_context, cl_mem_flags, cl_mem_object_type, \
	  cl_uint, cl_image_format *, cl_uint *) \
	X(RELEASES, cl_int, ReleaseCommandQueue, cl_command_queue) \
	X(RELEASES, cl_int, ReleaseContext, cl_context) \
	X(RELEASES, cl_int, ReleaseEvent, cl_event) \
	X(RELEASES, cl_int, ReleaseKernel, cl_kernel) \
	X(RELEASES, cl_int, ReleaseMemObject, cl_mem) \
	X(RELEASES, cl_int, ReleaseProgram, cl_program) \
	X(RETAINS, cl_int, RetainCommandQueue, cl_command_queue) \
	X(RETAINS, cl_int, RetainContext, cl_context) \
	X(RETAINS, cl_int, RetainEvent, cl_event) \
	X(RETAINS, cl_int, RetainMemObject, cl_mem) \
	X(ASKS, cl_int, SetKernelArg, cl_kernel, cl_uint, size_t, const void *) \
	X(ASKS, cl_int, WaitForEvents, cl_uint, const cl_event *)
/* clang-format on */

#define DEFINE(kind, type, name, ...)                                \
	static type wrap_##name(PARAMETERS(__VA_ARGS__))             \
	{                                                            \
		return kind(name, cl##name(ARGUMENTS(__VA_ARGS__))); \
	}
FUNCTIONS(DEFINE)

__typeof__(dlsym) __real_dlsym, __wrap_dlsym;

void *__wrap_dlsym(void *library, const char *name)
{
#define ENTRY(kind, type, name, ...) { "cl" #name, (void *)wrap_##name },
	static const struct {
		const char *name;
		void *wrapper;
	} functions[] = { FUNCTIONS(ENTRY) };
	void *real = __real_dlsym(library, name);

	for (size_t i = 0; real && i < COUNT(functions); i++)
		if (strcmp(name, functions[i].name) == 0)
			return functions[i].wrapper;
	return real;
}
