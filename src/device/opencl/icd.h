/* SPDX-License-Identifier: MIT */
/* The OpenCL ICD loader, opened at run time. */
#ifndef PS_DEVICE_OPENCL_ICD_H
#define PS_DEVICE_OPENCL_ICD_H

#include <CL/cl.h>
#include <CL/cl_gl.h>
#include <pinstage/device.h>

/* All of OpenCL 1.2. */
#define PS_OPENCL_FUNCTIONS(X)            \
	X(BuildProgram)                   \
	X(CreateBuffer)                   \
	X(CreateCommandQueue)             \
	X(CreateContext)                  \
	X(CreateImage)                    \
	X(CreateKernel)                   \
	X(CreateProgramWithSource)        \
	X(CreateSubBuffer)                \
	X(EnqueueBarrierWithWaitList)     \
	X(EnqueueCopyBuffer)              \
	X(EnqueueCopyBufferRect)          \
	X(EnqueueCopyBufferToImage)       \
	X(EnqueueCopyImage)               \
	X(EnqueueCopyImageToBuffer)       \
	X(EnqueueMapBuffer)               \
	X(EnqueueMarkerWithWaitList)      \
	X(EnqueueNDRangeKernel)           \
	X(EnqueueReadBuffer)              \
	X(EnqueueReadBufferRect)          \
	X(EnqueueReadImage)               \
	X(EnqueueUnmapMemObject)          \
	X(EnqueueWriteBuffer)             \
	X(EnqueueWriteBufferRect)         \
	X(EnqueueWriteImage)              \
	X(Finish)                         \
	X(Flush)                          \
	X(GetCommandQueueInfo)            \
	X(GetContextInfo)                 \
	X(GetDeviceIDs)                   \
	X(GetDeviceInfo)                  \
	X(GetEventInfo)                   \
	X(GetImageInfo)                   \
	X(GetKernelWorkGroupInfo)         \
	X(GetMemObjectInfo)               \
	X(GetPlatformIDs)                 \
	X(GetSupportedImageFormats)       \
	X(ReleaseCommandQueue)            \
	X(ReleaseContext)                 \
	X(ReleaseEvent)                   \
	X(ReleaseKernel)                  \
	X(ReleaseMemObject)               \
	X(ReleaseProgram)                 \
	X(RetainCommandQueue)             \
	X(RetainContext)                  \
	X(RetainEvent)                    \
	X(RetainMemObject)                \
	X(SetKernelArg)                   \
	X(SetMemObjectDestructorCallback) \
	X(WaitForEvents)

struct ps_opencl_loader {
#define X(name) __typeof__(&cl##name) name; /* NOLINT(bugprone-macro-parentheses): a declarator */
	PS_OPENCL_FUNCTIONS(X)
	X(CreateFromGLRenderbuffer) /* an extension, and NULL if the loader lacks it */
#undef X
};

/* Valid once ps_opencl_load() has succeeded. */
extern struct ps_opencl_loader ps_cl;

/* Opens the loader, once. -ENODEV if there is none to use. */
int ps_opencl_load(void);

/* 0 for CL_SUCCESS. Otherwise words the failure of the named call and gives its errno. */
int ps_opencl_check(cl_int status, const char *device, const char *call);

/* The same where the call needs so many bytes of the device, and any lack of resources is that. */
int ps_opencl_check_room(cl_int status, const struct pinstage_device_info *device, const char *call,
			 uint64_t bytes);

/* Waits for a command. If that has failed, this is its own status, and not that of the wait. */
cl_int ps_opencl_wait(cl_event event);

/* Calls a function that returns its status, and gives 0 or an error that has been worded. */
#define PS_OPENCL(device, function, ...) \
	ps_opencl_check(ps_cl.function(__VA_ARGS__), (device)->info.name, "cl" #function)

/* What errors call a command that was taken, and has failed. */
#define PS_OPENCL_COMMAND "a queued command"

#define PS_OPENCL_WAIT(device, event) \
	ps_opencl_check(ps_opencl_wait(event), (device)->info.name, PS_OPENCL_COMMAND)

#endif
