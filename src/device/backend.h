/* SPDX-License-Identifier: MIT */
/*
 * What a back end provides. Arguments have been validated above it, sizes are never zero, and every
 * operation may be called from any thread. Streams, events and attachments are native handles.
 */
#ifndef PS_DEVICE_BACKEND_H
#define PS_DEVICE_BACKEND_H

#include "base/object.h"

#include <pinstage/device.h>
#include <pinstage/region.h>
#include <stddef.h>

/* In place of a device's number. */
#define PS_FIRST_DEVICE (-1)
#define PS_FIRST_GPU (-2)

enum ps_direction {
	PS_TO_DEVICE,
	PS_FROM_DEVICE,
};

/* Who reads the page cache when a copy is made from a mapped file. */
enum ps_mapping_reader {
	PS_MAPPING_UNREAD, /* the device has no such copy */
	PS_MAPPING_BY_CPU, /* so a truncation would raise SIGBUS */
	PS_MAPPING_BY_DMA, /* once the mapping is attached */
};

struct ps_memory {
	uintptr_t native; /* a pointer, a CUdeviceptr or a cl_mem */
	uint64_t bytes;
	bool migrates; /* managed memory, which the driver may fill with the CPU */
};

struct ps_copy {
	const struct ps_memory *memory;
	uint64_t offset;
	char *host;
	uint64_t length;
};

/* Host memory, as a driver knows it. */
struct ps_attachment {
	char *data;
	uint64_t bytes;
	uint64_t flags; /* enum pinstage_region_flag: first as wanted, then as obtained */
	bool writable;	/* the driver may write to it */
	bool divisible; /* it may take several registrations, if the driver refuses one */

	/* The back end's. No copy may cross a multiple of the stride, unless that is 0. */
	uint64_t stride;
	void *handle;
};

/* A back end embeds this at the start of its own device. */
struct pinstage_device {
	struct ps_object object;
	const struct ps_backend *backend;
	struct pinstage_device_info info;
	void *context; /* devices that share one can use each other's buffers and streams */
	void *id;      /* OpenCL's cl_device_id */
	enum ps_mapping_reader mapping_reader;
	bool attach_pins; /* attached memory is known to be pinned for DMA */
};

struct ps_backend {
	enum pinstage_backend kind;

	int (*open)(int number, struct pinstage_device **device);
	int (*wrap)(void *context, void *id, struct pinstage_device **device);
	int (*find)(uintptr_t native_memory, struct pinstage_device **device);
	void (*close)(struct pinstage_device *device);
	/* Optional. The calling thread is the library's own and serves only this device. */
	void (*adopt_thread)(struct pinstage_device *device);

	int (*alloc)(struct pinstage_device *device, struct ps_memory *memory);
	void (*free)(struct pinstage_device *device, const struct ps_memory *memory);
	/* Optional. Checks a caller's memory and completes its description; then lets go of it. */
	int (*borrow)(struct pinstage_device *device, struct ps_memory *memory);
	void (*give_back)(struct pinstage_device *device, const struct ps_memory *memory);

	/* Optional. Detaching is false if the driver may still use the memory, which must stay. */
	int (*attach)(struct pinstage_device *device, struct ps_attachment *attachment);
	bool (*detach)(struct pinstage_device *device, const struct ps_attachment *attachment);
	/* Optional. Attaches page-aligned memory of the driver's own, which detaching frees. */
	int (*attach_new)(struct pinstage_device *device, struct ps_attachment *attachment);
	/* Optional. What kernels know the memory by. */
	int (*attached_native)(struct pinstage_device *device,
			       const struct ps_attachment *attachment, uintptr_t *native);
	/* Optional. Passes the memory to the device, or back. The stream may be NULL. */
	int (*hand_over)(struct pinstage_device *device, const struct ps_attachment *attachment,
			 enum ps_direction direction, void *stream);

	/* Both complete before they return. The second copies all of source to offset. */
	int (*copy_now)(struct pinstage_device *device, enum ps_direction direction,
			const struct ps_copy *copy);
	int (*place)(struct pinstage_device *device, const struct ps_memory *target,
		     uint64_t offset, const struct ps_memory *source);

	/* The rest is absent on a back end that has no streams. */
	int (*stream_create)(struct pinstage_device *device, void **stream);
	void (*stream_destroy)(struct pinstage_device *device, void *stream);
	int (*stream_borrow)(struct pinstage_device *device, void *stream);
	void (*stream_give_back)(struct pinstage_device *device, void *stream); /* optional */
	/* Returns when nothing on the stream can touch memory any more, whatever has failed. */
	void (*stream_drain)(struct pinstage_device *device, void *stream);

	/*
	 * An event starts as NULL, and is made or replaced by whichever of these two marks it. A
	 * copy marks one only if the pointer is not NULL.
	 */
	int (*copy)(struct pinstage_device *device, enum ps_direction direction,
		    const struct ps_copy *copy, void *stream, void **event);
	int (*event_mark)(struct pinstage_device *device, void *stream, void **event);
	/* Makes an event of our own for the work that a caller's stands for now. */
	int (*event_borrow)(struct pinstage_device *device, void *native, void **event);
	/* 1 if the stream has passed the event, 0 if not yet, or an error. */
	int (*event_poll)(struct pinstage_device *device, void *event);
	int (*event_precede)(struct pinstage_device *device, void *event, void *stream);
	void (*event_destroy)(struct pinstage_device *device, void *event);
};

/* Where CUDA was left out of the build, its table only says so. */
extern const struct ps_backend ps_cuda_backend;
extern const struct ps_backend ps_opencl_backend;
extern const struct ps_backend ps_host_backend;

/* For back ends: a zeroed device of their own size, with one reference. NULL if out of memory. */
void *ps_device_new(const struct ps_backend *backend, size_t size);

/* For back ends: notes the device's PCI address, in either case, and looks up its node. */
void ps_device_locate(struct pinstage_device *device, const char *pci_address);

#endif
