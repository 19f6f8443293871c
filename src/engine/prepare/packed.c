/* SPDX-License-Identifier: MIT */
#include "engine/prepare/packed.h"

#include "codec/pack/view.h"

/* Each row's first and last block cross the link whole, which for shorter rows costs too much. */
#define LONG_ROW (UINT64_C(4) * PS_BLOCK_BYTES)

static bool is_whole_blocks(const struct ps_blocks *blocks, const struct ps_box *box)
{
	uint64_t end = box->file.offset + box->length;

	return ps_box_straight(box) &&
	       ps_blocks_at(blocks, box->file.offset).offset == box->file.offset &&
	       (end == blocks->bytes || ps_blocks_at(blocks, end).offset == end);
}

/* A job asks for its kernel once, and then keeps to the answer. */
static bool kernel_is_ready(struct ps_job *job, const struct ps_item *item,
			    enum ps_kernel_id kernel)
{
	if (item->on_host || !ps_kernel_may_use(&item->buffer->memory, job->direction) ||
	    job->queue.sizing.slot_bytes < PS_BLOCK_SLOT_BYTES)
		return false;
	if (!job->has_block_kernel && !(job->fallbacks & PINSTAGE_FALLBACK_KERNEL))
		job->has_block_kernel = ps_link_prepare_side(job->queue.link, kernel);
	job->fallbacks |= job->has_block_kernel ? 0 : PINSTAGE_FALLBACK_KERNEL;
	return job->has_block_kernel;
}

static void take_saved_blocks(struct ps_job *job, struct ps_item *item, struct ps_blocks *blocks)
{
	struct ps_box *box = &item->box;
	struct ps_packed_block last = ps_blocks_at(blocks, box->file.offset + box->length - 1);
	uint64_t start = ps_blocks_at(blocks, box->file.offset).stored_at;

	if (!job->held.saved_view) {
		ps_object_hold(&item->file->object);
		job->held.saved_view = item->file;
	}
	*box = (struct ps_box){ .length = last.stored_at + last.stored_bytes - start,
				.file.offset = start,
				.memory.offset = box->memory.offset };
	ps_box_normalise(box);
	item->file = blocks->stored;
	item->codec = &blocks->packing;
	item->decoder = kernel_is_ready(job, item, PS_KERNEL_PACK) ? PS_DECODE_ON_DEVICE
								   : PS_DECODE_IN_SLOT;
}

void ps_item_take_blocks(struct ps_job *job, struct ps_item *item)
{
	struct ps_blocks *blocks = ps_view_blocks(item->file);

	if (!blocks || item->codec)
		return;
	if (item->saved) {
		take_saved_blocks(job, item, blocks);
	} else if ((item->box.length >= LONG_ROW || is_whole_blocks(blocks, &item->box)) &&
		   kernel_is_ready(job, item, PS_KERNEL_UNPACK)) {
		item->codec = &blocks->unpacking;
		item->decoder = PS_DECODE_ON_DEVICE;
	}
	if (item->codec)
		item->unit = 1;
}
