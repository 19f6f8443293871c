/* SPDX-License-Identifier: MIT */
#include "codec/chunks/array.h"

#include "codec/chunks/channel.h"

#include <stdlib.h>
#include <string.h>

/* Copying so many more bytes out of the cache costs about as much as another request. */
#define CHEAP_GAP 512

static struct ps_chunked_array *array_of(const struct pinstage_file *file)
{
	return ((const struct ps_chunk_file *)file)->array;
}

static void free_array(struct ps_chunked_array *array)
{
	array->store->free(array->store);
	ps_arena_free(&array->arena);
	free(array);
}

static void close_file(struct pinstage_file *file)
{
	struct ps_chunked_array *array = array_of(file);

	if (--array->open_files)
		return;
	ps_chunk_cache_forget(array);
	free_array(array);
}

static int get_size(struct pinstage_file *file, uint64_t *bytes)
{
	*bytes = file->bytes;
	return 0;
}

static const struct ps_source chunk_source = {
	.channel_bytes = sizeof(struct ps_chunk_channel),
	.open_channel = ps_chunks_open_channel,
	.close_channel = ps_chunks_close_channel,
	.queue = ps_chunks_queue,
	.commit = ps_chunks_commit,
	.watch = ps_chunks_watch,
	.forget_files = ps_chunks_forget_files,
	.explain = ps_chunks_explain,
	.read = ps_chunks_read,
	.size = get_size,
	.close = close_file,
};

/* Axes on which a chunk has one element may stand anywhere. */
static bool is_c_order(const struct ps_chunk_layout *layout)
{
	uint64_t latest = 0;

	for (uint32_t i = 0; layout->order && i < layout->rank; i++) {
		if (layout->chunk_shape[layout->order[i]] == 1)
			continue;
		if (layout->order[i] < latest)
			return false;
		latest = layout->order[i];
	}
	return true;
}

/* Points the list, unless it is NULL, to a copy at the next room. */
static void copy_list(const uint64_t **list, uint32_t rank, uint64_t **room)
{
	if (*list)
		*list = memcpy(*room, *list, rank * sizeof(**list));
	*room += rank;
}

static bool take_numbers(struct ps_chunked_array *array)
{
	const uint64_t lists = 8;
	struct ps_chunk_layout *layout = &array->layout;
	uint64_t rank = layout->rank, stride = 1;
	uint64_t *grid = ps_arena_take(&array->arena, (lists * rank + 1) * sizeof(*grid));
	uint64_t *strides, *shard_grid, *room;

	if (!grid)
		return false;
	strides = grid + rank;
	shard_grid = strides + rank;
	room = shard_grid + rank;
	for (uint64_t axis = rank; axis--; stride *= layout->chunk_shape[axis]) {
		grid[axis] = ps_divide_up(layout->shape[axis], layout->chunk_shape[axis]);
		strides[axis] = stride;
		if (layout->sharding.shape)
			shard_grid[axis] = layout->sharding.shape[axis] / layout->chunk_shape[axis];
	}
	array->grid = grid;
	array->chunk_strides = strides;
	array->shard_grid = layout->sharding.shape ? shard_grid : NULL;
	if (is_c_order(layout))
		layout->order = NULL;
	if (!rank)
		layout->shape = layout->chunk_shape = grid;
	copy_list(&layout->shape, layout->rank, &room);
	copy_list(&layout->chunk_shape, layout->rank, &room);
	copy_list(&layout->order, layout->rank, &room);
	copy_list(&layout->sharding.shape, layout->rank, &room);
	copy_list(&layout->sharding.order, layout->rank, &room);
	return true;
}

/* The engine swaps the bytes of a fill value along with those of stored chunks. */
static bool take_fill(struct ps_chunked_array *array)
{
	struct ps_chunk_layout *layout = &array->layout;
	uint64_t size = layout->dtype->block_bytes, number = ps_max(layout->dtype->number_bytes, 1);
	bool swapped = !!(layout->flags & PINSTAGE_CHUNKS_BIG_ENDIAN) != PS_HOST_IS_BIG_ENDIAN;
	char *fill = ps_arena_take(&array->arena, 2 * size);

	if (!fill)
		return false;
	layout->fill = layout->fill ? memcpy(fill, layout->fill, size) : memset(fill, 0, size);
	for (uint64_t i = 0; i < size; i++)
		fill[size + i] =
			fill[swapped ? ps_round_down(i, number) + number - 1 - i % number : i];
	array->stored_fill = fill + size;
	return true;
}

