/* SPDX-License-Identifier: MIT */
/*
 * What a back end provides. Arguments have been validated above it, sizes are never zero, and every
 * operation may be called from any thread. Streams, events and attachments are native handles.
 */
#ifndef PS_DEVICE_BACKEND_H
#define PS_DEVICE_BACKEND_H

#include "base/object.h"
#include "device/kernel.h"
#include "device/memory.h"
#include "os/pages.h"

#include <pinstage/device.h>
#include <pinstage/region.h>
#include <pinstage/texture.h>
#include <pthread.h>
#include <stddef.h>

/* In place of a device's number. */
#define PS_FIRST_DEVICE (-1)
#define PS_FIRST_GPU (-2)

enum ps_direction {
	PS_TO_DEVICE,
	PS_FROM_DEVICE,
};

#define PS_DIRECTIONS 2

/* Who reads the page cache when a copy is made from a mapped file. */
enum ps_mapping_reader {
	PS_MAPPING_UNREAD, /* the device has no such copy */
	PS_MAPPING_BY_CPU, /* so a truncation would raise SIGBUS */
	PS_MAPPING_BY_DMA, /* once the mapping is attached */
};

/* No registration of divisible memory is smaller. */
#define PS_SMALLEST_STRIDE (UINT64_C(64) * 1024)

/* Host memory, as a driver knows it. */
struct ps_registration {
	char *data;
	uint64_t bytes;
	uint64_t flags; /* enum pinstage_region_flag: first as wanted, then as obtained */
	bool writable;	/* the driver may write to it */
	bool divisible; /* it may take several registrations, if the driver refuses one */
	/* For detaching, or NULL. If that is false, the back end may unmap this once it is safe. */
	const struct ps_pages *mapping;

	/* The back end's. No copy may cross a multiple of the stride, a power of two, unless that
	 * is 0. */
	uint64_t stride;
	void *handle;
};

struct ps_kernel {
	pthread_mutex_t lock; /* guards its loading, and a back end's launches. Takes no other */
	atomic_bool tried;
	void *program;
	void *function; /* NULL unless it has been loaded */
};

/* A back end embeds this at the start of its own device. */
struct pinstage_device {
	struct ps_object object;
	const struct ps_backend *backend;
	struct pinstage_device_info info;
	void *context; /* devices that share one can use each other's buffers and streams */
	void *id;      /* OpenCL's cl_device_id */
	enum ps_mapping_reader mapping_reader;
	bool memory_is_hosts; /* its buffers count against the limits of host memory */
	bool attach_pins;     /* attached memory is known to be pinned for DMA */

	struct ps_kernel kernels[PS_KERNELS];

	pthread_mutex_t lock; /* guards these two. Taken alone */
	int (*make_room)(void *context, uint64_t bytes);
	void *room_context;
};

/* More than every order with every type. */
struct ps_formats {
	unsigned int count;
	struct pinstage_format formats[1024];
};

struct ps_image_ops {
	/* Adds to an empty list. */
	int (*formats)(struct pinstage_device *device, enum pinstage_image_type type,
		       uint64_t flags, struct ps_formats *list);
	/* The largest width, height and depth; only those that the type has. */
	int (*limits)(struct pinstage_device *device, enum pinstage_image_type type, uint64_t flags,
		      uint64_t limits[3]);
	int (*alloc)(struct pinstage_device *device, struct ps_memory *memory,
		     const struct ps_alloc_params *params);
	void (*free)(struct pinstage_device *device, const struct ps_memory *memory);
	/* As for a buffer. It gives the type, format, dimensions and access flags. */
	int (*borrow)(struct pinstage_device *device, struct ps_memory *memory);
	/* Optional. Gives OpenGL's renderbuffer a native handle, which is to be given back. */
	int (*share)(struct pinstage_device *device, uint32_t renderbuffer,
		     struct ps_memory *memory);
};

