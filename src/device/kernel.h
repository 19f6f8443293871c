/* SPDX-License-Identifier: MIT */
/* Loading and launching the library's own kernels, whose source is in kernels/. */
#ifndef PS_DEVICE_KERNEL_H
#define PS_DEVICE_KERNEL_H

#include "device/kernels/table.h"

#include <stdbool.h>

struct pinstage_device;

enum ps_kernel_id {
	PS_KERNEL_NONE,
	PS_KERNEL_SCATTER,
	PS_KERNEL_CAST,
	/* The rest are block kernels. Their entries are struct ps_block_entry, with one slice. */
	PS_KERNEL_MEASURE,
	PS_KERNEL_PACK,
	PS_KERNEL_UNPACK,
	PS_KERNELS,
};

/*
 * The table, the parameters and the uint32_t status lie in one buffer, each aligned to 16 bytes.
 * The status starts as 0, and a kernel that finds bad input stores a code there. The scatter kernel
 * uses only the table.
 */
struct ps_launch {
	enum ps_kernel_id kernel;
	uintptr_t to, from; /* native handles, on a back end without pointers */
	uintptr_t table;    /* the native handle of that one buffer */
	uint64_t table_offset, parameters_offset, status_offset;
	uint32_t count;	 /* of entries */
	uint32_t slices; /* the blocks that share each entry: from 1 to 65535, as is fastest */
};

/*
 * Whether the device can run a kernel, with exact results. The first call for each kernel compiles
 * it, which can take a while, and on CUDA waits for every kernel that is running.
 */
bool ps_device_load_kernel(struct pinstage_device *device, enum ps_kernel_id id);

/* Whether that call would wait for running kernels, were it made now. */
bool ps_device_load_would_wait(const struct pinstage_device *device, enum ps_kernel_id id);

/* Whether each launch holds up the copies across the link, by about as long as a slot takes. */
bool ps_device_kernels_stall_link(const struct pinstage_device *device);

/* Queues a kernel that has been loaded. */
int ps_device_run_kernel(struct pinstage_device *device, const struct ps_launch *launch,
			 void *stream);

/* For the making and the release of a device. */
void ps_device_init_kernels(struct pinstage_device *device);
void ps_device_unload_kernels(struct pinstage_device *device);

#endif