/* A type that is not in the table lives in its format's arena, which a load can outlive. */
static bool take_type(struct ps_chunked_array *array)
{
	struct ps_chunk_layout *layout = &array->layout;
	struct ps_dtype *dtype;

	if (layout->dtype->kind != PS_NO_KIND)
		return true;
	dtype = ps_arena_take(&array->arena, sizeof(*dtype));
	if (!dtype)
		return false;
	*dtype = *layout->dtype;
	dtype->name = ps_arena_copy(&array->arena, dtype->name, strlen(dtype->name));
	layout->dtype = dtype;
	return dtype->name;
}

static void complete_filters(struct ps_chunked_array *array)
{
	struct ps_chunk_layout *layout = &array->layout;

	for (uint32_t i = 0; i < layout->chain.count; i++) {
		struct ps_filter *filter = &layout->chain.filters[i];

		if (!filter->element_bytes)
			filter->element_bytes = (uint32_t)layout->dtype->block_bytes;
		array->codec_names[i] = filter->type->name;
	}
}

static void init_file(struct ps_chunked_array *array, struct ps_chunk_file *file, const char *name,
		      const struct ps_chunk_sizes *sizes)
{
	ps_file_init(&file->base, &chunk_source, name, 0);
	file->array = array;
	file->keeps = file == &array->keeping;
	file->base.readable = true;
	file->base.regular = true;
	file->base.bytes = sizes->chunk_count << sizes->chunk_shift;
	file->base.chunk_bytes = sizes->chunk_bytes;
	file->base.chunk_shift = sizes->chunk_shift;
	file->base.cheap_gap = CHEAP_GAP;
	/* A request for each row would keep a whole chunk from being decoded in place. */
	file->base.best_request = file->keeps ? CHEAP_GAP : UINT32_MAX;
	array->open_files++;
}

int ps_chunked_array_new(const struct ps_chunk_layout *layout, struct ps_chunk_store *store,
			 const char *name, uint64_t file_flags, struct ps_chunked_array **array)
{
	struct ps_chunk_sizes sizes;
	int err = ps_chunk_layout_measure(layout, &sizes);
	struct ps_chunked_array *made = err ? NULL : calloc(1, sizeof(*made));

	if (!made) {
		store->free(store);
		return err ? err : ps_fail_memory();
	}
	made->layout = *layout;
	made->store = store;
	made->file_flags = file_flags;
	made->chunk_count = sizes.chunk_count;
	made->chunk_bytes = sizes.chunk_bytes;
	made->index_bytes = sizes.index_bytes;
	name = ps_arena_copy(&made->arena, name, strlen(name));
	if (!name || !take_numbers(made) || !take_fill(made) || !take_type(made)) {
		free_array(made);
		return ps_fail_memory();
	}
	complete_filters(made);
	init_file(made, &made->passing, name, &sizes);
	init_file(made, &made->keeping, name, &sizes);
	*array = made;
	return 0;
}

void ps_chunked_array_release(struct ps_chunked_array *array)
{
	if (!array)
		return;
	pinstage_file_release(&array->passing.base);
	pinstage_file_release(&array->keeping.base);
}

/* The child's cache starts empty. */
void ps_chunked_array_inherit(struct ps_chunked_array *array)
{
	LIST_INIT(&array->entries);
	if (array->store->inherit)
		array->store->inherit(array->store);
	ps_file_inherit(&array->passing.base);
	ps_file_inherit(&array->keeping.base);
}

void ps_chunk_coordinates(const struct ps_chunked_array *array, uint64_t chunk,
			  uint64_t *coordinates)
{
	for (uint32_t axis = array->layout.rank; axis--; chunk /= array->grid[axis])
		coordinates[axis] = chunk % array->grid[axis];
}

uint64_t ps_chunk_clip(const struct ps_chunked_array *array, uint64_t chunk, uint64_t *counts)
{
	const struct ps_chunk_layout *layout = &array->layout;
	uint64_t bytes = layout->dtype->block_bytes;

	ps_chunk_coordinates(array, chunk, counts);
	for (uint32_t axis = 0; axis < layout->rank; axis++) {
		counts[axis] =
			ps_min(layout->chunk_shape[axis],
			       layout->shape[axis] - counts[axis] * layout->chunk_shape[axis]);
		bytes *= counts[axis];
	}
	return bytes;
}
