/* SPDX-License-Identifier: MIT */
#include "format/zarr/store.h"

#include "source/stamp.h"
#include "source/url.h"

#include <stdlib.h>
#include <string.h>

struct zarr_store {
	struct ps_chunk_store base;
	char *folder;
	struct ps_zarr_keys keys;

	char *metadata_path;
	unsigned int version;
	struct ps_text encoding;
	/* This version of the metadata is known to agree. The process's lock guards it. */
	struct ps_file_stamp agreeing;
	_Atomic uint64_t agreeing_version; /* A URL has this in place of the stamp, or 0. */
	bool consolidated; /* The array was opened from its group's copy of the metadata. */

	uint32_t rank;
	uint64_t shape[];
};

static int locate_chunk(const struct ps_chunk_store *base, const uint64_t *coordinates,
			uint64_t number, struct ps_chunk_place *place)
{
	const struct zarr_store *store = (const struct zarr_store *)base;

	(void)number;
	ps_zarr_chunk_key(place->key, store->keys, coordinates, store->rank);
	return ps_zarr_join(place->path, store->folder, place->key);
}

static void put_list(struct ps_text *text, const uint64_t *list, uint32_t rank)
{
	for (uint32_t axis = 0; list && axis < rank; axis++)
		ps_text_print(text, "%" PRIu64 ",", list[axis]);
	ps_text_print(text, ";");
}

static void put_chain(struct ps_text *text, const struct ps_chain *chain)
{
	for (const struct ps_filter *filter = chain->filters;
	     filter < chain->filters + chain->count; filter++)
		ps_text_print(text, "%s %u %u %" PRIu64 " %d,", filter->type->name,
			      filter->element_bytes, filter->distance, filter->row_elements,
			      filter->big_endian);
	ps_text_print(text, ";");
}

/* Two arrays get the same text if their chunks mean the same, however their metadata is spelt. */
static int put_encoding(struct ps_text *text, const struct ps_zarr_array *array)
{
	const struct ps_chunk_layout *layout = &array->layout;

	ps_text_print(text, "%s %" PRIu64 " %c %d %d %d;", layout->dtype->name, layout->flags,
		      array->keys.separator, array->keys.prefixed, layout->sharding.index_at_start,
		      layout->sharding.big_endian);
	put_list(text, layout->chunk_shape, layout->rank);
	put_list(text, layout->order, layout->rank);
	put_list(text, layout->sharding.shape, layout->rank);
	put_list(text, layout->sharding.order, layout->rank);
	put_chain(text, &layout->chain);
	put_chain(text, &layout->sharding.index_chain);
	for (uint64_t i = 0; layout->fill && i < layout->dtype->block_bytes; i++)
		if (((const char *)layout->fill)[i])
			ps_text_print(text, "%" PRIu64 "=%d,", i, ((const char *)layout->fill)[i]);
	return text->lost ? ps_fail_memory() : 0;
}

static int fail_stale(const struct zarr_store *store, const char *what)
{
	return ps_fail(
		ESTALE, "%s %s since %s", store->metadata_path, what,
		store->consolidated
			? "its group was consolidated; consolidate that again, and open it again"
			: "the array was opened; open it again");
}

/* An array that has grown still has all of its old elements. */
static int compare_array(const struct zarr_store *store, const struct ps_zarr_array *array)
{
	struct ps_text encoding = { 0 };
	int err = put_encoding(&encoding, array);

	if (!err && strcmp(encoding.data, store->encoding.data) != 0)
		err = fail_stale(store, "has been rewritten with another type or layout");
	for (uint32_t axis = 0; !err && axis < store->rank; axis++)
		if (array->shape[axis] < store->shape[axis])
			err = fail_stale(store, "has been given a smaller shape");
	free(encoding.data);
	return err;
}

static int compare_metadata(const struct zarr_store *store)
{
	struct ps_zarr_document document;
	struct ps_arena arena = { 0 };
	struct ps_zarr_array array;
	int err = ps_zarr_document_open(&document, store->metadata_path, 0);

	if (!err && !document.tree)
		err = -ENOENT;
	if (!err) {
		err = ps_zarr_array_read(&array, document.tree, store->version, &arena);
		if (!err)
			err = compare_array(store, &array);
		else if (err != -ENOMEM)
			err = fail_stale(store, "has been rewritten as something else");
	}
	ps_arena_free(&arena);
	ps_zarr_document_close(&document);
	return err;
}

