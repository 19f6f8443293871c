/* SPDX-License-Identifier: MIT */
#include "engine/job.h"

#include "base/thread.h"
#include "engine/prepare/route.h"
#include "engine/submit.h"
#include "os/limits.h"

#include <stdlib.h>

#define WHEN_OPEN "pinstage(7) says when it is"

int ps_route_check(uint32_t route)
{
	if (route > PINSTAGE_ROUTE_MAPPED)
		return ps_fail(EINVAL, "unknown route %u; use one of enum pinstage_route", route);
	return 0;
}

int ps_template_fall_back(struct ps_template *template, struct pinstage_queue *queue,
			  const char *file, const char *why)
{
	struct ps_queue_traits traits = ps_queue_traits(queue);

	template->route = PINSTAGE_ROUTE_BUFFERED;
	return ps_route_fall_back(&traits, template->wanted, file, why, &template->fallbacks);
}

/* Says why the mapped route is closed, or gives NULL. */
static const char *open_mapped(struct ps_template *template, struct pinstage_queue *queue,
			       const struct ps_template_options *options)
{
	if (!ps_file_can_map(options->file) ||
	    !ps_route_can_pin(queue->device, options->file->flags & PINSTAGE_FILE_IMMUTABLE))
		return "that takes CUDA, or the host and immutable files";
	if (options->codec || options->host_copy)
		return "it has a conversion or a host copy";
	if (ps_device_is_host(queue->device) ||
	    ps_link_prepare_side(&queue->link, PS_KERNEL_SCATTER))
		return NULL;
	template->fallbacks |= PINSTAGE_FALLBACK_KERNEL;
	return "the kernel that gathers could not be made ready";
}

/*
 * Says why the direct route is closed, or gives NULL. On it, only whole pages lie packed in a slot.
 */
static const char *open_direct(struct ps_template *template, struct pinstage_queue *queue,
			       const struct ps_template_options *options)
{
	struct ps_queue_traits traits = ps_queue_traits(queue);
	struct ps_item probe = { .file = options->file,
				 .codec = options->codec,
				 .decoder = PS_DECODE_IN_SLOT,
				 .unit = 1 };

	if (!ps_route_open_direct(&traits, &probe))
		return WHEN_OPEN;
	if (!ps_device_is_host(queue->device) && !options->whole_pages) {
		template->scatters = ps_link_prepare_scatter(&queue->link, PS_TO_DEVICE);
		template->fallbacks |= template->scatters ? 0 : PINSTAGE_FALLBACK_KERNEL;
	}
	return NULL;
}

/*
 * Loading a kernel can wait for the caller's own kernels, so it is done now and not for a first
 * job.
 */
static void prepare_codec(struct ps_template *template, struct pinstage_queue *queue,
			  const struct ps_template_options *options)
{
	const struct ps_codec *codec = options->codec;

	if (ps_codec_wants_kernel(codec, queue->device) && !options->host_copy &&
	    !ps_device_is_host(queue->device) && !ps_link_prepare_side(&queue->link, codec->kernel))
		template->fallbacks |= PINSTAGE_FALLBACK_KERNEL;
}

/* The rows of a box lie apart in a slot, and the kernel packs them. */
static const char *open_for_boxes(struct ps_template *template, struct pinstage_queue *queue)
{
	if (!ps_device_is_host(queue->device)) {
		template->scatters = ps_link_prepare_scatter(&queue->link, PS_TO_DEVICE);
		template->fallbacks |= template->scatters ? 0 : PINSTAGE_FALLBACK_KERNEL;
	}
	return template->route == PINSTAGE_ROUTE_BUFFERED ? NULL : "patches are always buffered";
}

int ps_template_init(struct ps_template *template, struct pinstage_queue *queue,
		     const struct ps_template_options *options)
{
	struct ps_queue_traits traits = ps_queue_traits(queue);
	struct ps_access access = { .bytes = options->all_bytes,
				    .available =
					    options->random ? ps_memory_available("") : UINT64_MAX,
				    .range_bytes = options->random ? options->range_bytes : 0,
				    .repeats = true };
	const char *refusal = NULL;

	*template = (struct ps_template){
		.wanted = options->route,
		.route = options->route ? options->route : ps_route_choose(&traits, &access),
		.wastes_read_ahead = ps_route_outgrows_cache(&access),
		.codec = options->codec,
	};
	if (options->boxes && !options->route)
		template->route = PINSTAGE_ROUTE_BUFFERED;
	prepare_codec(template, queue, options);
	if (options->boxes)
		refusal = open_for_boxes(template, queue);
	else if (template->route == PINSTAGE_ROUTE_MAPPED)
		refusal = open_mapped(template, queue, options);
	else if (template->route == PINSTAGE_ROUTE_DIRECT)
		refusal = open_direct(template, queue, options);
	return refusal ? ps_template_fall_back(template, queue, options->file->name, refusal) : 0;
}

