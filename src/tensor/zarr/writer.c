/* SPDX-License-Identifier: MIT */
#include "tensor/zarr/writer.h"

#include "base/sized.h"
#include "format/zarr/node.h"
#include "source/output.h"
#include "tensor/slice.h"

#include <stdlib.h>
#include <string.h>

/* A save lists an extent for each chunk, and no transfer takes more. */
#define MAX_CHUNKS (UINT64_C(1) << 24)

static int blame_array(const char *name, int err)
{
	return err ? ps_fail(-err, "cannot write %s: %s", name, pinstage_last_error()) : 0;
}

static int replace_array(struct pinstage_zarr_writer *writer, const char *path,
			 const struct pinstage_zarr_array *wanted)
{
	struct ps_zarr_node old;
	int err = ps_zarr_node_open(&old, path, 0, 0);

	if (!err && (old.version != 3 || !old.is_array))
		err = ps_fail(EEXIST, "%s is %s; remove it, or choose another path", path,
			      old.is_array ? "an array of Zarr 2" : "a Zarr group");
	if (!err)
		err = blame_array(path, ps_zarr_writer_describe(writer, wanted, &old.document));
	ps_zarr_node_close(&old);
	return err ? err : ps_zarr_folder_reuse(&writer->folder, path);
}

static int open_writer(struct pinstage_zarr_writer *writer, const char *path,
		       const struct pinstage_zarr_array *wanted)
{
	int err;

	writer->file.name = ps_arena_copy(&writer->arena, path, strlen(path));
	err = writer->file.name ? ps_output_open(&writer->file) : ps_fail_memory();
	if (!err)
		err = ps_zarr_has_node_file(path);
	if (err)
		return err < 0 ? err : replace_array(writer, path, wanted);
	err = blame_array(path, ps_zarr_writer_describe(writer, wanted, NULL));
	return err ? err : ps_zarr_folder_begin(&writer->folder, path);
}

int pinstage_zarr_create(const char *path, const struct pinstage_zarr_array *array,
			 struct pinstage_zarr_writer **out)
{
	struct pinstage_zarr_writer *writer;
	struct pinstage_zarr_array wanted;
	int err = path && array && out ? ps_sized_import(&wanted, array, PS_SIZED(zarr_array))
				       : ps_fail_null("the path, the array and the out-pointer");

	if (err)
		return err;
	if (ps_is_url(path))
		return ps_fail(ENOTSUP, "Zarr cannot be written to a URL; write a local folder");
	writer = calloc(1, sizeof(*writer));
	if (!writer)
		return ps_fail_memory();
	ps_file_init(&writer->file, &ps_zarr_writer_source, NULL, PINSTAGE_FILE_WRITE);
	writer->file.regular = true;
	pthread_mutex_init(&writer->lock, NULL);
	err = open_writer(writer, path, &wanted);
	if (err)
		pinstage_zarr_release(writer);
	else
		*out = writer;
	return err;
}

void ps_zarr_box_chunk(const struct ps_zarr_box *box, const struct ps_chunk_layout *layout,
		       uint64_t position, struct ps_zarr_chunk *chunk)
{
	chunk->bytes = layout->dtype->block_bytes;
	for (uint32_t axis = layout->rank; axis--; position /= box->axes[axis].count) {
		uint64_t coordinate = box->axes[axis].start + position % box->axes[axis].count;
		uint64_t size = layout->chunk_shape[axis];

		chunk->coordinates[axis] = coordinate;
		chunk->counts[axis] = ps_min(size, layout->shape[axis] - coordinate * size);
		chunk->bytes *= chunk->counts[axis];
	}
}

static int check_source(const struct ps_chunk_layout *layout,
			const struct pinstage_tensor_source *source)
{
	const struct ps_dtype *dtype;
	int err = ps_dtype_find(source->dtype, &dtype);

	if (err)
		return err;
	if (dtype != layout->dtype)
		return ps_fail(EINVAL, "it holds %s, but the source is of type %s; convert that",
			       layout->dtype->name, dtype->name);
	if (source->rank != layout->rank || (source->rank && !source->shape))
		return ps_fail(EINVAL, "it has %u axes, so the source needs a shape of as many",
			       layout->rank);
	return 0;
}

