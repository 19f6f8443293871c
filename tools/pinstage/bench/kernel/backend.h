/* SPDX-License-Identifier: MIT */
/* What kernel.c needs of CUDA and of OpenCL. */
#ifndef BENCH_KERNEL_BACKEND_H
#define BENCH_KERNEL_BACKEND_H

#include "bench/kernel/kernel.h"

#include <stddef.h>

#define KERNEL_GROUP_THREADS 256

/* The first member of a back end's own struct. */
struct kernel {
	const struct kernel_backend *backend;
	struct pinstage_device *device;
	void *library;
	const char *skip_reason;
};

struct kernel_backend {
	const char *library;
	size_t struct_size;
	void (*resolve)(struct kernel *kernel);
	int (*compile)(struct kernel *kernel, const struct kernel_source *source);
	int (*run)(struct kernel *kernel, uint64_t groups, const struct kernel_argument *arguments,
		   unsigned int count, double *profiled_seconds);
	void (*close)(struct kernel *kernel); /* at any stage of opening */
};

extern const struct kernel_backend kernel_cuda, kernel_opencl;

/* Returns NULL, and sets the skip reason, if the library lacks the symbol. */
void *kernel_symbol(struct kernel *kernel, const char *name);

/* Records why the driver can run no kernel, which is not a failure. Returns STATUS_OK. */
int kernel_skip(struct kernel *kernel, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

#endif
