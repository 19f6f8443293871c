/* SPDX-License-Identifier: MIT */
/* A fence stands for all the work that groups have been put behind, on any of the streams. */
#ifndef PS_TENSOR_OFFLOAD_FENCE_H
#define PS_TENSOR_OFFLOAD_FENCE_H

#include "device/device.h"

struct ps_offload_fence {
	struct pinstage_device *device;
	void *event;
	bool pending; /* The event has not been seen to pass. */
};

/* Adds the work that is now on a stream. A load after that stream is then behind all the work. */
int ps_offload_fence_extend(struct ps_offload_fence *fence, const struct pinstage_stream *stream);

/* Gives -ETIMEDOUT if the work is not complete by the deadline. */
int ps_offload_fence_wait(struct ps_offload_fence *fence, uint64_t deadline);

/* Waits for the work, and leaves the thread's last error alone. */
void ps_offload_fence_close(struct ps_offload_fence *fence);

#endif
