/* SPDX-License-Identifier: MIT */
#include "format/contents.h"

#include "codec/pack/view.h"
#include "format/compressed/decompressed.h"
#include "format/strides.h"

#include <stdlib.h>
#include <string.h>

int ps_tensor_blame(const struct ps_tensor *tensor, const char *path, int err)
{
	if (err)
		ps_error_word("%s: tensor " PS_NAME ": %s", path, tensor->name,
			      pinstage_last_error());
	return err;
}

int ps_fail_too_many(const char *path, const char *what)
{
	return ps_fail(EFBIG, "%s: with it there are more than %" PRIu64 " %s, which is the limit",
		       path, PS_MAX_TENSORS, what);
}

/* Strides that amount to one of the two packed orders are replaced by those of that order. */
static int set_strides(struct ps_tensor *tensor, uint64_t *strides)
{
	const uint64_t *given = tensor->strides;
	int err;

	if (given && !ps_strides_are_packed(tensor->shape, given, tensor->rank, false))
		tensor->flags |= ps_strides_are_packed(tensor->shape, given, tensor->rank, true)
					 ? PINSTAGE_TENSOR_FORTRAN_ORDER
					 : PINSTAGE_TENSOR_STRIDED;
	err = ps_pack(tensor->dtype, tensor->shape, tensor->rank,
		      tensor->flags & PINSTAGE_TENSOR_FORTRAN_ORDER, strides, &tensor->bytes);
	if (given && (tensor->flags & PINSTAGE_TENSOR_STRIDED))
		memcpy(strides, given, tensor->rank * sizeof(*strides));
	tensor->strides = strides;
	return err;
}

int ps_contents_add(struct ps_contents *contents, struct ps_tensor tensor, uint64_t name_bytes)
{
	struct ps_tensor *all = ps_grow(contents->tensors, contents->count, sizeof(*all));
	uint64_t *numbers = ps_arena_take(contents->arena, 2 * sizeof(*numbers) * tensor.rank);
	const char *path = contents->reader->file->name;

	if (all)
		contents->tensors = all;
	tensor.name = ps_arena_copy(contents->arena, tensor.name, name_bytes);
	if (!all || !numbers || !tensor.name)
		return ps_fail_memory();
	if (contents->count == PS_MAX_TENSORS)
		return ps_fail_too_many(path, "tensors");
	tensor.shape = memcpy(numbers, tensor.shape, tensor.rank * sizeof(*numbers));
	if (strlen(tensor.name) != name_bytes)
		return ps_tensor_blame(&tensor, path, ps_fail(EBADMSG, "its name has a NUL in it"));
	if (set_strides(&tensor, numbers + tensor.rank))
		return ps_tensor_blame(&tensor, path, -EBADMSG);
	if (ps_file_is_decompressed(ps_contents_file(contents)) ||
	    ps_view_blocks(ps_contents_file(contents)))
		tensor.flags |= PINSTAGE_TENSOR_DECOMPRESSED;
	all[contents->count++] = tensor;
	return 0;
}

int ps_contents_add_chunked(struct ps_contents *contents, struct ps_tensor tensor,
			    uint64_t name_bytes, struct ps_chunked_array *array)
{
	int err;

	tensor.chunks = array;
	tensor.dtype = array->layout.dtype;
	tensor.shape = array->layout.shape;
	tensor.rank = array->layout.rank;
	tensor.flags |= PINSTAGE_TENSOR_CHUNKED;
	if (array->layout.flags & PINSTAGE_CHUNKS_BIG_ENDIAN)
		tensor.flags |= PINSTAGE_TENSOR_BIG_ENDIAN;
	err = ps_contents_add(contents, tensor, name_bytes);
	if (err)
		ps_chunked_array_release(array);
	return err;
}

