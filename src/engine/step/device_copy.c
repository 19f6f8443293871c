/* SPDX-License-Identifier: MIT */
#include "engine/step/device_copy.h"

#include "device/copy_split.h"
#include "engine/step/blocks.h"
#include "engine/step/decode.h"

#include <stdlib.h>
#include <string.h>

/* Beyond so many blocks in one launch, a large entry gains less than the small ones lose. */
#define ENOUGH_BLOCKS 8192

struct device_copy {
	struct pinstage_device *device;
	struct ps_piece *piece;
	bool loading;
	bool scatters; /* The scatter kernel is ready. */
	void *stream;
	struct ps_staging *staging; /* This is NULL if no kernel has a part in the copy. */
};

/* Returns the kernel that makes a copy, or PS_KERNEL_NONE if the driver does. */
static enum ps_kernel_id kernel_of(const struct device_copy *copy, const struct ps_copy_op *op)
{
	bool scattered;

	if (op->decoder == PS_DECODE_ON_DEVICE)
		return op->codec->kernel;
	if (!copy->staging || !copy->scatters)
		return PS_KERNEL_NONE;
	scattered = op->pinned_at ? op->length < PS_SMALL_COPY
				  : ps_kernel_may_use(op->memory, copy->loading ? PS_TO_DEVICE
										: PS_FROM_DEVICE);
	return scattered ? PS_KERNEL_SCATTER : PS_KERNEL_NONE;
}

/* Makes so many copies from this one on, which are planes of one box. */
static int issue_copy(const struct device_copy *copy, const struct ps_copy_op *op,
		      unsigned int planes, bool inward, void **event)
{
	struct ps_end inside = { op->memory,
				 { op->offset, op->memory_stride,
				   planes > 1 ? op[1].offset - op->offset : 0 } };
	struct ps_end host = { NULL,
			       { (uintptr_t)op->host, op->host_stride,
				 planes > 1 ? (uint64_t)(op[1].host - op->host) : 0 } };
	struct ps_copy rows = { inward ? inside : host, inward ? host : inside, op->length,
				op->rows, planes };

	if (op->decoder == PS_DECODE_TO_HOST)
		return ps_decode_to_host(copy->piece, op);
	if (!ps_device_has_streams(copy->device))
		return ps_copy_now(copy->device, &rows);
	return ps_copy_queue(copy->device, &rows, copy->stream, event);
}

/* A range has the same offset in the slot and in the staging buffer. */
static struct ps_copy_op staged_range(const struct device_copy *copy, uint64_t offset, uint64_t end)
{
	return (struct ps_copy_op){ .memory = &copy->staging->buffer->memory,
				    .offset = offset,
				    .host = copy->piece->slot + offset,
				    .length = end - offset,
				    .rows = 1 };
}

static int copy_staged(const struct device_copy *copy, uint64_t offset, uint64_t end, bool inward)
{
	struct ps_copy_op op = staged_range(copy, offset, end);

	return issue_copy(copy, &op, 1, inward, NULL);
}

/* Takes what the requests would have read into the slot straight from their pinned files. */
static int stage_requests(const struct device_copy *copy)
{
	int err = 0;

	for (unsigned int i = 0; !err && i < copy->piece->request_count; i++) {
		const struct ps_request *request = &copy->piece->requests[i];
		uint64_t offset = (uint64_t)(request->data - copy->piece->slot);
		struct ps_copy_op op = staged_range(copy, offset, offset + request->needed);

		op.host = request->file->pinned + request->offset;
		err = issue_copy(copy, &op, 1, true, NULL);
	}
	return err;
}

static struct ps_kernel_entry entry_of(const struct device_copy *copy, const struct ps_copy_op *op)
{
	uint64_t inside = ps_kernel_address(copy->device, op->memory, op->offset),
		 outside = op->pinned_at;

	if (!outside)
		outside = ps_kernel_address(copy->device, &copy->staging->buffer->memory,
					    (uint64_t)(op->host - copy->piece->slot));
	return (struct ps_kernel_entry){
		.to = copy->loading ? inside : outside,
		.from = copy->loading ? outside : inside,
		.to_stride = copy->loading ? op->memory_stride : op->host_stride,
		.from_stride = copy->loading ? op->host_stride : op->memory_stride,
		.length = (uint32_t)op->length,
		.rows = (uint32_t)op->rows,
		.position = op->offset,
	};
}