static void copy_stamp(struct ps_file_stamp *to, const struct ps_file_stamp *from)
{
	static unsigned int generation;

	ps_process_lock(&generation);
	*to = *from;
	ps_process_unlock();
}

/* The stamp is taken before the metadata is read, so that any later write is noticed. */
static int check_store(struct ps_chunk_store *base)
{
	struct zarr_store *store = (struct zarr_store *)base;
	struct ps_file_stamp stamp;
	int err;

	copy_stamp(&stamp, &store->agreeing);
	if (ps_file_stamp_holds(store->metadata_path, &stamp))
		return 0;
	err = ps_file_stamp_all((const char *[]){ store->metadata_path }, 1, &stamp);
	if (!err)
		err = compare_metadata(store);
	if (!err)
		copy_stamp(&store->agreeing, &stamp);
	return err == -ENOENT ? fail_stale(store, "has been moved or removed") : err;
}

/* As with a stamp, the version is taken before the metadata is read. */
static int check_url(struct ps_chunk_store *base)
{
	struct zarr_store *store = (struct zarr_store *)base;
	struct pinstage_file *file = NULL;
	int err = pinstage_file_open(store->metadata_path, NULL, &file);
	uint64_t version = err || file->version_may_repeat ? 0 : file->version;

	pinstage_file_release(file);
	if (version && version == store->agreeing_version)
		return 0;
	if (!err)
		err = compare_metadata(store);
	if (!err)
		store->agreeing_version = version;
	return err == -ENOENT ? fail_stale(store, "has been moved or removed") : err;
}

static void free_store(struct ps_chunk_store *base)
{
	struct zarr_store *store = (struct zarr_store *)base;

	free(store->encoding.data);
	free(store->metadata_path);
	free(store->folder);
	free(store);
}

static int take_folder(struct zarr_store *store, const char *folder,
		       const struct ps_zarr_node *node)
{
	char path[PATH_MAX];
	int err = ps_zarr_join(path, folder, ps_zarr_node_file(node));

	if (err)
		return err;
	store->folder = strdup(folder);
	store->metadata_path = strdup(path);
	return store->folder && store->metadata_path ? 0 : ps_fail_memory();
}

/* The store may outlive the files that hold a branch of the hub at its commit. */
static int take_url(struct zarr_store *store, const char *url, const struct ps_zarr_node *node)
{
	const struct pinstage_file *file = node->document.reader.file;
	const char *const *pinned = &url;
	struct ps_arena arena = { 0 };
	int err = ps_url_pin_all(&pinned, 1, &arena);

	store->base.check = check_url;
	store->consolidated = !file;
	store->base.fixed = ps_url_scheme(url) == PS_SCHEME_HUB;
	if (file && !file->version_may_repeat)
		store->agreeing_version = file->version;
	if (!err)
		err = take_folder(store, *pinned, node);
	ps_arena_free(&arena);
	return err;
}

/* Chunks are opened later, when the current directory or a link to the folder may have changed. */
static int take_directory(struct zarr_store *store, const char *folder,
			  const struct ps_zarr_node *node)
{
	char resolved[PATH_MAX];

	store->base.check = check_store;
	return realpath(folder, resolved) ? take_folder(store, resolved, node)
					  : ps_fail_errno(errno, "cannot resolve %s", folder);
}

int ps_zarr_store_new(const struct ps_zarr_array *array, const char *folder,
		      const struct ps_zarr_node *node, struct ps_chunk_store **out)
{
	size_t shape_bytes = array->layout.rank * sizeof(*array->shape);
	struct zarr_store *store = calloc(1, sizeof(*store) + shape_bytes);
	int err;

	if (!store)
		return ps_fail_memory();
	store->base = (struct ps_chunk_store){ .locate = locate_chunk, .free = free_store };
	store->keys = array->keys;
	store->version = node->version;
	store->rank = array->layout.rank;
	memcpy(store->shape, array->shape, shape_bytes);
	err = ps_is_url(folder) ? take_url(store, folder, node)
				: take_directory(store, folder, node);
	if (!err)
		err = put_encoding(&store->encoding, array);
	if (err)
		free_store(&store->base);
	else
		*out = &store->base;
	return err;
}
