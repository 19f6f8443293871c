/* SPDX-License-Identifier: MIT */
/*
 * A link is a queue's way to its device: the streams that its lanes share, and their staging
 * buffers.
 */
#ifndef PS_ENGINE_STEP_LINK_H
#define PS_ENGINE_STEP_LINK_H

#include "device/buffer.h"
#include "device/kernel.h"

/* Pieces that always need a kernel take these in turn, so that one crosses while another runs. */
#define PS_SIDE_STAGINGS 2

/*
 * A staging buffer is device memory where a kernel finds a slot's bytes and its table. One serves
 * every lane, because a stream runs in order: the next slot arrives after the kernel has done with
 * this one.
 */
struct ps_staging {
	/*
	 * This lock guards the making of the rest, and keeps a slot's commands together on the
	 * stream.
	 */
	pthread_mutex_t lock;
	struct pinstage_buffer *buffer; /* This is NULL until it is needed. */
	void *stream;			/* This is NULL on a device without streams. */
};

struct ps_link {
	struct pinstage_device *device;
	uint64_t staging_bytes;
	struct ps_staging main[PS_DIRECTIONS];	  /* These streams carry the plain copies too. */
	struct ps_staging side[PS_SIDE_STAGINGS]; /* These streams are made with their buffers. */
	atomic_uint side_pieces;		  /* So many pieces have taken a side stream. */
};

/* Returns whether a kernel may write this memory in a load, or read it in a save. */
static inline bool ps_kernel_may_use(const struct ps_memory *memory, enum ps_direction direction)
{
	uint64_t barred = direction == PS_TO_DEVICE ? PINSTAGE_MEMORY_DEVICE_READ_ONLY
						    : PINSTAGE_MEMORY_DEVICE_WRITE_ONLY;

	return !memory->image && !memory->foreign &&
	       !(memory->flags & (barred | PS_IN_HOST_MEMORY));
}

/* Returns what a kernel's entry calls a byte of some memory. */
static inline uint64_t ps_kernel_address(const struct pinstage_device *device,
					 const struct ps_memory *memory, uint64_t offset)
{
	return (device->backend->has_pointers ? memory->native : 0) + memory->origin + offset;
}

/* Makes the main streams. The caller closes the link also after a failure. */
int ps_link_open(struct ps_link *link, struct pinstage_device *device, uint64_t slot_bytes);

/*
 * Each function loads a kernel and readies staging buffers, unless that has been done. Lanes never
 * call them.
 */
bool ps_link_prepare_scatter(struct ps_link *link, enum ps_direction direction);
bool ps_link_prepare_side(struct ps_link *link, enum ps_kernel_id kernel);

/*
 * Has a caller's stream wait for all that is on the link's main stream now and, if side is set, on
 * its side streams.
 */
int ps_link_precede(const struct ps_link *link, enum ps_direction direction, bool side,
		    void *follower);

/* Waits on this thread for the work that is on a stream now. */
int ps_link_await_stream(const struct ps_link *link, void *stream);

void ps_link_close(struct ps_link *link);

#endif
