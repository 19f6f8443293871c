/* SPDX-License-Identifier: MIT */
#include "bench/kernel/backend.h"
#include "common/command.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int kernel_skip(struct kernel *kernel, const char *format, ...)
{
	static char reason[256];
	va_list args;

	if (kernel->skip_reason)
		return STATUS_OK;
	va_start(args, format);
	vsnprintf(reason, sizeof(reason), format, args);
	va_end(args);
	reason[strcspn(reason, "\n")] = '\0';
	kernel->skip_reason = reason;
	return STATUS_OK;
}

void *kernel_symbol(struct kernel *kernel, const char *name)
{
	void *function = dlsym(kernel->library, name);

	if (!function)
		kernel_skip(kernel, "%s lacks %s", kernel->backend->library, name);
	return function;
}

static const struct kernel_backend *backend_of(const struct pinstage_device_info *info)
{
#ifdef PS_HAVE_CUDA
	if (info->backend == PINSTAGE_BACKEND_CUDA)
		return &kernel_cuda;
#endif
	return info->backend == PINSTAGE_BACKEND_OPENCL ? &kernel_opencl : NULL;
}

static int load_backend(struct kernel *kernel, const struct kernel_source *source)
{
	kernel->library = dlopen(kernel->backend->library, RTLD_NOW | RTLD_LOCAL);
	if (!kernel->library)
		return kernel_skip(kernel, "%s", dlerror());
	kernel->backend->resolve(kernel);
	return kernel->skip_reason ? STATUS_OK : kernel->backend->compile(kernel, source);
}

int kernel_open(struct pinstage_device *device, const struct kernel_source *source,
		struct kernel **out, const char **skip_reason)
{
	struct pinstage_device_info info = { .struct_size = sizeof(info) };
	const struct kernel_backend *backend;
	struct kernel *kernel;
	int status = check(pinstage_device_query(device, &info));

	if (status)
		return status;
	backend = backend_of(&info);
	if (!backend) {
		*skip_reason = "this device runs no kernels";
		return STATUS_OK;
	}
	kernel = calloc(1, backend->struct_size);
	if (!kernel)
		return fail_memory();
	*kernel = (struct kernel){ .backend = backend, .device = device };
	status = load_backend(kernel, source);
	*skip_reason = kernel->skip_reason;
	if (status || *skip_reason)
		kernel_close(kernel);
	else
		*out = kernel;
	return status;
}

int kernel_run(struct kernel *kernel, uint64_t threads, const struct kernel_argument *arguments,
	       unsigned int count, double *profiled_seconds)
{
	uint64_t groups = (threads + KERNEL_GROUP_THREADS - 1) / KERNEL_GROUP_THREADS;

	if (groups > INT32_MAX || count > KERNEL_MAX_ARGUMENTS)
		return fail("a kernel has too many threads or arguments; lower --size");
	return kernel->backend->run(kernel, groups, arguments, count, profiled_seconds);
}

void kernel_close(struct kernel *kernel)
{
	kernel->backend->close(kernel);
	if (kernel->library)
		dlclose(kernel->library);
	free(kernel);
}
