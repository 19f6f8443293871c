/* SPDX-License-Identifier: MIT */
#include "device/opencl/icd.h"

#include "base/arith.h"
#include "base/error.h"

#include <dlfcn.h>
#include <pthread.h>

struct ps_opencl_loader ps_cl;

static struct ps_error load_error;

static void *resolve(void *library, const char *name, int *err)
{
	void *function = dlsym(library, name);

	if (!function)
		*err = ps_fail(ENODEV, "no opencl device: libOpenCL lacks %s; update it", name);
	return function;
}

static int load(void)
{
	void *library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
	int err = 0;

	if (!library)
		return ps_fail(
			ENODEV,
			"no opencl device: %s; install an ICD loader (ocl-icd-libopencl1) or use "
			"the cuda or host device",
			dlerror());
#define X(name) ps_cl.name = (__typeof__(&cl##name))resolve(library, "cl" #name, &err);
	X(CreateFromGLRenderbuffer)
	err = 0;
	PS_OPENCL_FUNCTIONS(X)
#undef X
	return err;
}

static void load_once(void)
{
	ps_error_save(&load_error, load());
}

int ps_opencl_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load_once);
	return ps_error_raise(&load_error);
}

#define STATUS(name, errnum, remedy)        \
	{                                   \
		name, errnum, #name, remedy \
	}
#define NEEDS_MEMORY "free some memory or ask for less"
#define NEEDS_HANDLE "check the handle that was wrapped"
#define NEEDS_CARE "check the program's other OpenCL work, and dmesg"

static const struct meaning {
	cl_int status;
	int errnum;
	const char *name, *remedy;
} meanings[] = {
	STATUS(CL_MEM_OBJECT_ALLOCATION_FAILURE, ENOMEM, NEEDS_MEMORY),
	STATUS(CL_OUT_OF_HOST_MEMORY, ENOMEM, NEEDS_MEMORY),
	STATUS(CL_INVALID_BUFFER_SIZE, ENOMEM, NEEDS_MEMORY),
	STATUS(CL_INVALID_CONTEXT, EINVAL, NEEDS_HANDLE),
	STATUS(CL_INVALID_DEVICE, EINVAL, NEEDS_HANDLE),
	STATUS(CL_INVALID_EVENT, EINVAL, NEEDS_HANDLE),
	STATUS(CL_INVALID_MEM_OBJECT, EINVAL, NEEDS_HANDLE),
	STATUS(CL_INVALID_GL_OBJECT, EINVAL, "check that the renderbuffer has storage"),
	STATUS(CL_INVALID_IMAGE_FORMAT_DESCRIPTOR, ENOTSUP, "use another format"),
	STATUS(CL_IMAGE_FORMAT_NOT_SUPPORTED, ENOTSUP, "use another format"),
	STATUS(CL_INVALID_IMAGE_SIZE, ERANGE, "use a smaller image"),
	STATUS(CL_MEM_COPY_OVERLAP, EINVAL, "copy through another buffer"),
	STATUS(CL_INVALID_OPERATION, EIO, "check the buffer's CL_MEM_HOST_* flags"),
	STATUS(CL_OUT_OF_RESOURCES, EIO, NEEDS_CARE),
	STATUS(CL_DEVICE_NOT_AVAILABLE, EIO, NEEDS_CARE),
	STATUS(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, EIO, NEEDS_CARE),
	/* Queues are retained, so this one has gone with its device. */
	STATUS(CL_INVALID_COMMAND_QUEUE, EIO, NEEDS_CARE),
};

static struct meaning meaning_of(cl_int status)
{
	for (size_t i = 0; i < PS_COUNT(meanings); i++)
		if (meanings[i].status == status)
			return meanings[i];
	return (struct meaning){ status, EIO, "an error", NEEDS_CARE };
}

int ps_opencl_check(cl_int status, const char *device, const char *call)
{
	struct meaning meaning;

	if (status == CL_SUCCESS)
		return 0;
	meaning = meaning_of(status);
	return ps_fail(meaning.errnum, "%s: %s gave %s (%d); %s", device, call, meaning.name,
		       status, meaning.remedy);
}

int ps_opencl_check_room(cl_int status, const struct pinstage_device_info *device, const char *call,
			 uint64_t bytes)
{
	struct meaning meaning = meaning_of(status);

	if (meaning.errnum != ENOMEM && status != CL_OUT_OF_RESOURCES)
		return ps_opencl_check(status, device->name, call);
	return ps_fail(ENOMEM,
		       "%s does not fit in what is free of the %s on %s, where %s gave %s (%d); "
		       "free some or load it in parts",
		       PS_SIZE(bytes), PS_SIZE(device->memory_bytes), device->name, call,
		       meaning.name, status);
}

cl_int ps_opencl_wait(cl_event event)
{
	cl_int status = ps_cl.WaitForEvents(1, &event), own = CL_COMPLETE;

	if (status == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
		ps_cl.GetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(own), &own,
				   NULL);
	return own < 0 ? own : status;
}