int ps_contents_add_metadata(struct ps_contents *contents, struct ps_metadata entry,
			     uint64_t key_bytes)
{
	struct ps_metadata *all =
		ps_grow(contents->metadata, contents->metadata_count, sizeof(*all));

	if (all)
		contents->metadata = all;
	entry.key = ps_arena_copy(contents->arena, entry.key, key_bytes);
	if (entry.raw)
		entry.raw = ps_arena_copy(contents->arena, entry.raw, entry.raw_bytes);
	else
		entry.value = ps_arena_copy(contents->arena, entry.value, entry.bytes);
	if (!all || !entry.key || !(entry.raw || entry.value))
		return ps_fail_memory();
	/* A string's text is the end of its raw value, so the two share one copy. */
	if (entry.raw && !(entry.flags & PINSTAGE_METADATA_JSON))
		entry.value = entry.raw + entry.raw_bytes - entry.bytes;
	if (contents->metadata_count == PS_MAX_TENSORS)
		return ps_fail_too_many(contents->reader->file->name, "keys");
	if (strlen(entry.key) != key_bytes)
		return ps_reader_fail(contents->reader, EBADMSG, "key " PS_NAME " has a NUL in it",
				      entry.key);
	all[contents->metadata_count++] = entry;
	return 0;
}

static int compare_places(const void *left, const void *right)
{
	const struct ps_tensor *a = left, *b = right;

	if (a->offset != b->offset)
		return ps_compare(a->offset, b->offset);
	return a->bytes != b->bytes ? ps_compare(a->bytes, b->bytes) : strcmp(a->name, b->name);
}

/* Gives the offset after the tensor's last element. */
static int place_tensor(struct ps_tensor *tensor, uint64_t data_offset, uint64_t file_bytes,
			uint64_t *end)
{
	uint64_t span = tensor->bytes;

	if (!ps_add(tensor->offset, data_offset, &tensor->offset) || tensor->offset > INT64_MAX)
		return ps_fail(EBADMSG, "its offset is beyond any file");
	if ((tensor->flags & PINSTAGE_TENSOR_STRIDED) &&
	    !ps_strides_span(tensor->dtype, tensor->shape, tensor->strides, tensor->rank, &span))
		return ps_fail(EBADMSG, "its strides reach beyond any file");
	if (!ps_range_within(tensor->offset, span, ps_max(file_bytes, data_offset)))
		return ps_fail(ENODATA,
			       "it ends at offset %" PRIu64
			       ", but the file at %" PRIu64 PS_FETCH_AGAIN,
			       tensor->offset + span, file_bytes);
	/* A file without any data may end before the padding that would lead up to it. */
	tensor->offset = ps_min(tensor->offset, file_bytes);
	*end = tensor->offset + span;
	return 0;
}

/* The earlier tensor reaches past the start of the later one. */
static int note_overlap(struct ps_tensor *earlier, struct ps_tensor *later,
			enum ps_storage_rule rule)
{
	if (rule == PS_TENSORS_APART)
		return ps_fail(EBADMSG, "it overlaps " PS_NAME " at offset %" PRIu64, earlier->name,
			       later->offset);
	earlier->flags |= PINSTAGE_TENSOR_SHARED;
	later->flags |= PINSTAGE_TENSOR_SHARED;
	return 0;
}

int ps_contents_place(struct ps_contents *contents, uint64_t data_offset, enum ps_storage_rule rule)
{
	struct ps_tensor *furthest = NULL;
	uint64_t furthest_end = 0;

	if (contents->count)
		qsort(contents->tensors, contents->count, sizeof(*contents->tensors),
		      compare_places);
	for (uint64_t i = 0; i < contents->count; i++) {
		struct ps_tensor *tensor = &contents->tensors[i];
		uint64_t end;
		int err;

		if (tensor->chunks)
			continue;
		err = place_tensor(tensor, data_offset, ps_contents_file_bytes(contents), &end);
		if (!err && furthest && tensor->bytes && tensor->offset < furthest_end)
			err = note_overlap(furthest, tensor, rule);
		if (err)
			return ps_tensor_blame(tensor, contents->reader->file->name, err);
		if (tensor->bytes && end > furthest_end) {
			furthest = tensor;
			furthest_end = end;
		}
	}
	return 0;
}

void ps_contents_free(struct ps_contents *contents)
{
	for (uint64_t i = 0; contents->tensors && i < contents->count; i++)
		ps_chunked_array_release(contents->tensors[i].chunks);
	pinstage_file_release(contents->decompressed);
	free(contents->tensors);
	free(contents->metadata);
}
