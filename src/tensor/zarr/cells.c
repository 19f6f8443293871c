/* SPDX-License-Identifier: MIT */
/* This is the lanes' side of a writer. It gathers the bytes of cells, and writes their chunks. */
#include "format/zarr/keys.h"
#include "source/channels.h"
#include "source/output.h"
#include "tensor/zarr/writer.h"

#include <stdlib.h>
#include <string.h>

struct writer_channel {
	struct ps_channel base;
	struct ps_workspace workspace;
	struct ps_bytes padded, encoded;
};

static int make_room(struct ps_bytes *buffer, uint64_t length)
{
	if (buffer->length < length) {
		free(buffer->data);
		buffer->data = malloc(length);
		buffer->length = buffer->data ? length : 0;
	}
	return buffer->data ? 0 : ps_fail_memory();
}

static void free_buffers(struct ps_channel *base)
{
	struct writer_channel *channel = (struct writer_channel *)base;

	ps_workspace_free(&channel->workspace);
	free(channel->padded.data);
	free(channel->encoded.data);
	channel->padded = channel->encoded = (struct ps_bytes){ 0 };
}

static void forget_writers(struct ps_channel *channel, const struct pinstage_file *kept)
{
	if (!kept || kept->source != channel->source)
		free_buffers(channel);
}

/* Chunks are little-endian, and the fill value has the machine's byte order. */
static void store_fill(const struct ps_chunk_layout *layout, char *element)
{
	unsigned int flip = PS_HOST_IS_BIG_ENDIAN ? layout->dtype->number_bytes - 1 : 0;

	for (uint64_t i = 0; i < layout->dtype->block_bytes; i++)
		element[i] = ((const char *)layout->fill)[i ^ flip];
}

static bool is_all_fill(const struct ps_chunk_layout *layout, struct ps_bytes elements)
{
	uint64_t bytes = layout->dtype->block_bytes;
	char fill[2 * sizeof(double)];

	store_fill(layout, fill);
	return memcmp(elements.data, fill, bytes) == 0 &&
	       memcmp(elements.data, elements.data + bytes, elements.length - bytes) == 0;
}

/* A chunk that reaches past the array is stored whole, with fill values there. */
static void pad_chunk(const struct ps_chunk_layout *layout, const struct ps_zarr_chunk *chunk,
		      const char *from, struct ps_bytes to)
{
	uint64_t element = layout->dtype->block_bytes, last = layout->rank - 1;
	uint64_t row_bytes = chunk->counts[last] * element;

	store_fill(layout, to.data);
	for (uint64_t done = element; done < to.length; done *= 2)
		memcpy(to.data + done, to.data, ps_min(done, to.length - done));
	for (uint64_t row = 0; row * row_bytes < chunk->bytes; row++) {
		uint64_t rest = row, offset = 0, stride = element;

		for (uint64_t axis = last; axis--; rest /= chunk->counts[axis]) {
			stride *= layout->chunk_shape[axis + 1];
			offset += rest % chunk->counts[axis] * stride;
		}
		memcpy(to.data + offset, from + row * row_bytes, row_bytes);
	}
}

/* A chunk of nothing but fill values is left out, as zarr-python does. */
static int write_chunk(struct writer_channel *channel, const struct pinstage_zarr_writer *writer,
		       const struct ps_zarr_chunk *chunk, char *elements)
{
	const struct ps_chunk_layout *layout = &writer->array.layout;
	struct ps_bytes plain = { elements, chunk->bytes }, encoded;
	char key[PS_KEY_BYTES];
	int err;

	ps_zarr_chunk_key(key, writer->array.keys, chunk->coordinates, layout->rank);
	if (is_all_fill(layout, plain))
		return ps_zarr_folder_remove(&writer->folder, key);
	err = make_room(&channel->encoded, ps_chain_bound(&layout->chain, writer->chunk_bytes));
	if (!err && chunk->bytes < writer->chunk_bytes) {
		err = make_room(&channel->padded, writer->chunk_bytes);
		plain = (struct ps_bytes){ channel->padded.data, writer->chunk_bytes };
		if (!err)
			pad_chunk(layout, chunk, elements, plain);
	}
	encoded = channel->encoded;
	if (!err)
		err = ps_chain_encode(&layout->chain, &channel->workspace, plain, &encoded);
	if (err)
		return ps_fail(-err, "%s: chunk %s: %s", writer->file.name, key,
			       pinstage_last_error());
	return ps_zarr_folder_write(&writer->folder, key, encoded.data, encoded.length);
}

static void find_chunk(struct pinstage_zarr_writer *writer, uint64_t cell,
		       struct ps_zarr_chunk *chunk)
{
	const struct ps_zarr_box *box;

