/* SPDX-License-Identifier: MIT */
/* This file finds the sizes of packed blocks, which a save needs before it can be planned. */
#include "codec/pack/view.h"
#include "engine/job.h"
#include "engine/run/queue.h"
#include "engine/step/blocks.h"

static int check_source(const struct pinstage_queue *queue, const struct pinstage_extent *extent)
{
	struct ps_box box = { .length = extent->length, .memory.offset = extent->buffer_offset };
	int err = ps_check(extent->buffer);

	if (!err && !ps_device_is_host(extent->buffer->device))
		err = ps_device_check_shared(queue->device, extent->buffer->device, "the buffer");
	if (!err && !ps_box_normalise(&box))
		err = ps_fail(EOVERFLOW, "its end in the buffer overflows; check its numbers");
	return err ? err : ps_buffer_check_box(extent->buffer, &box, PS_FROM_DEVICE);
}

int ps_queue_measure(struct pinstage_queue *queue, const struct pinstage_extent *extents,
		     uint64_t count, struct pinstage_stream *after)
{
	int err = ps_check(queue);

	if (!err && queue->sizing.slot_bytes < PS_BLOCK_SLOT_BYTES)
		return ps_fail(EINVAL,
			       "packing needs a queue with a budget of at least %s; raise it",
			       PS_SIZE(PS_SLOTS * PS_BLOCK_SLOT_BYTES));
	if (!err && after)
		err = ps_stream_check(after, queue->device);
	for (uint64_t i = 0; !err && i < count; i++)
		err = check_source(queue, &extents[i]);
	if (!err && after)
		err = ps_link_await_stream(&queue->link, after->native);
	if (err || !count)
		return err;
	return ps_link_measure(&queue->link, ps_view_blocks(extents->file), extents, count);
}
