/* SPDX-License-Identifier: MIT */
#include "engine/step/device_copy.h"

#include "codec/convert.h"
#include "device/copy_split.h"
#include "engine/run/queue.h"

#include <stdlib.h>
#include <string.h>

/* Blocks in one launch, beyond which a large entry gains less than the small ones lose. */
#define ENOUGH_BLOCKS 8192

struct context {
	struct pinstage_device *device;
	enum ps_direction direction;
	struct ps_piece *piece;
	void *stream;
	struct ps_staging *staging; /* NULL if the kernel has no part in it */
};

static bool loading(const struct context *context)
{
	return context->direction == PS_TO_DEVICE;
}

/* What grows moves up the slot, in proportion; so the last row goes first. */
static void convert_copy_op(char *slot, struct ps_copy_op *op)
{
	unsigned int growth = ps_conversion_growth(op->conversion);
	char *grown = slot + (op->host - slot) * growth;

	for (uint64_t row = op->rows; row--;)
		ps_convert(op->conversion, grown + row * op->host_stride * growth,
			   op->host + row * op->host_stride, op->length);
	op->host = grown;
	op->host_stride *= growth;
	op->offset *= growth;
	op->memory_stride *= growth;
	op->length *= growth;
}

void ps_convert_piece(struct ps_piece *piece)
{
	for (unsigned int i = piece->copy_op_count; i--;) {
		struct ps_copy_op *op = &piece->copy_ops[i];

		if (op->conversion)
			convert_copy_op(piece->slot, op);
		for (uint64_t row = 0; op->mirror && row < op->rows; row++)
			memcpy(op->mirror + op->offset + row * op->memory_stride,
			       op->host + row * op->host_stride, op->length);
	}
}

static bool by_kernel(const struct context *context, const struct ps_copy_op *op)
{
	if (!context->staging)
		return false;
	if (op->pinned_at)
		return op->length < PS_SMALL_COPY;
	return ps_kernel_may_use(op->memory, context->direction);
}

static int issue(const struct context *context, const struct ps_copy_op *op, bool inward,
		 void **event)
{
	struct ps_end inside = { op->memory, { op->offset, op->memory_stride, 0 } };
	struct ps_end host = { NULL, { (uintptr_t)op->host, op->host_stride, 0 } };
	struct ps_copy copy = { inward ? inside : host, inward ? host : inside, op->length,
				op->rows, 1 };

	if (!ps_device_has_streams(context->device))
		return ps_copy_now(context->device, &copy);
	return ps_copy_queue(context->device, &copy, context->stream, event);
}

/* A range has the same offset in the slot and in the staging buffer. */
static int copy_staged(const struct context *context, uint64_t offset, uint64_t end, bool inward)
{
	struct ps_copy_op op = { .memory = &context->staging->buffer->memory,
				 .offset = offset,
				 .host = context->piece->slot + offset,
				 .length = end - offset,
				 .rows = 1 };

	return issue(context, &op, inward, NULL);
}

static uint64_t place_in(const struct context *context, const struct ps_memory *memory,
			 uint64_t offset)
{
	return (context->device->backend->has_pointers ? memory->native : 0) + memory->origin +
	       offset;
}

static struct ps_kernel_entry entry_of(const struct context *context, const struct ps_copy_op *op)
{
	uint64_t inside = place_in(context, op->memory, op->offset);
	uint64_t outside = op->pinned_at;

	if (!outside)
		outside = place_in(context, &context->staging->buffer->memory,
				   (uint64_t)(op->host - context->piece->slot));
	if (loading(context))
		return (struct ps_kernel_entry){ inside,
						 outside,
						 op->memory_stride,
						 op->host_stride,
						 (uint32_t)op->length,
						 (uint32_t)op->rows,
						 op->offset };
	return (struct ps_kernel_entry){ outside,
					 inside,
					 op->host_stride,
					 op->memory_stride,
					 (uint32_t)op->length,
					 (uint32_t)op->rows,
					 0 };
}

static int compare_handles(const void *a, const void *b)
{
	return ps_compare(((const struct ps_copy_op *)a)->memory->native,
			  ((const struct ps_copy_op *)b)->memory->native);
}

/* Without pointers, a launch reaches one buffer. */
static void group_by_handle(struct ps_piece *piece)
{
	for (unsigned int i = 1; i < piece->copy_op_count; i++) {
		if (compare_handles(&piece->copy_ops[i - 1], &piece->copy_ops[i]) > 0) {
			qsort(piece->copy_ops, piece->copy_op_count, sizeof(piece->copy_ops[0]),
			      compare_handles);
			return;
		}
	}
}