struct ps_texture_ops {
	/* It checks the source against the device's limits. */
	int (*create)(struct pinstage_device *device, const struct ps_memory *source,
		      const struct pinstage_texture_options *options, uint64_t *texture);
	void (*destroy)(struct pinstage_device *device, uint64_t texture);
	int (*wait_for_kernels)(struct pinstage_device *device);
	/* A module's named reference; it is bound only to what a texture has been made of. */
	int (*find)(struct pinstage_device *device, void *module, const char *name,
		    void **reference);
	int (*bind)(struct pinstage_device *device, void *reference, const struct ps_memory *source,
		    const struct pinstage_texture_options *options);
};

struct ps_kernel_ops {
	bool load_waits;  /* for every kernel that is running */
	bool stalls_link; /* A kernel shares its queue with the copies, and holds them up. */
	/* Sets the program and the function of one of the device's kernels. */
	int (*load)(struct pinstage_device *device, enum ps_kernel_id id);
	void (*unload)(struct pinstage_device *device, const struct ps_kernel *kernel);
	int (*run)(struct pinstage_device *device, const struct ps_launch *launch, void *stream);
};

struct ps_backend {
	enum pinstage_backend kind;
	bool has_pointers;	  /* a buffer's native handle is its address */
	bool copies_at_birth;	  /* allocations take the data of COPY_HOST */
	bool attach_has_flags;	  /* attachments honour all of a region's flags */
	bool attach_takes_room;	  /* on the device, which the caller's function may make */
	bool miscopies_1d_arrays; /* between one and a buffer, a copy may reach only the first layer
				   */
	const struct ps_image_ops *images;     /* optional */
	const struct ps_texture_ops *textures; /* optional */
	const struct ps_kernel_ops *kernel;    /* wherever there are streams */

	int (*open)(int number, struct pinstage_device **device);
	int (*wrap)(void *context, void *id, struct pinstage_device **device);
	int (*find)(uintptr_t native_memory, struct pinstage_device **device);
	void (*close)(struct pinstage_device *device);
	/* Optional. The calling thread is the library's own and serves only this device. */
	void (*adopt_thread)(struct pinstage_device *device);
	/* Optional. Waits for all work on the device, or with NULL on all that the process uses. */
	int (*synchronize)(struct pinstage_device *device);
	/* Optional. 1 if anyone has pinned this host address with the driver, else 0 or an error.
	 */
	int (*pins_address)(const void *address);

	int (*alloc)(struct pinstage_device *device, struct ps_memory *memory,
		     const struct ps_alloc_params *params);
	void (*free)(struct pinstage_device *device, const struct ps_memory *memory);
	/* Optional. Checks a caller's memory and completes its description; then lets go of it. */
	int (*borrow)(struct pinstage_device *device, struct ps_memory *memory);
	void (*give_back)(struct pinstage_device *device, const struct ps_memory *memory);
	/* Optional. Gives an aligned view a native handle of its own, which is to be given back. */
	int (*divide)(struct pinstage_device *device, struct ps_memory *memory);

	/* Optional. Detaching is false if the driver may still use the memory, which must stay. */
	int (*attach)(struct pinstage_device *device, struct ps_registration *registration);
	bool (*detach)(struct pinstage_device *device, const struct ps_registration *registration);
	/* Optional. Attaches page-aligned memory of the driver's own, which detaching frees. */
	int (*attach_new)(struct pinstage_device *device, struct ps_registration *registration);
	/* Optional. What kernels know the memory by. */
	int (*attached_native)(struct pinstage_device *device,
			       const struct ps_registration *registration, uintptr_t *native);
	/* Optional. Passes the memory to the device, or back. The stream may be NULL. */
	int (*hand_over)(struct pinstage_device *device, const struct ps_registration *registration,
			 enum ps_direction direction, void *stream);

	/*
	 * A copy is a box of any image at its ends. Its strides are those of a shape, with planes a
	 * whole number of rows apart. Unless it is straight, the back end can refuse it, and is
	 * offered fewer planes or rows instead; with no such function, it takes them all.
	 */
	bool (*takes)(const struct pinstage_device *device, const struct ps_copy *copy);
	int (*copy_now)(struct pinstage_device *device, const struct ps_copy *copy);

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
	int (*copy)(struct pinstage_device *device, const struct ps_copy *copy, void *stream,
		    void **event);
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
