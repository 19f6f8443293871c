/* SPDX-License-Identifier: MIT */
#include "tensor/catalogue.h"

#include "tensor/slice.h"

#include <stdlib.h>
#include <string.h>

struct pinstage_tensors *ps_catalogue_new(uint64_t file_flags)
{
	struct pinstage_tensors *tensors = calloc(1, sizeof(*tensors));

	if (!tensors)
		return NULL;
	ps_object_init(&tensors->object);
	pthread_mutex_init(&tensors->lock, NULL);
	tensors->format = PINSTAGE_TENSORS_FORMAT_SAFETENSORS;
	tensors->file_flags = file_flags;
	return tensors;
}

/* A thread of the parent's may have been decoding metadata, with the lock and the arena. */
static void inherit_catalogue(struct pinstage_tensors *tensors)
{
	unsigned int generation = 0;

	ps_process_lock(&generation);
	if (ps_object_inherited(&tensors->object)) {
		pthread_mutex_init(&tensors->lock, NULL);
		tensors->arena.used = tensors->arena.room;
		for (uint64_t i = 0; i < tensors->file_count; i++)
			ps_file_inherit(tensors->files[i].file);
		ps_object_inherit(&tensors->object);
	}
	ps_process_unlock();
}

int ps_catalogue_check(const struct pinstage_tensors *tensors)
{
	if (!tensors)
		return ps_fail_null("the tensors");
	if (ps_object_inherited(&tensors->object))
		inherit_catalogue(ps_mutable(tensors));
	return 0;
}

static const char *path_of(const struct pinstage_tensors *tensors, uint64_t file)
{
	return tensors->files[file].file->name;
}

int ps_catalogue_blame(const struct pinstage_tensors *tensors, const struct ps_tensor *tensor,
		       int err)
{
	if (err)
		ps_error_word("%s: tensor " PS_NAME ": %s", path_of(tensors, tensor->file),
			      tensor->name, pinstage_last_error());
	return err;
}

int ps_catalogue_add_file(struct pinstage_tensors *tensors, const struct ps_reader *reader)
{
	struct ps_tensor_file *files = ps_grow(tensors->files, tensors->file_count, sizeof(*files));

	if (!files)
		return ps_fail_memory();
	ps_object_hold(&reader->file->object);
	files[tensors->file_count++] =
		(struct ps_tensor_file){ .file = reader->file, .bytes = reader->file_bytes };
	tensors->files = files;
	return 0;
}

static int fail_too_many(const struct pinstage_tensors *tensors, const char *what)
{
	return ps_fail(EFBIG, "%s: with it there are more than %" PRIu64 " %s, which is the limit",
		       path_of(tensors, tensors->file_count - 1), PS_MAX_TENSORS, what);
}

int ps_catalogue_add(struct pinstage_tensors *tensors, struct ps_tensor tensor, uint64_t name_bytes)
{
	struct ps_tensor *all = ps_grow(tensors->all, tensors->count, sizeof(*all));
	uint64_t *numbers = ps_arena_take(&tensors->arena, 2 * sizeof(*numbers) * tensor.rank);

	if (all)
		tensors->all = all;
	tensor.name = ps_arena_copy(&tensors->arena, tensor.name, name_bytes);
	if (!all || !numbers || !tensor.name)
		return ps_fail_memory();
	if (tensors->count == PS_MAX_TENSORS)
		return fail_too_many(tensors, "tensors");
	tensor.file = tensors->file_count - 1;
	tensor.shape = memcpy(numbers, tensor.shape, tensor.rank * sizeof(*numbers));
	tensor.strides = numbers + tensor.rank;
	if (strlen(tensor.name) != name_bytes)
		return ps_catalogue_blame(tensors, &tensor,
					  ps_fail(EBADMSG, "its name has a NUL in it"));
	if (ps_pack(tensor.dtype, tensor.shape, tensor.rank,
		    tensor.flags & PINSTAGE_TENSOR_FORTRAN_ORDER, numbers + tensor.rank,
		    &tensor.bytes))
		return ps_catalogue_blame(tensors, &tensor, -EBADMSG);
	all[tensors->count++] = tensor;
	return 0;
}

int ps_catalogue_add_metadata(struct pinstage_tensors *tensors, struct ps_metadata entry,
			      uint64_t key_bytes)
{
	struct ps_metadata *all = ps_grow(tensors->metadata, tensors->metadata_count, sizeof(*all));

	if (all)
		tensors->metadata = all;
	entry.key = ps_arena_copy(&tensors->arena, entry.key, key_bytes);
	if (entry.raw)
		entry.raw = ps_arena_copy(&tensors->arena, entry.raw, entry.raw_bytes);
	else
		entry.value = ps_arena_copy(&tensors->arena, entry.value, entry.bytes);
	if (!all || !entry.key || !(entry.raw || entry.value))
		return ps_fail_memory();
	/* A string's text is the end of its raw value, so the two share one copy. */
	if (entry.raw && !(entry.flags & PINSTAGE_METADATA_JSON))
		entry.value = entry.raw + entry.raw_bytes - entry.bytes;
	if (tensors->metadata_count == PS_MAX_TENSORS)
		return fail_too_many(tensors, "keys");
	if (strlen(entry.key) != key_bytes)
		return ps_fail(EBADMSG, "%s: key " PS_NAME " has a NUL in it",
			       path_of(tensors, tensors->file_count - 1), entry.key);
	all[tensors->metadata_count++] = entry;
	return 0;
}

