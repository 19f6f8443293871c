/* SPDX-License-Identifier: MIT */
#include "tensor/zarr/entries.h"

#include "format/zarr/ome.h"
#include "format/zarr/store.h"
#include "os/path.h"

#include <pinstage/zarr.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SUFFIX ".zarr"

/* The file's name stands for its folder's, since that of a URL has had its secrets taken out. */
static void name_root_folder(char folder[PATH_MAX], const struct ps_contents *contents)
{
	const char *file = contents->reader->file->name;
	size_t length = (size_t)(ps_path_last(file) - file);

	snprintf(folder, PATH_MAX, "%.*s", (int)(length > 1 ? length - 1 : length), file);
}

/* An array at the root is named after its folder. */
static const char *name_root_array(char name[PATH_MAX], const char *folder)
{
	if (ps_path_ends(ps_path_decode_last(name, folder), SUFFIX))
		name[strlen(name) - strlen(SUFFIX)] = '\0';
	return name[strspn(name, ".")] ? name : "array";
}

static int add_refused(struct ps_contents *contents, const struct ps_zarr_array *array,
		       const char *name)
{
	const char *why = pinstage_last_error();
	const struct ps_tensor tensor = {
		.name = name,
		.dtype = array->layout.dtype,
		.shape = array->shape,
		.rank = array->layout.rank,
		.flags = array->tensor_flags,
		.refusal = ps_arena_copy(contents->arena, why, strlen(why)),
	};

	return tensor.refusal ? ps_contents_add(contents, tensor, strlen(name)) : ps_fail_memory();
}

static int make_chunks(const struct ps_contents *contents, const struct ps_zarr_entry *entry,
		       const struct ps_zarr_array *array, uint64_t file_flags,
		       struct ps_chunked_array **chunks)
{
	char folder[PATH_MAX], name[2 * PATH_MAX];
	bool consolidated = !entry->node->document.tree;
	struct ps_chunk_store *store;
	int err = ps_zarr_store_new(array, entry->folder, entry->node, &store);

	name_root_folder(folder, contents);
	snprintf(name, sizeof(name), "%s%s%s", folder, consolidated ? "/" : "",
		 consolidated ? entry->path : "");
	return err ? err : ps_chunked_array_new(&array->layout, store, name, file_flags, chunks);
}

int ps_zarr_add_array(struct ps_contents *contents, const struct ps_zarr_entry *entry,
		      uint64_t file_flags)
{
	struct ps_tensor tensor = { 0 };
	struct ps_chunked_array *chunks;
	struct ps_zarr_array array;
	char folder[PATH_MAX], name[PATH_MAX];
	int err = ps_zarr_array_read(&array, entry->node->metadata, entry->node->version,
				     contents->arena);

	name_root_folder(folder, contents);
	tensor.name = *entry->path ? entry->path : name_root_array(name, folder);
	tensor.flags = array.tensor_flags;
	if (*entry->path && (err == -ENOTSUP || err == -ELIBACC))
		return add_refused(contents, &array, tensor.name);
	if (!err)
		err = make_chunks(contents, entry, &array, file_flags, &chunks);
	if (err && !entry->node->document.tree)
		return ps_tensor_blame(&tensor, contents->reader->file->name, err);
	if (err)
		return ps_reader_blame(contents->reader, err);
	return ps_contents_add_chunked(contents, tensor, strlen(tensor.name), chunks);
}

static int add_attribute(struct ps_contents *contents, const char *path, const char *key,
			 json_t *value)
{
	struct ps_text name = { 0 }, text = { 0 };
	struct ps_metadata entry = { .value = json_string_value(value),
				     .bytes = json_string_length(value) };
	int err;

	ps_text_print(&name, "%s%s%s", path, *path ? "/" : "", key);
	if (!entry.value) {
		ps_json_put(&text, json_incref(value));
		entry = (struct ps_metadata){ .value = text.data,
					      .bytes = text.bytes,
					      .flags = PINSTAGE_METADATA_JSON };
	}
	entry.key = name.data ? name.data : "";
	err = name.lost || text.lost ? ps_fail_memory()
				     : ps_contents_add_metadata(contents, entry, name.bytes);
	free(name.data);
	free(text.data);
	return err;
}

int ps_zarr_add_attributes(struct ps_contents *contents, const struct ps_zarr_entry *entry)
{
	json_t *names = json_object_get(entry->node->metadata, "dimension_names"), *value;
	const char *key;

	json_object_foreach(ps_mutable(entry->node->attributes), key, value) {
		int err = add_attribute(contents, entry->path, key, value);

		if (err)
			return err;
	}
	return json_is_array(names) ? add_attribute(contents, entry->path, "dimension_names", names)
				    : 0;
}

int ps_zarr_add_levels(struct pinstage_tensors *tensors, const struct ps_zarr_entry *entry)
{
	const json_t *levels = ps_ome_levels(entry->node);
	size_t count = json_array_size(levels);

	if (!count || tensors->levels)
		return 0;
	tensors->levels = ps_arena_take(&tensors->arena, count * sizeof(*tensors->levels));
	if (!tensors->levels)
		return ps_fail_memory();
	for (; tensors->level_count < count; tensors->level_count++) {
		const char *path = ps_ome_path(json_array_get(levels, tensors->level_count));
		char name[PATH_MAX];

		snprintf(name, sizeof(name), "%s%s%s", entry->path, *entry->path ? "/" : "",
			 path ? path : "");
		tensors->levels[tensors->level_count] =
			ps_arena_copy(&tensors->arena, name, strlen(name));
		if (!tensors->levels[tensors->level_count])
			return ps_fail_memory();
	}
	return 0;
}

int pinstage_tensors_find_level(const struct pinstage_tensors *tensors, uint64_t level,
				uint64_t *index)
{
	int err = index ? ps_catalogue_check(tensors) : ps_fail_null("the out-pointer");
	const char *path;

	if (err)
		return err;
	path = tensors->file_count ? tensors->paths[tensors->file_count - 1] : "the catalogue";
	if (!tensors->level_count)
		return ps_fail(ENOENT,
			       "%s describes no OME-Zarr image, so there are no levels; choose an "
			       "array by its name",
			       path);
	if (level >= tensors->level_count)
		return ps_fail(ERANGE,
			       "%s: there is no level %" PRIu64 " among %" PRIu64
			       "; they count from 0, the finest",
			       path, level, tensors->level_count);
	if (pinstage_tensors_find(tensors, tensors->levels[level], index))
		return ps_fail(EBADMSG,
			       "%s: level %" PRIu64 " should be the array " PS_NAME
			       ", which is missing; fetch it, or choose another level",
			       path, level, tensors->levels[level]);
	return 0;
}
