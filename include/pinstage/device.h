/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_DEVICE_H
#define PINSTAGE_DEVICE_H

#include <pinstage/common.h>

PINSTAGE_BEGIN_DECLS

enum pinstage_backend {
	PINSTAGE_BACKEND_HOST = 1,
	PINSTAGE_BACKEND_CUDA,
	PINSTAGE_BACKEND_OPENCL,
};

struct pinstage_device_info {
	uint64_t struct_size;
	uint32_t backend;	   /* enum pinstage_backend */
	int32_t numa_node;	   /* -1 if unknown */
	uint64_t memory_bytes;	   /* all of the device's memory */
	uint64_t max_buffer_bytes; /* no buffer can be larger */
	char name[32];		   /* "cuda:0", as pinstage_device_open() takes it */
	char model[256];	   /* the driver's name for the device */
	char pci_address[32];	   /* "0000:3b:00.0", as sysfs has it; empty if unknown */
	/* The alignment of sub-buffers, of textures' starts and of default row pitches. */
	uint64_t alignment;
};

/*
 * Opens "host", "cuda[:N]", "opencl[:N]" or "auto", which NULL also means: CUDA, else an OpenCL
 * GPU, else the host. Plain "opencl" is the first GPU, else the first device of any kind. A CUDA
 * device uses its primary context; an OpenCL device gets a context of its own.
 *
 * The device is owned by the caller. -EINVAL: not such a name. -ENODEV: no such device, no driver,
 * or a back end that was left out of the build.
 */
PINSTAGE_API int pinstage_device_open(const char *name, struct pinstage_device **device);

PINSTAGE_API int pinstage_device_query(const struct pinstage_device *device,
				       struct pinstage_device_info *info);

/*
 * Sets a callback for when the device has no room for a buffer, an image, or the cl_mem of a region
 * that is not a pool's or a queue's.
 *
 * If the callback returns nonzero, because it has freed something, the allocation is tried again,
 * as often as that takes; if it returns 0, the allocation fails. The callback runs on the thread
 * that allocates, under no lock, and may call the library; its own allocations fail without a
 * second callback. That thread is a loader's own when a field with a table needs a larger buffer,
 * and the callback must not then take from, seek, restore or release that loader.
 *
 * A size above max_buffer_bytes fails without a callback. NULL removes the callback. Replacing or
 * removing it does not wait for calls that have begun.
 */
PINSTAGE_API int pinstage_device_on_low_memory(struct pinstage_device *device,
					       int (*make_room)(void *context, uint64_t bytes),
					       void *context);

/*
 * Waits for all work that anyone has queued in a CUDA device's context, and in its green contexts.
 * NULL means every primary context that is active in the process. The call never loads or
 * initialises CUDA or makes a context, and does nothing in a child of fork() whose parent used
 * CUDA.
 *
 * Transfers queue their copies bit by bit, so wait for each transfer itself. The host has nothing
 * to wait for. -ENOTSUP: an OpenCL device. -EIO: the work failed, or a stream is being captured.
 */
PINSTAGE_API int pinstage_device_synchronize(struct pinstage_device *device);

PINSTAGE_API void pinstage_device_release(struct pinstage_device *device);

PINSTAGE_END_DECLS

#endif