static int measure_box(struct ps_zarr_box *box, const struct ps_chunk_layout *layout,
		       const uint64_t *shape, const uint64_t *corner)
{
	box->cells = 1;
	for (uint32_t axis = 0; axis < layout->rank; axis++) {
		uint64_t start = corner ? corner[axis] : 0, size = layout->chunk_shape[axis];

		if (!ps_range_within(start, shape[axis], layout->shape[axis]))
			return ps_fail(ERANGE,
				       "a box of %" PRIu64 " from %" PRIu64
				       " leaves axis %u, whose size is %" PRIu64,
				       shape[axis], start, axis, layout->shape[axis]);
		if (start % size ||
		    (shape[axis] % size && start + shape[axis] < layout->shape[axis]))
			return ps_fail(EINVAL,
				       "a box of %" PRIu64 " from %" PRIu64
				       " divides a chunk on axis %u; save whole chunks of %" PRIu64,
				       shape[axis], start, axis, size);
		box->axes[axis].start = start / size;
		box->axes[axis].count = ps_divide_up(shape[axis], size);
		box->cells *= box->axes[axis].count;
	}
	if (box->cells > MAX_CHUNKS)
		return ps_fail(EOVERFLOW,
			       "a save takes at most %" PRIu64
			       " chunks; make them larger, or save less at a time",
			       MAX_CHUNKS);
	return 0;
}

/* The writer takes over the box. */
static void reserve_cells(struct pinstage_zarr_writer *writer, struct ps_zarr_box *box)
{
	pthread_mutex_lock(&writer->lock);
	box->earlier = writer->boxes;
	box->first_cell = box->earlier ? box->earlier->first_cell + box->earlier->cells : 0;
	writer->boxes = box;
	pthread_mutex_unlock(&writer->lock);
}

/* The whole is the source's selection, and the pattern is that of its extents. */
static int list_chunk(const struct pinstage_zarr_writer *writer, const struct ps_zarr_box *box,
		      uint64_t position, struct ps_tensor_slice whole,
		      struct pinstage_extent pattern, struct ps_extents *extents)
{
	const struct ps_chunk_layout *layout = &writer->array.layout;
	uint64_t strides[PINSTAGE_TENSOR_MAX_RANK], bytes, skipped = 0;
	struct ps_zarr_chunk chunk;
	int err;

	ps_zarr_box_chunk(box, layout, position, &chunk);
	for (uint32_t axis = 0; axis < layout->rank; axis++)
		skipped += (chunk.coordinates[axis] - box->axes[axis].start) *
			   layout->chunk_shape[axis] * whole.memory_strides[axis];
	if (!ps_dtype_bytes(layout->dtype, skipped, &skipped) ||
	    !ps_add(pattern.buffer_offset, skipped, &pattern.buffer_offset) ||
	    !ps_multiply(box->first_cell + position, writer->chunk_bytes, &pattern.file_offset))
		return ps_fail_overflow();
	whole.counts = chunk.counts;
	whole.file_strides = strides;
	err = ps_pack(layout->dtype, chunk.counts, layout->rank, false, strides, &bytes);
	return err ? err : ps_tensor_slice_list(&whole, &pattern, extents);
}

