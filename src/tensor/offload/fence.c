/* SPDX-License-Identifier: MIT */
#include "tensor/offload/fence.h"

#include "base/thread.h"

/* The stream always follows the old event, since equal handles can name different streams. */
int ps_offload_fence_extend(struct ps_offload_fence *fence, const struct pinstage_stream *stream)
{
	struct pinstage_device *device = fence->device;
	int err = 0;

	if (fence->pending)
		err = device->backend->event_precede(device, fence->event, stream->native);
	if (!err)
		err = device->backend->event_mark(device, stream->native, &fence->event);
	fence->pending |= !err;
	return err;
}

int ps_offload_fence_wait(struct ps_offload_fence *fence, uint64_t deadline)
{
	for (uint64_t since = ps_now(); fence->pending; ps_take_nap(ps_now() - since)) {
		int passed = fence->device->backend->event_poll(fence->device, fence->event);

		if (passed < 0)
			return passed;
		fence->pending = !passed;
		if (passed)
			break;
		if (ps_now() >= deadline)
			return ps_fail(ETIMEDOUT, "the buffer is still in use; wait again");
	}
	return 0;
}

void ps_offload_fence_close(struct ps_offload_fence *fence)
{
	struct ps_error last;

	ps_error_save(&last, -EIO);
	ps_offload_fence_wait(fence, PS_NEVER);
	if (fence->event)
		fence->device->backend->event_destroy(fence->device, fence->event);
	ps_error_raise(&last);
}
