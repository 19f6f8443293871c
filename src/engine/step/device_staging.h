/* SPDX-License-Identifier: MIT */
/*
 * A staging buffer is device memory where the kernel finds a slot's bytes and its table. One serves
 * every lane, because a stream runs in order: the next slot arrives after the kernel has done with
 * this.
 */
#ifndef PS_ENGINE_STEP_DEVICE_STAGING_H
#define PS_ENGINE_STEP_DEVICE_STAGING_H

#include "device/buffer.h"

/* Pinned data sets have streams of their own, so that a table crosses while a kernel runs. */
#define PS_SIDE_STAGINGS 2

struct ps_staging {
	/* Guards the making of the rest, and keeps a slot's commands together on the stream. */
	pthread_mutex_t lock;
	struct pinstage_buffer *buffer;
	void *own_stream;
};

/* Whether the kernel may write this memory in a load, or read it in a save. */
static inline bool ps_kernel_may_use(const struct ps_memory *memory, enum ps_direction direction)
{
	uint64_t barred = direction == PS_TO_DEVICE ? PINSTAGE_MEMORY_DEVICE_READ_ONLY
						    : PINSTAGE_MEMORY_DEVICE_WRITE_ONLY;

	return !memory->image && !memory->foreign &&
	       !(memory->flags & (barred | PS_IN_HOST_MEMORY));
}

void ps_stagings_init(struct pinstage_queue *queue);

/* Each loads the kernel and readies staging buffers, if that has not been done. Never on a lane. */
bool ps_staging_open(struct pinstage_queue *queue, enum ps_direction direction);
bool ps_staging_open_for_pins(struct pinstage_queue *queue);

void ps_stagings_close(struct pinstage_queue *queue);

#endif