static int compare_places(const void *left, const void *right)
{
	const struct ps_tensor *a = left, *b = right;

	if (a->offset != b->offset)
		return ps_compare(a->offset, b->offset);
	return a->bytes != b->bytes ? ps_compare(a->bytes, b->bytes) : strcmp(a->name, b->name);
}

/* Before is the latest that is not empty, or NULL. */
static int place_tensor(struct ps_tensor *tensor, const struct ps_tensor *before, uint64_t start,
			uint64_t file_bytes)
{
	if (!ps_add(tensor->offset, start, &tensor->offset) || tensor->offset > INT64_MAX)
		return ps_fail(EBADMSG, "its offset is beyond any file");
	if (!ps_range_within(tensor->offset, tensor->bytes, ps_max(file_bytes, start)))
		return ps_fail(ENODATA,
			       "it ends at offset %" PRIu64
			       ", but the file at %" PRIu64 PS_FETCH_AGAIN,
			       tensor->offset + tensor->bytes, file_bytes);
	/* A file without any data may end before the padding that would lead up to it. */
	tensor->offset = ps_min(tensor->offset, file_bytes);
	if (before && tensor->bytes && tensor->offset < before->offset + before->bytes)
		return ps_fail(EBADMSG, "it overlaps " PS_NAME " at offset %" PRIu64, before->name,
			       tensor->offset);
	return 0;
}

int ps_catalogue_place(struct pinstage_tensors *tensors, uint64_t first, uint64_t start)
{
	uint64_t file_bytes = tensors->files[tensors->file_count - 1].bytes;
	const struct ps_tensor *before = NULL;

	if (first < tensors->count)
		qsort(tensors->all + first, tensors->count - first, sizeof(*tensors->all),
		      compare_places);
	for (uint64_t i = first; i < tensors->count; i++) {
		struct ps_tensor *tensor = &tensors->all[i];
		int err = place_tensor(tensor, before, start, file_bytes);

		if (err)
			return ps_catalogue_blame(tensors, tensor, err);
		if (tensor->bytes)
			before = tensor;
	}
	return 0;
}

static int check_names(const struct pinstage_tensors *tensors)
{
	uint64_t repeat = ps_names_repeat(tensors->names, tensors->count, 0);
	const struct ps_tensor *first, *second;

	if (repeat == tensors->count)
		return 0;
	first = &tensors->all[tensors->names[repeat - 1].index];
	second = &tensors->all[tensors->names[repeat].index];
	if (first->file == second->file)
		return ps_catalogue_blame(tensors, first,
					  ps_fail(EBADMSG, "its name occurs twice"));
	return ps_fail(
		EBADMSG,
		"the name " PS_NAME
		" occurs twice, in %s and in %s; name one of them, or an index that picks one",
		first->name, path_of(tensors, first->file), path_of(tensors, second->file));
}

static int drop_repeated_keys(struct pinstage_tensors *tensors)
{
	uint64_t count = tensors->metadata_count, kept = 0;
	struct ps_name *keys = ps_names_sort(tensors->metadata, sizeof(*tensors->metadata), count);

	if (!keys)
		return ps_fail_memory();
	for (uint64_t i = 0; (i = ps_names_repeat(keys, count, i + 1)) < count;)
		tensors->metadata[keys[i].index].key = NULL;
	free(keys);
	for (uint64_t i = 0; i < count; i++)
		if (tensors->metadata[i].key)
			tensors->metadata[kept++] = tensors->metadata[i];
	tensors->metadata_count = kept;
	return 0;
}

int ps_catalogue_seal(struct pinstage_tensors *tensors)
{
	int err;

	tensors->names = ps_names_sort(tensors->all, sizeof(*tensors->all), tensors->count);
	tensors->paths = ps_arena_take(&tensors->arena, tensors->file_count * sizeof(char *));
	if (!tensors->names || !tensors->paths)
		return ps_fail_memory();
	for (uint64_t i = 0; i < tensors->file_count; i++)
		tensors->paths[i] = path_of(tensors, i);
	for (uint64_t i = 0; i < tensors->count; i++)
		if (!ps_add(tensors->bytes, tensors->all[i].bytes, &tensors->bytes))
			return ps_catalogue_blame(
				tensors, &tensors->all[i],
				ps_fail(EOVERFLOW, "with it the total overflows"));
	err = check_names(tensors);
	return err ? err : drop_repeated_keys(tensors);
}

void pinstage_tensors_release(struct pinstage_tensors *tensors)
{
	if (!tensors || !ps_object_drop(&tensors->object))
		return;
	for (uint64_t i = 0; i < tensors->file_count; i++)
		pinstage_file_release(tensors->files[i].file);
	pthread_mutex_destroy(&tensors->lock);
	ps_arena_free(&tensors->arena);
	free(tensors->names);
	free(tensors->metadata);
	free(tensors->all);
	free(tensors->files);
	free(tensors);
}
