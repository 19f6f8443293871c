/* SPDX-License-Identifier: MIT */
/* Compiles and launches one kernel, through the device's own API. */
#ifndef BENCH_KERNEL_KERNEL_H
#define BENCH_KERNEL_KERNEL_H

#include <pinstage.h>
#include <pinstage/opencl.h>

#define KERNEL_MAX_ARGUMENTS 8

struct kernel;

/* The same entry point for both back ends. A CUDA 12.0 driver must be able to load the PTX. */
struct kernel_source {
	const char *name;
	const char *ptx;
	const char *opencl;
};

/* An argument is its buffer if it has one, else its region, else its 64-bit number. */
struct kernel_argument {
	struct pinstage_buffer *buffer;
	struct pinstage_region *region; /* DEVICE_MAPPED on CUDA; unmapped on OpenCL */
	uint64_t number;
};

/*
 * The device must outlive the kernel. If it cannot run kernels, the status is OK, there is no
 * kernel, and *skip_reason says why.
 */
int kernel_open(struct pinstage_device *device, const struct kernel_source *source,
		struct kernel **out, const char **skip_reason);

/*
 * Runs at least this many threads, in one dimension, and waits for them. Unless it is NULL,
 * profiled_seconds gets how long they ran by the device's own events.
 */
int kernel_run(struct kernel *kernel, uint64_t threads, const struct kernel_argument *arguments,
	       unsigned int count, double *profiled_seconds);

/* Returns the command-queue of a kernel on an OpenCL device. The queue is borrowed. */
struct _cl_command_queue *kernel_opencl_queue(const struct kernel *kernel);

void kernel_close(struct kernel *kernel);

#endif
