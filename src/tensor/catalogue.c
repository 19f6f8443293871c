/* SPDX-License-Identifier: MIT */
#include "tensor/catalogue.h"

#include "format/packed/packed.h"

#include <stdlib.h>
#include <string.h>

struct pinstage_tensors *ps_catalogue_new(uint64_t file_flags)
{
	struct pinstage_tensors *tensors = calloc(1, sizeof(*tensors));

	if (!tensors)
		return NULL;
	ps_object_init(&tensors->object);
	pthread_mutex_init(&tensors->lock, NULL);
	tensors->format = &ps_safetensors_format;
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
		for (uint64_t i = 0; i < tensors->count; i++)
			if (tensors->all[i].chunks)
				ps_chunked_array_inherit(tensors->all[i].chunks);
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
	return err ? ps_tensor_blame(tensor, path_of(tensors, tensor->file), err) : 0;
}

static int hold_file(struct pinstage_tensors *tensors, const struct ps_contents *contents)
{
	struct ps_tensor_file *files = ps_grow(tensors->files, tensors->file_count, sizeof(*files));
	struct pinstage_file *file = ps_contents_file(contents);

	if (!files)
		return ps_fail_memory();
	ps_object_hold(&file->object);
	files[tensors->file_count++] = (struct ps_tensor_file){
		file, ps_contents_base(contents) + ps_contents_file_bytes(contents), contents->split
	};
	tensors->files = files;
	return 0;
}

static int append_tensors(struct pinstage_tensors *tensors, struct ps_contents *contents)
{
	/* The array of the first file, which is often the only one, need not be copied. */
	if (!tensors->all && tensors->file_count == 1) {
		tensors->all = contents->tensors;
		tensors->count = contents->count;
		contents->tensors = NULL;
		return 0;
	}
	if (tensors->count + contents->count > PS_MAX_TENSORS)
		return ps_fail_too_many(contents->reader->file->name, "tensors");
	for (uint64_t i = 0; i < contents->count; i++) {
		struct ps_tensor *all = ps_grow(tensors->all, tensors->count, sizeof(*all));

		if (!all)
			return ps_fail_memory();
		tensors->all = all;
		all[tensors->count] = contents->tensors[i];
		contents->tensors[i].chunks = NULL;
		all[tensors->count++].file = tensors->file_count - 1;
	}
	return 0;
}

static int append_metadata(struct pinstage_tensors *tensors, const struct ps_contents *contents)
{
	if (tensors->metadata_count + contents->metadata_count > PS_MAX_TENSORS)
		return ps_fail_too_many(contents->reader->file->name, "keys");
	for (uint64_t i = 0; i < contents->metadata_count; i++) {
		struct ps_metadata *all =
			ps_grow(tensors->metadata, tensors->metadata_count, sizeof(*all));

		if (!all)
			return ps_fail_memory();
		tensors->metadata = all;
		all[tensors->metadata_count++] = contents->metadata[i];
	}
	return 0;
}

int ps_catalogue_add_contents(struct pinstage_tensors *tensors, struct ps_contents *contents)
{
	int err = hold_file(tensors, contents);

	if (!err)
		err = append_tensors(tensors, contents);
	return err ? err : append_metadata(tensors, contents);
}

int ps_catalogue_parse(struct pinstage_tensors *tensors, struct ps_reader *reader,
		       const struct ps_format *format, struct ps_contents *contents)
{
	*contents = (struct ps_contents){ .reader = reader, .arena = &tensors->arena };
	if (tensors->file_count && tensors->format != format)
		return ps_fail(EINVAL, "%s is %s, but %s is %s; open them separately",
			       reader->file->name, format->name, path_of(tensors, 0),
			       tensors->format->name);
	tensors->format = format;
	return ps_format_read(format, contents);
}

int ps_catalogue_add_file(struct pinstage_tensors *tensors, struct ps_reader *reader,
			  const struct ps_format *format)
{
	struct ps_contents contents;
	int err = ps_catalogue_parse(tensors, reader, format, &contents);

	if (!err)
		err = ps_catalogue_add_contents(tensors, &contents);
	ps_contents_free(&contents);
	return err;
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

static int list_files(struct pinstage_tensors *tensors)
{
	uint64_t count = tensors->file_count;

	tensors->paths = ps_arena_take(&tensors->arena, count * sizeof(char *));
	tensors->file_bytes = ps_arena_take(&tensors->arena, 2 * count * sizeof(uint64_t));
	if (!tensors->paths || !tensors->file_bytes)
		return ps_fail_memory();
	tensors->packed_bytes = tensors->file_bytes + count;
	for (uint64_t i = 0; i < count; i++) {
		const struct ps_blocks *blocks = ps_view_blocks(tensors->files[i].file);

		tensors->paths[i] = path_of(tensors, i);
		tensors->file_bytes[i] = tensors->files[i].bytes;
		tensors->packed_bytes[i] = blocks ? ps_packed_bytes(blocks) : 0;
	}
	return 0;
}

int ps_catalogue_seal(struct pinstage_tensors *tensors)
{
	int err;

	tensors->names = ps_names_sort(tensors->all, sizeof(*tensors->all), tensors->count);
	err = tensors->names ? list_files(tensors) : ps_fail_memory();
	if (err)
		return err;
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
	for (uint64_t i = 0; i < tensors->count; i++)
		ps_chunked_array_release(tensors->all[i].chunks);
	pthread_mutex_destroy(&tensors->lock);
	ps_arena_free(&tensors->arena);
	free(tensors->names);
	free(tensors->metadata);
	free(tensors->all);
	free(tensors->files);
	free(tensors);
}