static int list_chunks(struct pinstage_zarr_writer *writer, const struct ps_zarr_box *box,
		       const struct pinstage_tensor_source *source, struct ps_extents *extents)
{
	const struct ps_chunk_layout *layout = &writer->array.layout;
	uint64_t packed[PINSTAGE_TENSOR_MAX_RANK], bytes;
	const struct ps_tensor_slice whole = { .dtype = layout->dtype,
					       .rank = layout->rank,
					       .counts = source->shape,
					       .file_strides = packed,
					       .memory_strides =
						       source->strides ? source->strides : packed,
					       .saved = true,
					       .packed = !source->strides };
	struct pinstage_extent pattern = { .struct_size = sizeof(pattern),
					   .file = &writer->file,
					   .buffer = source->buffer,
					   .buffer_offset = source->offset };
	int err = ps_pack(layout->dtype, source->shape, layout->rank, false, packed, &bytes);

	if (!err)
		err = ps_tensor_slice_check(&whole);
	if (!err)
		err = ps_dtype_reorder(layout->dtype, false, &pattern.conversion);
	for (uint64_t i = 0; !err && i < box->cells; i++)
		err = list_chunk(writer, box, i, whole, pattern, extents);
	return err;
}

static int list_box(struct pinstage_zarr_writer *writer,
		    const struct pinstage_tensor_source *theirs, const uint64_t *corner,
		    struct ps_extents *extents)
{
	const struct ps_chunk_layout *layout = &writer->array.layout;
	struct pinstage_tensor_source source;
	struct ps_zarr_box *box;
	int err = theirs ? ps_sized_import(&source, theirs, PS_SIZED(tensor_source))
			 : ps_fail_null("the source");

	if (!err)
		err = check_source(layout, &source);
	if (err)
		return err;
	box = malloc(sizeof(*box) + layout->rank * sizeof(*box->axes));
	err = box ? measure_box(box, layout, source.shape, corner) : ps_fail_memory();
	if (err) {
		free(box);
		return err;
	}
	reserve_cells(writer, box);
	return list_chunks(writer, box, &source, extents);
}

static int check_writer(const struct pinstage_zarr_writer *writer)
{
	return writer ? ps_object_check(&writer->file.object, "writer")
		      : ps_fail_null("the writer");
}

/* A commit after a save that was refused would publish fill values in the place of its box. */
int pinstage_zarr_save(struct pinstage_queue *queue, struct pinstage_zarr_writer *writer,
		       const struct pinstage_tensor_source *source, const uint64_t *corner,
		       const struct pinstage_transfer_options *options,
		       struct pinstage_transfer **transfer)
{
	struct ps_extents extents = { 0 };
	struct ps_error outcome = { 0 };
	int err = check_writer(writer);

	if (!err)
		err = ps_output_begin_save(&writer->file);
	if (err)
		return err;
	err = blame_array(writer->file.name, list_box(writer, source, corner, &extents));
	if (!err)
		err = pinstage_transfer_save(queue, extents.all, extents.count, options, transfer);
	free(extents.all);
	ps_error_save_outcome(&outcome, err);
	ps_output_end_save(&writer->file, &outcome);
	return err;
}

int ps_zarr_writer_commit(struct pinstage_file *file)
{
	struct pinstage_zarr_writer *writer = ps_zarr_writer_of(file);
	int err = writer->metadata.bytes
			  ? ps_zarr_folder_write(&writer->folder, PS_ZARR_METADATA,
						 writer->metadata.data, writer->metadata.bytes)
			  : 0;

	if (!err)
		ps_zarr_folder_close(&writer->folder);
	return err;
}

int pinstage_zarr_commit(struct pinstage_zarr_writer *writer)
{
	int err = check_writer(writer);

	return err ? err : pinstage_file_commit(&writer->file, PINSTAGE_FOREVER);
}

void ps_zarr_writer_free(struct pinstage_file *file)
{
	struct pinstage_zarr_writer *writer = ps_zarr_writer_of(file);

	ps_zarr_folder_close(&writer->folder);
	while (writer->boxes) {
		struct ps_zarr_box *box = writer->boxes;

		writer->boxes = box->earlier;
		free(box);
	}
	while (writer->cells) {
		struct ps_zarr_cell *cell = writer->cells;

		writer->cells = cell->next;
		free(cell);
	}
	pthread_mutex_destroy(&writer->lock);
	ps_arena_free(&writer->arena);
	free(writer->metadata.data);
	free(writer);
}

void pinstage_zarr_release(struct pinstage_zarr_writer *writer)
{
	pinstage_file_release(writer ? &writer->file : NULL);
}