static void fill_entry(const struct device_copy *copy, const struct ps_copy_op *op,
		       struct ps_kernel_entry *entry)
{
	struct ps_block_entry block;

	*entry = entry_of(copy, op);
	if (!op->codec || !op->codec->blocks)
		return;
	block = ps_block_entry_of(op, copy->loading);
	block.to = entry->to;
	block.from = entry->from;
	memcpy(entry, &block, sizeof(block));
}

static int compare_decoders(const void *a, const void *b)
{
	return ps_compare(((const struct ps_copy_op *)a)->decoder == PS_DECODE_ON_DEVICE,
			  ((const struct ps_copy_op *)b)->decoder == PS_DECODE_ON_DEVICE);
}

static int compare_handles(const void *a, const void *b)
{
	int order = compare_decoders(a, b);

	return order ? order
		     : ps_compare(((const struct ps_copy_op *)a)->memory->native,
				  ((const struct ps_copy_op *)b)->memory->native);
}

/* A launch runs one kernel and, without pointers, reaches one buffer. */
static void group_by_launch(const struct device_copy *copy)
{
	int (*compare)(const void *, const void *) =
		copy->device->backend->has_pointers ? compare_decoders : compare_handles;
	struct ps_piece *piece = copy->piece;

	for (unsigned int i = 1; i < piece->copy_op_count; i++) {
		if (compare(&piece->copy_ops[i - 1], &piece->copy_ops[i]) > 0) {
			qsort(piece->copy_ops, piece->copy_op_count, sizeof(piece->copy_ops[0]),
			      compare);
			return;
		}
	}
}

static unsigned int fill_table(const struct device_copy *copy)
{
	struct ps_piece *piece = copy->piece;
	unsigned int count = 0;

	if (piece->device_codec || !copy->device->backend->has_pointers)
		group_by_launch(copy);
	for (unsigned int i = 0; i < piece->copy_op_count; i++)
		if (kernel_of(copy, &piece->copy_ops[i]))
			fill_entry(copy, &piece->copy_ops[i], &piece->table[count++]);
	return count;
}

/* Takes the copies from *next on that one launch can make. */
static void fill_launch(const struct device_copy *copy, unsigned int *next,
			struct ps_launch *launch)
{
	const struct ps_piece *piece = copy->piece;
	uintptr_t handle = piece->copy_ops[*next].memory->native;
	uint64_t largest = 0;

	launch->count = 0;
	for (; *next < piece->copy_op_count; ++*next) {
		const struct ps_copy_op *op = &piece->copy_ops[*next];
		enum ps_kernel_id kernel = kernel_of(copy, op);

		if ((!copy->device->backend->has_pointers && op->memory->native != handle) ||
		    (kernel && launch->count && kernel != launch->kernel))
			break;
		if (kernel) {
			launch->kernel = kernel;
			launch->count++;
			largest = ps_max(largest, op->rows * op->length);
		}
	}
	launch->to = copy->loading ? handle : launch->table;
	launch->from = copy->loading ? launch->table : handle;
	launch->slices = (uint32_t)ps_min(ps_divide_up(largest, PS_SLICE_BYTES),
					  ENOUGH_BLOCKS / ps_max(launch->count, 1));
	if (launch->kernel >= PS_KERNEL_MEASURE)
		launch->slices = 1;
}

static int run_kernels(const struct device_copy *copy, uint64_t table, uint64_t status)
{
	struct ps_launch launch = { .table = copy->staging->buffer->memory.native,
				    .table_offset = table,
				    .status_offset = status,
				    .parameters_offset = status + PS_STATUS_BYTES };
	int err = 0;

	for (unsigned int next = 0; !err && next < copy->piece->copy_op_count;) {
		fill_launch(copy, &next, &launch);
		if (launch.count)
			err = ps_device_run_kernel(copy->device, &launch, copy->stream);
		launch.table_offset += launch.count * sizeof(struct ps_kernel_entry);
	}
	return err;
}

