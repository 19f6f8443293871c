/* SPDX-License-Identifier: MIT */
#include "engine/step/blocks.h"

#include "base/parallel.h"
#include "base/thread.h"
#include "codec/pack/host.h"
#include "device/copy_split.h"
#include "engine/step/decode.h"

#include <stdlib.h>

/* So many blocks are measured at a time, unless a staging buffer has room for fewer entries. */
#define BATCH_BLOCKS 16384

#define BLOCKS_PER_TASK 64
#define TASKS_PER_THREAD 2

/* A batch has blocks that follow each other, and that one launch or the CPU can measure. */
struct batch {
	struct ps_link *link;
	struct ps_blocks *blocks;
	uint64_t first, count, room;
	bool by_kernel;
	struct ps_block_entry
		*entries; /* Until the launch, they count from their buffers' starts. */
	const struct pinstage_buffer **buffers;
};

struct ps_block_entry ps_block_entry_of(const struct ps_copy_op *op, bool loading)
{
	struct ps_packed_block block = ps_blocks_at(op->codec->blocks, op->original_offset);
	struct ps_block_entry entry = ps_blocks_entry(op->codec->blocks, &block);

	if (loading) {
		entry.skip = (uint16_t)(op->original_offset - block.offset);
		entry.length = (uint16_t)op->length;
	}
	return entry;
}

/* Finds a block's bytes in host memory. Those of a device are copied to the spare memory. */
static int fetch_block(struct pinstage_device *device, struct ps_end source, uint64_t bytes,
		       const char *spare, const char **data)
{
	struct ps_copy copy = { { NULL, { (uintptr_t)spare, 0, 0 } }, source, bytes, 1, 1 };

	if (!ps_device_is_host(device)) {
		*data = spare;
		return ps_copy_now(device, &copy);
	}
	*data = (const char *)ps_memory_address(source.memory) + source.at.offset;
	return 0;
}

int ps_step_pack(struct pinstage_device *device, const struct ps_piece *piece)
{
	char spare[PS_BLOCK_BYTES];
	int err = 0;

	for (unsigned int i = 0; !err && i < piece->copy_op_count; i++) {
		const struct ps_copy_op *op = &piece->copy_ops[i];
		struct ps_block_entry entry = ps_block_entry_of(op, false);
		const char *data;

		err = fetch_block(device, (struct ps_end){ op->memory, { op->offset, 0, 0 } },
				  entry.bytes, spare, &data);
		if (!err)
			err = ps_explain_status(piece, op->codec,
						ps_block_pack(&entry, op->host, data));
	}
	return err;
}

static int measure_on_cpu(uint64_t task, void *context)
{
	const struct batch *batch = context;
	uint64_t end = ps_min((task + 1) * BLOCKS_PER_TASK, batch->count);
	char spare[PS_BLOCK_BYTES];
	int err = 0;

	for (uint64_t i = task * BLOCKS_PER_TASK; !err && i < end; i++) {
		const struct pinstage_buffer *buffer = batch->buffers[i];
		struct ps_block_entry *entry = &batch->entries[i];
		const char *data;

		err = fetch_block(buffer->device,
				  (struct ps_end){ &buffer->memory, { entry->from, 0, 0 } },
				  entry->bytes, spare, &data);
		if (!err)
			ps_block_measure(entry, data);
	}
	return err;
}

