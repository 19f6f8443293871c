/* SPDX-License-Identifier: MIT */
#include "tensor/shard_index.h"

#include "format/json/json.h"
#include "os/path.h"
#include "source/url.h"
#include "tensor/input_file.h"

#include <stdlib.h>
#include <string.h>

#define MAP "weight_map"

struct index {
	struct ps_reader *reader;
	json_t *map;
	json_t *shards; /* a key for each */
};

static int take_member(void *context, const char *key, json_t *value)
{
	struct index *index = context;

	if (strcmp(key, MAP) != 0)
		return 0;
	if (index->map || !json_is_object(value))
		return ps_reader_fail(index->reader, EBADMSG, "its weight_map %s",
				      index->map ? "occurs twice" : "is not an object");
	index->map = json_incref(value);
	return 0;
}

bool ps_stays_inside(const char *path)
{
	if (!*path || *path == '/' || ps_is_url(path))
		return false;
	for (; *path; path += strspn(path, "/")) {
		size_t length = strcspn(path, "/");

		if (length == 2 && strncmp(path, "..", 2) == 0)
			return false;
		path += length;
	}
	return true;
}

/* Without any "./" before it. NULL if it is no path. */
static const char *shard_of(const json_t *value)
{
	const char *path = ps_json_text(value);

	while (path && strncmp(path, "./", 2) == 0)
		path += 1 + strspn(path + 1, "/");
	return path;
}

static int list_shards(struct index *index)
{
	const char *name;
	json_t *value;

	if (!index->map)
		return ps_fail(EBADMSG,
			       "%s is JSON without a weight_map, so it is no index; if it was "
			       "downloaded, it may be the server's error",
			       index->reader->file->name);
	if (!json_object_size(index->map))
		return ps_reader_fail(index->reader, EBADMSG,
				      "its weight_map is empty; name the shards instead");
	index->shards = json_object();
	json_object_foreach(index->map, name, value) {
		const char *shard = shard_of(value);

		if (!shard)
			return ps_reader_fail(index->reader, EBADMSG,
					      "it gives no path for tensor " PS_NAME, name);
		if (!ps_stays_inside(shard))
			return ps_reader_fail(index->reader, EBADMSG,
					      "the path " PS_NAME " of tensor " PS_NAME
					      " is outside its directory",
					      shard, name);
		if (json_object_set_new_nocheck(index->shards, shard, json_null()))
			return ps_fail_memory();
	}
	return 0;
}

static int add_shard(struct pinstage_tensors *tensors, struct index *index, const char *shard,
		     const char *path, struct pinstage_file *opened)
{
	uint64_t first = tensors->count, kept = first;
	int err = ps_shard_add(tensors, path, opened, index->reader->file->name);

	if (err)
		return err;
	for (uint64_t i = first; i < tensors->count; i++) {
		const char *listed = shard_of(json_object_get(index->map, tensors->all[i].name));

		if (!listed || strcmp(listed, shard) == 0)
			tensors->all[kept++] = tensors->all[i];
		else
			ps_chunked_array_release(tensors->all[i].chunks);
	}
	tensors->count = kept;
	return 0;
}

/*
 * URLs are opened side by side, since each open takes a round trip. If one is missing, they are
 * opened again in turn, which words that.
 */
static int add_batch(struct pinstage_tensors *tensors, struct index *index,
		     const char *const *shards, unsigned int count)
{
	const struct pinstage_file *index_file = index->reader->file;
	struct pinstage_file *opened[PS_URLS_AT_ONCE] = { 0 };
	struct ps_arena arena = { 0 };
	const char *paths[PS_URLS_AT_ONCE];
	char path[PATH_MAX];
	int err = 0;

	for (unsigned int i = 0; !err && i < count; i++) {
		if (!ps_file_beside(path, index_file, shards[i]))
			err = ps_fail_errno(errno, "cannot open shard " PS_NAME " of %s", shards[i],
					    index_file->name);
		else if (!(paths[i] = ps_arena_copy(&arena, path, strlen(path))))
			err = ps_fail_memory();
	}
	if (!err && ps_is_url(index_file->name)) {
		err = ps_url_open_all(paths, count, tensors->file_flags, opened);
		err = err == -ENOENT ? 0 : err;
	}
	for (unsigned int i = 0; i < count; i++) {
		if (err)
			pinstage_file_release(opened[i]);
		else
			err = add_shard(tensors, index, shards[i], paths[i], opened[i]);
	}
	ps_arena_free(&arena);
	return err;
}

/* What has been found is struck off the map. */
static int check_found(const struct pinstage_tensors *tensors, struct index *index, uint64_t first)
{
	void *lost;

	for (uint64_t i = first; i < tensors->count; i++)
		json_object_del(index->map, tensors->all[i].name);
	lost = json_object_iter(index->map);
	if (lost)
		return ps_reader_fail(index->reader, EBADMSG,
				      "it puts tensor " PS_NAME " in " PS_NAME
				      ", which does not have it; if the index is stale, name the "
				      "shards instead",
				      json_object_iter_key(lost),
				      json_string_value(json_object_iter_value(lost)));
	return 0;
}

static int add_shards(struct pinstage_tensors *tensors, struct index *index)
{
	const char **shards = calloc(json_object_size(index->shards) + 1, sizeof(*shards));
	uint64_t first = tensors->count, count = 0;
	int err = 0;

	if (!shards)
		return ps_fail_memory();
	for (void *at = json_object_iter(index->shards); at;
	     at = json_object_iter_next(index->shards, at))
		shards[count++] = json_object_iter_key(at);
	qsort(shards, count, sizeof(*shards), ps_compare_texts);
	for (uint64_t i = 0; !err && i < count; i += PS_URLS_AT_ONCE)
		err = add_batch(tensors, index, shards + i,
				(unsigned int)ps_min(count - i, PS_URLS_AT_ONCE));
	free(shards);
	return err ? err : check_found(tensors, index, first);
}

/* The caller drops the map and the shards, also after a failure. */
static int read_index(struct index *index)
{
	struct ps_reader *reader = index->reader;
	struct ps_json_parser json = { .reader = reader,
				       .at = ps_reader_text_start(reader),
				       .end = reader->file_bytes,
				       .map = MAP,
				       .most_keys = PS_MAX_TENSORS,
				       .any_number = true,
				       .take_member = take_member,
				       .context = index };
	int err = ps_reader_need(reader, 0, reader->file_bytes);

	if (!err)
		err = ps_json_read(&json);
	return err ? err : list_shards(index);
}

int ps_shard_index_list(struct ps_reader *reader, json_t **shards)
{
	struct index index = { .reader = reader };
	int err = read_index(&index);

	*shards = err ? NULL : json_incref(index.shards);
	json_decref(index.shards);
	json_decref(index.map);
	return err;
}

int ps_shard_index_follow(struct pinstage_tensors *tensors, struct ps_reader *reader)
{
	struct index index = { .reader = reader };
	int err = read_index(&index);

	if (!err)
		err = add_shards(tensors, &index);
	json_decref(index.shards);
	json_decref(index.map);
	return err;
}