/* Puts a clear status and the codec's parameters behind the table, and says where they end. */
static uint64_t add_parameters(struct ps_piece *piece, uint64_t status)
{
	const struct ps_codec *codec = piece->device_codec;

	if (!codec)
		return status;
	memset(piece->slot + status, 0, PS_STATUS_BYTES);
	if (codec->parameter_bytes)
		memcpy(piece->slot + status + PS_STATUS_BYTES, codec->parameters,
		       codec->parameter_bytes);
	if (codec->explain)
		piece->status = (const uint32_t *)(piece->slot + status);
	return status + PS_STATUS_BYTES + codec->parameter_bytes;
}

/* A save brings back all of the slot, so this comes before any other copy into it. */
static int copy_by_kernels(const struct device_copy *copy, unsigned int entries)
{
	struct ps_piece *piece = copy->piece;
	uint64_t table = (uint64_t)((char *)piece->table - piece->slot);
	uint64_t status = table + entries * sizeof(struct ps_kernel_entry);
	uint64_t end = add_parameters(piece, status);
	bool skips_slot = ps_item_skips_slot(piece->source.item);
	int err;

	pthread_mutex_lock(&copy->staging->lock);
	err = copy_staged(copy, copy->loading && !skips_slot ? 0 : table, end, true);
	if (!err && skips_slot)
		err = stage_requests(copy);
	if (!err)
		err = run_kernels(copy, table, status);
	if (!err && !copy->loading)
		err = copy_staged(copy, 0, table, false);
	if (!err && piece->status)
		err = copy_staged(copy, status, status + sizeof(*piece->status), false);
	pthread_mutex_unlock(&copy->staging->lock);
	return err;
}

static struct device_copy begin_copy(struct ps_link *link, struct ps_piece *piece, bool scatters)
{
	const struct ps_item *item = piece->source.item;
	struct ps_staging *plain = &link->main[item->saved ? PS_FROM_DEVICE : PS_TO_DEVICE];
	struct device_copy copy = { .device = ps_item_device(item, link->device),
				    .piece = piece,
				    .loading = !item->saved,
				    .scatters = scatters || item->pin,
				    .stream = plain->stream };

	if (item->on_host)
		return copy;
	if (item->pin || piece->device_codec) {
		copy.staging = &link->side[link->side_pieces++ % PS_SIDE_STAGINGS];
		copy.stream = copy.staging->stream;
	} else if (scatters && piece->table) {
		copy.staging = plain;
	}
	return copy;
}

static bool is_next_plane(const struct ps_copy_op *first, const struct ps_copy_op *op)
{
	return op->memory == first->memory && op->decoder == first->decoder &&
	       op->length == first->length && op->rows == first->rows &&
	       op->memory_stride == first->memory_stride && op->host_stride == first->host_stride &&
	       op->offset - op[-1].offset == first->memory->shape.plane_pitch &&
	       op->host > op[-1].host && op->host - op[-1].host == first[1].host - first->host;
}

/* No kernel writes an image, so the planes of a box in one go together, as one 3D copy. */
static unsigned int count_planes(const struct device_copy *copy, const struct ps_copy_op *first)
{
	const struct ps_copy_op *op = first + 1;
	const struct ps_copy_op *past = copy->piece->copy_ops + copy->piece->copy_op_count;

	while (first->memory->image && first->rows > 1 && op < past && is_next_plane(first, op))
		op++;
	return (unsigned int)(op - first);
}

int ps_step_copy(struct ps_link *link, struct ps_piece *piece, bool scatters,
		 struct ps_copy_fence *fence)
{
	struct device_copy copy = begin_copy(link, piece, scatters);
	unsigned int entries = copy.staging ? fill_table(&copy) : 0, left, planes;
	int err;

	fence->stream = copy.stream;
	if (entries < (piece->source.item->pin || piece->device_codec ? 1 : PS_WORTH_A_KERNEL))
		copy.staging = NULL;
	left = piece->copy_op_count - (copy.staging ? entries : 0);
	err = copy.staging ? copy_by_kernels(&copy, entries) : 0;
	if (!err && !left)
		return copy.device->backend->event_mark(copy.device, copy.stream, &fence->event);
	for (const struct ps_copy_op *op = piece->copy_ops; !err && left; op += planes) {
		planes = count_planes(&copy, op);
		if (kernel_of(&copy, op))
			continue;
		left -= planes;
		err = issue_copy(&copy, op, planes, copy.loading, left ? NULL : &fence->event);
	}
	return err;
}