/* The entries are in pageable memory, so their copies go round the stream, which is left empty. */
static int measure_by_kernel(const struct batch *batch)
{
	struct pinstage_device *device = batch->link->device;
	struct ps_staging *staging = batch->link->side;
	const struct ps_memory *table = &staging->buffer->memory;
	struct ps_end inside = { table, { 0 } },
		      host = { NULL, { (uintptr_t)batch->entries, 0, 0 } };
	uint64_t bytes = batch->count * sizeof(*batch->entries);
	struct ps_launch launch = { .kernel = PS_KERNEL_MEASURE,
				    .to = table->native,
				    .from = batch->buffers[0]->memory.native,
				    .table = table->native,
				    .count = (uint32_t)batch->count,
				    .slices = 1 };
	int err;

	for (uint64_t i = 0; i < batch->count; i++)
		batch->entries[i].from = ps_kernel_address(device, &batch->buffers[i]->memory,
							   batch->entries[i].from);
	pthread_mutex_lock(&staging->lock);
	device->backend->stream_drain(device, staging->stream);
	err = ps_copy_now(device, &(struct ps_copy){ inside, host, bytes, 1, 1 });
	if (!err)
		err = ps_device_run_kernel(device, &launch, staging->stream);
	if (!err)
		err = ps_link_await_stream(batch->link, staging->stream);
	if (!err)
		err = ps_copy_now(device, &(struct ps_copy){ host, inside, bytes, 1, 1 });
	else
		device->backend->stream_drain(device, staging->stream);
	pthread_mutex_unlock(&staging->lock);
	return err;
}

static int measure_batch(struct batch *batch)
{
	int err = 0;

	if (batch->count)
		err = batch->by_kernel ? measure_by_kernel(batch)
				       : ps_run_tasks(ps_divide_up(batch->count, BLOCKS_PER_TASK),
						      TASKS_PER_THREAD, measure_on_cpu, batch);
	for (uint64_t i = 0; !err && i < batch->count; i++)
		ps_blocks_record(batch->blocks, batch->first + i, &batch->entries[i]);
	batch->first += batch->count;
	batch->count = 0;
	return err;
}

/* Without pointers, a launch reaches one buffer. */
static bool may_join(const struct batch *batch, const struct pinstage_buffer *buffer,
		     bool by_kernel)
{
	return !batch->count || (by_kernel == batch->by_kernel &&
				 (!by_kernel || batch->link->device->backend->has_pointers ||
				  buffer->memory.native == batch->buffers[0]->memory.native));
}

static int measure_extent(struct batch *batch, const struct pinstage_extent *extent)
{
	const struct pinstage_buffer *buffer = extent->buffer;
	bool by_kernel = !ps_device_is_host(buffer->device) &&
			 ps_kernel_may_use(&buffer->memory, PS_FROM_DEVICE) &&
			 ps_link_prepare_side(batch->link, PS_KERNEL_MEASURE);
	int err = may_join(batch, buffer, by_kernel) ? 0 : measure_batch(batch);

	batch->by_kernel = by_kernel;
	for (uint64_t done = 0; !err && done < extent->length;) {
		struct ps_packed_block block =
			ps_blocks_nth(batch->blocks, batch->first + batch->count);

		batch->buffers[batch->count] = buffer;
		batch->entries[batch->count++] =
			(struct ps_block_entry){ .from = extent->buffer_offset + done,
						 .bytes = (uint16_t)block.bytes,
						 .type = (uint8_t)block.type };
		done += block.bytes;
		if (batch->count == batch->room)
			err = measure_batch(batch);
	}
	return err;
}

int ps_link_measure(struct ps_link *link, struct ps_blocks *blocks,
		    const struct pinstage_extent *extents, uint64_t count)
{
	struct batch batch = { .link = link,
			       .blocks = blocks,
			       .first = ps_blocks_at(blocks, extents->file_offset).number,
			       .room = ps_min(link->staging_bytes / sizeof(*batch.entries),
					      BATCH_BLOCKS) };
	int err;

	batch.entries = calloc(batch.room, sizeof(*batch.entries));
	batch.buffers = calloc(batch.room, sizeof(struct pinstage_buffer *));
	err = batch.entries && batch.buffers ? 0 : ps_fail_memory();
	for (uint64_t i = 0; !err && i < count; i++)
		err = measure_extent(&batch, &extents[i]);
	if (!err)
		err = measure_batch(&batch);
	free(batch.buffers);
	free(batch.entries);
	return err;
}