uint64_t ps_template_work(const struct ps_template *template, uint64_t bytes, uint64_t ranges)
{
	return ps_min(ps_work_of(bytes, ranges, template->route == PINSTAGE_ROUTE_MAPPED),
		      PS_MAX_LANES * PS_WORK_PER_LANE);
}

struct ps_job *ps_job_new(struct pinstage_queue *queue, const void *fifo_group, uint64_t max_ranges)
{
	struct ps_job *job = max_ranges <= UINT32_MAX ? calloc(1, sizeof(*job)) : NULL;

	if (!job)
		return NULL;
	job->queue = ps_queue_traits(queue);
	job->direction = PS_TO_DEVICE;
	job->fifo_group = fifo_group;
	job->reused = true;
	job->items = ps_items_alloc(max_ranges);
	if (job->items)
		return job;
	free(job);
	return NULL;
}

void ps_job_clear(struct ps_job *job)
{
	job->item_count = 0;
	job->bytes = 0;
	job->fallbacks = 0;
}

void ps_job_free(struct ps_job *job)
{
	ps_job_destroy(job);
}

void ps_job_aim(struct ps_job *job, const struct ps_template *template,
		struct pinstage_buffer *buffer, char *mirror)
{
	struct ps_item *item = &job->pattern;
	uint64_t fallbacks = template ? template->fallbacks : 0;

	*item = (struct ps_item){ .box = { .rows = 1, .planes = 1 },
				  .buffer = buffer,
				  .codec = template ? template->codec : NULL,
				  .on_host = ps_device_is_host(buffer->device),
				  .route = template ? template->route : PINSTAGE_ROUTE_BUFFERED };
	item->mirror = mirror;
	item->unit = ps_codec_unit(item->codec);
	item->decoder = ps_choose_decoder(&job->queue, item, &fallbacks);
	if (item->on_host && !item->codec && item->route == PINSTAGE_ROUTE_BUFFERED)
		item->address = (char *)ps_buffer_address(buffer);
	job->decodes_on_device |= item->decoder == PS_DECODE_ON_DEVICE;
	if (template) {
		job->options.route = template->wanted;
		job->scatters |= template->scatters;
	}
}

void ps_job_change_template(struct ps_job *job, const struct ps_template *template)
{
	struct ps_item *item = &job->pattern;
	uint64_t position = ps_codec_delivered(item->codec, item->box.memory.offset);

	if (template->codec == item->codec && template->route == item->route &&
	    (job->scatters || !template->scatters))
		return;
	ps_job_aim(job, template, item->buffer, item->mirror);
	item->box.memory.offset =
		position / ps_codec_delivered(item->codec, item->unit) * item->unit;
}

int ps_job_append(struct ps_job *job, struct pinstage_file *file, const struct ps_pin *pin,
		  uint64_t offset, uint64_t length)
{
	struct ps_item *pattern = &job->pattern, *item = job->items + job->item_count;
	uint64_t position = pattern->box.memory.offset;

	job->bytes += length;
	pattern->box.memory.offset += length;
	if (position && item[-1].file == file && item[-1].codec == pattern->codec &&
	    ps_box_straight(&item[-1].box) &&
	    item[-1].box.file.offset + item[-1].box.length == offset) {
		item[-1].box.length += length;
		return 0;
	}
	job->item_count++;
	*item = *pattern;
	item->file = file;
	item->box.length = length;
	item->box.file.offset = offset;
	item->box.memory.offset = position;
	if (item->route == PINSTAGE_ROUTE_MAPPED)
		item->pin = pin;
	if (item->route != PINSTAGE_ROUTE_DIRECT || ps_route_open_direct(&job->queue, item))
		return 0;
	item->route = PINSTAGE_ROUTE_BUFFERED;
	job->fallbacks |= PINSTAGE_FALLBACK_DIRECT;
	return ps_route_fall_back(&job->queue, job->options.route, file->name, WHEN_OPEN,
				  &job->fallbacks);
}

void ps_job_append_boxes(struct ps_job *job, struct pinstage_file *file, uint64_t shift,
			 const struct ps_box *boxes, uint64_t count)
{
	uint64_t position = job->pattern.box.memory.offset;

	for (const struct ps_box *box = boxes; box < boxes + count; box++) {
		struct ps_item *item = &job->items[job->item_count++];

		*item = job->pattern;
		item->file = file;
		item->box = *box;
		item->box.file.offset += shift;
		item->box.memory.offset += position;
		item->address = NULL;
		ps_item_choose_requests(job, item);
		job->bytes += ps_box_bytes(box);
		job->pattern.box.memory.offset += ps_box_bytes(box);
	}
}

int ps_job_submit(struct ps_job *job, struct pinstage_queue *queue, struct pinstage_transfer **out)
{
	job->begun_at = ps_now();
	return ps_transfer_start(queue, job, out);
}

const struct pinstage_transfer_info *ps_transfer_report(const struct pinstage_transfer *transfer)
{
	return transfer->delivered ? &transfer->info : NULL;
}
