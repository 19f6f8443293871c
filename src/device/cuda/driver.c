/* SPDX-License-Identifier: MIT */
#include "device/cuda/driver.h"

#include "base/error.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#define LIBRARY "libcuda.so.1"
#define GREEN_CONTEXTS_VERSION 12040
#define OTHER_DEVICES "or use the opencl or host device"

struct ps_cuda_driver ps_cu;

static struct ps_error load_error;

/* The process in which the driver is known to be initialised. Its children cannot use it. */
static _Atomic pid_t initialised_in;

static const char *error_name(CUresult result)
{
	const char *name = NULL;

	return ps_cu.GetErrorName(result, &name) == CUDA_SUCCESS && name ? name
									 : "an unknown error";
}

/* A symbol that the driver lacks gives success and NULL. */
static void *resolve(PFN_cuGetProcAddress_v12000 get, const char *name, int version, int *err)
{
	void *function = NULL;

	if (get(name, &function, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL) || !function)
		*err = ps_fail(ENODEV, "no cuda device: the NVIDIA driver lacks %s; update it",
			       name);
	return function;
}

static void resolve_green_contexts(PFN_cuGetProcAddress_v12000 get)
{
	int err = 0;
	void *of_stream = resolve(get, "cuStreamGetGreenCtx", GREEN_CONTEXTS_VERSION, &err);
	void *convert = resolve(get, "cuCtxFromGreenCtx", GREEN_CONTEXTS_VERSION, &err);

	if (err)
		return;
	ps_cu.StreamGetGreenCtx = (__typeof__(ps_cu.StreamGetGreenCtx))of_stream;
	ps_cu.CtxFromGreenCtx = (__typeof__(ps_cu.CtxFromGreenCtx))convert;
}

static int load(void)
{
	void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
	PFN_cuGetProcAddress_v12000 get;
	CUresult result;
	int err = 0;

	if (!library)
		return ps_fail(ENODEV,
			       "no cuda device: %s; install the NVIDIA driver " OTHER_DEVICES,
			       dlerror());
	get = (PFN_cuGetProcAddress_v12000)dlsym(library, "cuGetProcAddress_v2");
	if (!get)
		return ps_fail(ENODEV, "no cuda device: the NVIDIA driver is older than CUDA 12.0; "
				       "update it " OTHER_DEVICES);
#define X(name, version) \
	ps_cu.name = (PFN_cu##name##_v##version)resolve(get, "cu" #name, version, &err);
	PS_CUDA_REFERENCE_FUNCTIONS(X)
	ps_cu.has_references = !err;
	err = 0;
	PS_CUDA_FUNCTIONS(X)
#undef X
	if (err)
		return err;
	resolve_green_contexts(get);
	result = ps_cu.Init(0);
	if (result != CUDA_SUCCESS)
		return ps_fail(ENODEV,
			       "no cuda device: cuInit gave %s (%d); check nvidia-smi and "
			       "CUDA_VISIBLE_DEVICES, " OTHER_DEVICES,
			       error_name(result), result);
	initialised_in = getpid();
	return 0;
}

static void load_once(void)
{
	ps_error_save(&load_error, load());
}

int ps_cuda_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load_once);
	return ps_error_raise(&load_error);
}

static int read_load_count(struct dl_phdr_info *info, size_t size, void *count)
{
	(void)size;
	*(uint64_t *)count = info->dlpi_adds;
	return 1;
}

/* A miss searches the disk, so it is repeated only after the process has loaded another library. */
static void *find_loaded_driver(void)
{
	static _Atomic uint64_t missed_at;
	static void *_Atomic library;
	uint64_t loads = 0;
	void *found = library;

	if (found)
		return found;
	dl_iterate_phdr(read_load_count, &loads);
	if (loads == missed_at)
		return NULL;
	found = dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD);
	if (found)
		library = found;
	else
		missed_at = loads;
	return found;
}

bool ps_cuda_in_use(void)
{
	PFN_cuDeviceGetCount_v2000 count_devices;
	void *library;
	int count;

	if (initialised_in)
		return initialised_in == getpid();
	library = find_loaded_driver();
	count_devices =
		library ? (PFN_cuDeviceGetCount_v2000)dlsym(library, "cuDeviceGetCount") : NULL;
	if (!count_devices || count_devices(&count) != CUDA_SUCCESS)
		return false;
	initialised_in = getpid();
	return true;
}

int ps_cuda_check(CUresult result, const char *device, const char *call)
{
	const char *remedy = "check the program's other CUDA work, and dmesg for Xid errors";
	int errnum = EIO;

	switch (result) {
	case CUDA_SUCCESS:
		return 0;
	case CUDA_ERROR_OUT_OF_MEMORY:
		errnum = ENOMEM;
		remedy = "free some memory or ask for less";
		break;
	case CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED:
		errnum = EEXIST;
		remedy = "the program has pinned some of this memory already, so use it as it is";
		break;
	case CUDA_ERROR_NOT_SUPPORTED:
		errnum = ENOTSUP;
		remedy = "this device or driver cannot do that";
		break;
	case CUDA_ERROR_NOT_INITIALIZED:
		remedy = "CUDA cannot be used after fork(), so start the child with exec";
		break;
	case CUDA_ERROR_ASSERT:
	case CUDA_ERROR_EXTERNAL_DEVICE:
	case CUDA_ERROR_HARDWARE_STACK_ERROR:
	case CUDA_ERROR_ILLEGAL_ADDRESS:
	case CUDA_ERROR_ILLEGAL_INSTRUCTION:
	case CUDA_ERROR_INVALID_ADDRESS_SPACE:
	case CUDA_ERROR_INVALID_PC:
	case CUDA_ERROR_LAUNCH_FAILED:
	case CUDA_ERROR_LAUNCH_TIMEOUT:
	case CUDA_ERROR_MISALIGNED_ADDRESS:
	case CUDA_ERROR_MPS_CLIENT_TERMINATED:
		remedy = "the context is lost, so restart the process; check the program's "
			 "kernels, and dmesg for Xid errors";
		break;
	default:
		break;
	}
	return ps_fail(errnum, "%s: %s gave %s (%d); %s", device, call, error_name(result), result,
		       remedy);
}