static unsigned int fill_table(const struct context *context)
{
	struct ps_piece *piece = context->piece;
	unsigned int count = 0;

	if (!context->device->backend->has_pointers)
		group_by_handle(piece);
	for (unsigned int i = 0; i < piece->copy_op_count; i++)
		if (by_kernel(context, &piece->copy_ops[i]))
			piece->table[count++] = entry_of(context, &piece->copy_ops[i]);
	return count;
}

/* Takes the copies from *next on that one launch can make. */
static void fill_launch(const struct context *context, unsigned int *next, struct ps_launch *launch)
{
	const struct ps_piece *piece = context->piece;
	uintptr_t handle = piece->copy_ops[*next].memory->native;
	uint64_t largest = 0;

	launch->count = 0;
	for (; *next < piece->copy_op_count; ++*next) {
		const struct ps_copy_op *op = &piece->copy_ops[*next];

		if (!context->device->backend->has_pointers && op->memory->native != handle)
			break;
		if (by_kernel(context, op)) {
			launch->count++;
			largest = ps_max(largest, op->rows * op->length);
		}
	}
	launch->to = loading(context) ? handle : launch->table;
	launch->from = loading(context) ? launch->table : handle;
	launch->slices = (uint32_t)ps_min(ps_divide_up(largest, PS_SLICE_BYTES),
					  ENOUGH_BLOCKS / ps_max(launch->count, 1));
}

static int run_kernel(const struct context *context, uint64_t table_offset)
{
	struct pinstage_device *device = context->device;
	struct ps_launch launch = { .kernel = PS_KERNEL_SCATTER,
				    .table = context->staging->buffer->memory.native,
				    .table_offset = table_offset };
	int err = 0;

	for (unsigned int next = 0; !err && next < context->piece->copy_op_count;) {
		fill_launch(context, &next, &launch);
		if (launch.count)
			err = ps_device_run_kernel(device, &launch, context->stream);
		launch.table_offset += launch.count * sizeof(struct ps_kernel_entry);
	}
	return err;
}

/* A save brings back all of the slot, so this comes before any other copy into it. */
static int scatter(const struct context *context, unsigned int count)
{
	uint64_t table = (uint64_t)((char *)context->piece->table - context->piece->slot);
	int err;

	pthread_mutex_lock(&context->staging->lock);
	err = copy_staged(context, loading(context) ? 0 : table,
			  table + count * sizeof(struct ps_kernel_entry), true);
	if (!err)
		err = run_kernel(context, table);
	if (!err && !loading(context))
		err = copy_staged(context, 0, table, false);
	pthread_mutex_unlock(&context->staging->lock);
	return err;
}

static struct context context_for(const struct pinstage_transfer *transfer, struct ps_piece *piece)
{
	struct pinstage_queue *queue = transfer->queue;
	const struct ps_item *item = piece->source.item;
	struct context context = { ps_item_device(item, queue->device), transfer->direction, piece,
				   queue->streams[transfer->direction], NULL };

	if (item->on_host)
		return context;
	if (item->pin) {
		context.staging =
			&queue->stagings[PS_DIRECTIONS + queue->pinned_pieces++ % PS_SIDE_STAGINGS];
		context.stream = context.staging->own_stream;
	} else if (transfer->scatters && piece->table) {
		context.staging = &queue->stagings[transfer->direction];
	}
	return context;
}

int ps_device_copy(const struct pinstage_transfer *transfer, struct ps_piece *piece, void **stream,
		   void **event)
{
	struct context context = context_for(transfer, piece);
	unsigned int entries = context.staging ? fill_table(&context) : 0, left;
	int err;

	*stream = context.stream;
	if (entries < (piece->source.item->pin ? 1 : PS_WORTH_A_KERNEL))
		context.staging = NULL;
	left = piece->copy_op_count - (context.staging ? entries : 0);
	err = context.staging ? scatter(&context, entries) : 0;
	if (!err && !left)
		return context.device->backend->event_mark(context.device, *stream, event);
	for (const struct ps_copy_op *op = piece->copy_ops; !err && left; op++)
		if (!by_kernel(&context, op))
			err = issue(&context, op, loading(&context), --left ? NULL : event);
	return err;
}
