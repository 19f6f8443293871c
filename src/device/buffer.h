/* SPDX-License-Identifier: MIT */
/* Buffers, as the layers above and the rest of this one see them. */
#ifndef PS_DEVICE_BUFFER_H
#define PS_DEVICE_BUFFER_H

#include "base/geometry/crop.h"
#include "device/device.h"
#include "device/host_ranges.h"

#include <pinstage/buffer.h>

/* An image is one of these too, and its pixels are itself. */
struct pinstage_buffer {
	struct ps_object object;
	struct pinstage_device *device;
	struct ps_memory memory;
	/* NULL if the back end has nothing to undo. */
	void (*let_go)(struct pinstage_device *device, const struct ps_memory *memory);
	/* What the memory belongs to, if that is one of our objects. */
	void *parent;
	void (*release_parent)(void *parent);
	struct ps_host_range host_range; /* for USE_HOST */
	atomic_bool exposed;
	char label[];
};

/* Empty, with the options' flags and label. They may be NULL. */
int ps_buffer_new(struct pinstage_device *device, const struct pinstage_memory_options *options,
		  struct pinstage_buffer **out);

/* Wraps a caller's native memory. Without a device, the back end finds the one that owns it. */
int ps_buffer_wrap(const struct ps_backend *backend, struct pinstage_device *device,
		   uintptr_t native, uint64_t size, struct pinstage_buffer **out);

/* Checks that a buffer has a native handle of this back end to give, and that out is not NULL. */
int ps_buffer_check_getter(const struct pinstage_buffer *buffer, const struct ps_backend *backend,
			   const void *out);

/* Keeps a parent alive, whose bytes from the offset on are the buffer's. */
void ps_buffer_depend(struct pinstage_buffer *buffer, struct pinstage_buffer *parent,
		      uint64_t offset);

/* Notes that the caller has the native handle, and so may retain it and that of any parent. */
void ps_buffer_expose(const struct pinstage_buffer *buffer);

/* Gives the caller a buffer that is complete, or releases it. It may be NULL after an error. */
int ps_buffer_hand_out(struct pinstage_buffer *buffer, int err, struct pinstage_buffer **out);

/* Allocates memory for a new buffer or image that has its shape, and puts the options' data in. */
int ps_buffer_allocate(struct pinstage_buffer *buffer,
		       const struct pinstage_memory_options *options,
		       struct ps_alloc_params params);

/*
 * Checks that the host may move a box that way: one that has been normalised, and has its memory
 * side in this buffer.
 */
int ps_buffer_check_box(const struct pinstage_buffer *buffer, const struct ps_box *box,
			enum ps_direction direction);

/*
 * Makes a box of a caller's, between the buffer and an array outside, which may be NULL. The
 * direction says which is the source; the array is the box's file side.
 */
int ps_buffer_crop(const struct pinstage_buffer *buffer, enum ps_direction direction,
		   const struct pinstage_box *theirs, const char *name,
		   const struct ps_array *array, struct ps_box *box);

static inline int ps_buffer_label(const struct pinstage_buffer *buffer, int err)
{
	return ps_error_label(err, buffer->memory.image ? "image" : "buffer", buffer->label);
}

static inline struct ps_side ps_buffer_side(const struct pinstage_buffer *buffer,
					    struct ps_layout *layout)
{
	return (struct ps_side){ buffer->memory.image ? "the image" : "the buffer",
				 &buffer->memory.shape, buffer->memory.linear, layout };
}

/* Its first byte, on a back end that has pointers. */
static inline uintptr_t ps_buffer_address(const struct pinstage_buffer *buffer)
{
	return ps_memory_address(&buffer->memory);
}

#endif
