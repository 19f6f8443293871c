/* SPDX-License-Identifier: MIT */
#include "engine/prepare/items.h"

#include "os/limits.h"
#include "source/output.h"

#include <stdlib.h>

struct ps_item *ps_items_alloc(uint64_t count)
{
	struct ps_item *items = malloc((count + 1) * sizeof(*items));

	if (items)
		ps_pages_prefer_huge(items, count * sizeof(*items));
	return items;
}

/* A kernel writes whole units, at addresses that are aligned to them. */
static bool suits_kernel(const struct ps_item *item)
{
	const struct ps_memory *memory = &item->buffer->memory;
	bool has_pointers = item->buffer->device->backend->has_pointers;
	uint64_t start = has_pointers ? ps_memory_address(memory) : memory->origin;

	return ps_codec_wants_kernel(item->codec, item->buffer->device) && !item->mirror &&
	       ps_kernel_may_use(memory, PS_TO_DEVICE) && start % item->codec->delivered_unit == 0;
}

enum ps_decoder ps_choose_decoder(const struct ps_queue_traits *queue, const struct ps_item *item,
				  uint64_t *fallbacks)
{
	if (!item->codec)
		return PS_DECODE_NOWHERE;
	if (item->saved)
		return PS_DECODE_IN_SLOT;
	if (item->on_host)
		return PS_DECODE_TO_HOST;
	if (!suits_kernel(item) || (*fallbacks & PINSTAGE_FALLBACK_KERNEL))
		return PS_DECODE_IN_SLOT;
	if (ps_link_prepare_side(queue->link, item->codec->kernel))
		return PS_DECODE_ON_DEVICE;
	*fallbacks |= PINSTAGE_FALLBACK_KERNEL;
	return PS_DECODE_IN_SLOT;
}

static bool is_sparse(const struct ps_box *box)
{
	uint64_t all = ps_box_end(box, &box->file) - box->file.offset;
	uint64_t row = ps_min(box->file.row_stride, box->length + ps_page_size());

	return box->planes * ((box->rows - 1) * row + box->length) < all - all / 8;
}

void ps_item_choose_requests(const struct ps_job *job, struct ps_item *item)
{
	const struct pinstage_file *file = item->file;

	if (!item->saved && !ps_file_sequential(file) && !ps_box_straight(&item->box)) {
		item->gap = ps_max(file->cheap_gap, item->box.length / 4);
		item->sparse = is_sparse(&item->box);
	}
	if (item->on_host && !item->codec && !job->options.pool &&
	    (!ps_item_rows_join(item) || item->box.length >= file->best_request))
		item->address = (char *)ps_buffer_address(item->buffer);
}

void ps_job_yield_files(const struct ps_job *job, const struct ps_error *outcome)
{
	for (uint64_t i = 0; i < job->held.file_count; i++) {
		if (job->sequential)
			ps_file_end_use(job->held.files[i], job);
		if (job->direction == PS_FROM_DEVICE)
			ps_output_end_save(job->held.files[i], outcome);
	}
}

void ps_job_destroy(struct ps_job *job)
{
	if (!job)
		return;
	for (uint64_t i = 0; i < job->held.file_count; i++)
		pinstage_file_release(job->held.files[i]);
	for (uint64_t i = 0; i < job->held.buffer_count; i++)
		pinstage_buffer_release(job->held.buffers[i]);
	pinstage_file_release(job->held.saved_view);
	ps_codec_set_free(&job->held.codecs);
	free(job->held.buffers);
	free(job->held.files);
	free(job->groups);
	free(job->items);
	free(job);
}