	pthread_mutex_lock(&writer->lock);
	box = writer->boxes;
	pthread_mutex_unlock(&writer->lock);
	while (box->first_cell > cell)
		box = box->earlier;
	ps_zarr_box_chunk(box, &writer->array.layout, cell - box->first_cell, chunk);
}

/* Each lane goes through its cells in order, so there are only a few at a time for each. */
static struct ps_zarr_cell **find_cell_locked(struct pinstage_zarr_writer *writer, uint64_t number)
{
	struct ps_zarr_cell **link = &writer->cells;

	while (*link && (*link)->number != number)
		link = &(*link)->next;
	return link;
}

/* Returns NULL if out of memory. */
static struct ps_zarr_cell *open_cell(struct pinstage_zarr_writer *writer, uint64_t number,
				      uint64_t bytes)
{
	struct ps_zarr_cell **link, *cell;

	pthread_mutex_lock(&writer->lock);
	link = find_cell_locked(writer, number);
	cell = *link ? *link : malloc(sizeof(*cell) + bytes);
	if (cell && !*link) {
		*cell = (struct ps_zarr_cell){ .number = number };
		*link = cell;
	}
	pthread_mutex_unlock(&writer->lock);
	return cell;
}

static void close_cell(struct pinstage_zarr_writer *writer, struct ps_zarr_cell *cell)
{
	pthread_mutex_lock(&writer->lock);
	*find_cell_locked(writer, cell->number) = cell->next;
	pthread_mutex_unlock(&writer->lock);
	free(cell);
}

/* The part lies within one cell. One that is all of it is compressed where it is, in the slot. */
static int take_part(struct writer_channel *channel, struct pinstage_zarr_writer *writer,
		     struct ps_gathered part)
{
	uint64_t number = part.offset / writer->chunk_bytes;
	struct ps_zarr_chunk chunk;
	struct ps_zarr_cell *cell;
	int err;

	find_chunk(writer, number, &chunk);
	if (part.length == chunk.bytes)
		return write_chunk(channel, writer, &chunk, part.data);
	cell = open_cell(writer, number, chunk.bytes);
	if (!cell)
		return ps_fail_memory();
	memcpy(cell->data + part.offset % writer->chunk_bytes, part.data, part.length);
	if (atomic_fetch_add(&cell->received, part.length) + part.length < chunk.bytes)
		return 0;
	err = write_chunk(channel, writer, &chunk, cell->data);
	close_cell(writer, cell);
	return err;
}

static int take_request(struct writer_channel *channel, const struct ps_request *request)
{
	struct pinstage_zarr_writer *writer = ps_zarr_writer_of(request->file);
	struct ps_gathered part = { request->data, request->offset, 0 };
	uint64_t end = request->offset + request->length;
	int err = 0;

	for (; !err && part.offset < end; part.offset += part.length, part.data += part.length) {
		part.length = ps_min(end - part.offset,
				     writer->chunk_bytes - part.offset % writer->chunk_bytes);
		err = take_part(channel, writer, part);
	}
	if (err) {
		pthread_mutex_lock(&writer->lock);
		if (!writer->failure.code)
			ps_error_save_outcome(&writer->failure, err);
		pthread_mutex_unlock(&writer->lock);
	}
	return err;
}

/* A piece fails with its first request that does, so the rest are not worth writing. */
static void take_requests(struct ps_channel *channel, struct ps_request *requests,
			  unsigned int count)
{
	int err = 0;

	for (struct ps_request *request = requests; request < requests + count; request++) {
		if (!err)
			err = take_request((struct writer_channel *)channel, request);
		request->errnum = -err;
		request->done = err ? 0 : request->length;
		ps_channel_finish(channel, request);
	}
}

static int explain_failure(const struct ps_request *request)
{
	struct pinstage_zarr_writer *writer = ps_zarr_writer_of(request->file);
	int err;

	pthread_mutex_lock(&writer->lock);
	err = ps_error_raise(&writer->failure);
	pthread_mutex_unlock(&writer->lock);
	return err;
}

static int get_size(struct pinstage_file *file, uint64_t *bytes)
{
	*bytes = file->bytes;
	return 0;
}

static bool may_need_order(const struct pinstage_file *file)
{
	(void)file;
	return false;
}

/* The file is neither atomic nor written in order, so the other operations are never called. */
static const struct ps_output_ops writer_output = {
	.may_need_order = may_need_order,
	.commit = ps_zarr_writer_commit,
};

const struct ps_source ps_zarr_writer_source = {
	.channel_bytes = sizeof(struct writer_channel),
	.close_channel = free_buffers,
	.queue = take_requests,
	.forget_files = forget_writers,
	.explain = explain_failure,
	.size = get_size,
	.close = ps_zarr_writer_free,
	.output = &writer_output,
};
