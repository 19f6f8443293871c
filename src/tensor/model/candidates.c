/* SPDX-License-Identifier: MIT */
#include "tensor/model/candidates.h"

#include "tensor/model/model_name.h"
#include "tensor/shard_index.h"
#include "tensor/shard_name.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* No name has a slash, so in a key one stands for the number, and alone for no name at all. */
#define UNNAMED_KEY "/"

/* False if the file is not there. */
static bool note_time(const struct ps_candidates *candidates, struct ps_candidate *candidate,
		      const char *path)
{
	double time;

	if (!ps_listing_get_time(candidates->listing, path, &time))
		return false;
	if (time > candidate->modified)
		candidate->modified = time;
	return true;
}

/* The label is that of the name. */
static int add_candidate(struct ps_candidates *candidates, struct ps_candidate candidate,
			 const char *name)
{
	struct ps_candidate *all = ps_grow(candidates->all, candidates->count, sizeof(*all));
	char label[PS_LABEL_BYTES];

	if (!all)
		return ps_fail_memory();
	candidates->all = all;
	ps_label_make(name, label);
	candidate.label = ps_arena_copy(&candidates->arena, label, strlen(label));
	if (!candidate.label)
		return ps_fail_memory();
	all[candidates->count++] = candidate;
	return 0;
}

/* A model may have indexes of other formats. */
static bool may_be_index(const char *name, int format)
{
	if (!ps_path_ends(name, ".json") || !strstr(name, "index"))
		return false;
	if (format == PINSTAGE_TENSORS_FORMAT_PYTORCH)
		return strstr(name, ".bin.");
	return strstr(name, "safetensors") ||
	       !(strstr(name, ".bin.") || strstr(name, ".h5.") || strstr(name, ".msgpack.") ||
		 strstr(name, ".pdparams."));
}

/*
 * Gives 1 for an index, whose shards stay NULL if it is damaged; 0 for another file, such as a
 * pipeline's model_index.json; or an error.
 */
static int read_shards(const char *path, json_t **shards)
{
	static const char key[] = "\"weight_map\"";
	bool is_index =
		strstr(ps_path_last(path), "safetensors") || strstr(ps_path_last(path), ".bin.");
	struct ps_input_file input;
	int err = ps_listing_peek(path, &input);

	if (!err && input.is_json) {
		err = ps_shard_index_list(&input.reader, shards);
		is_index |= !err ||
			    memmem(input.reader.start, input.reader.start_bytes, key, strlen(key));
	}
	ps_input_file_close(&input);
	return err && !ps_is_content_error(err) ? err : is_index;
}

/* An index that only repeats the name of the model's one file can add nothing but stale names. */
static bool is_redundant(const char *label, json_t *shards)
{
	char name[PS_LABEL_BYTES + sizeof(".safetensors")];

	snprintf(name, sizeof(name), "%s.safetensors", label);
	return json_object_size(shards) == 1 && json_object_get(shards, name);
}

static int add_index(struct ps_candidates *candidates, const char *path, int format, json_t *shards)
{
	struct ps_candidate index = { .form = PS_CANDIDATE_INDEX,
				      .format = format,
				      .path = path,
				      .damaged = !shards,
				      .orphaned = shards };
	char label[PS_LABEL_BYTES], shard[PATH_MAX];
	const char *named_after = path, *name;
	struct ps_shard_name numbered;
	json_t *unused;

	ps_label_make(path, label);
	note_time(candidates, &index, path);
	json_object_foreach(shards, name, unused) {
		if (!ps_path_beside(shard, path, name) || note_time(candidates, &index, shard))
			index.orphaned = false;
		/* An index of any name competes with other saves of the shards that it lists. */
		if (named_after == path && ps_label_stem(label) == PS_STEM_UNKNOWN &&
		    ps_shard_name_read(&numbered, name))
			named_after = name;
	}
	if (!index.orphaned && ps_label_stem(label) != PS_STEM_UNKNOWN &&
	    is_redundant(label, shards))
		return 0;
	if (!candidates->indexed)
		candidates->indexed = json_object();
	if (shards && json_object_update(candidates->indexed, shards))
		return ps_fail_memory();
	return add_candidate(candidates, index, named_after);
}

int ps_candidates_add_index(struct ps_candidates *candidates, const char *path, int format)
{
	json_t *shards = NULL;
	int result = may_be_index(ps_path_last(path), format) ? read_shards(path, &shards) : 0;

	if (result > 0)
		result = add_index(candidates, path, format, shards);
	json_decref(shards);
	return result;
}

/* Only safetensors files are shards without a total: a GGUF file is whole unless it says so. */
static void make_key(struct ps_candidate_file *file, char key[PS_LABEL_BYTES])
{
	bool may_be_shard = file->format == PINSTAGE_TENSORS_FORMAT_SAFETENSORS;
	const char *name = ps_path_last(file->path);
	struct ps_shard_name numbered;
	bool has_number = ps_shard_name_read(&numbered, name);

	if (!has_number && may_be_shard && !strchr(name, '.')) {
		snprintf(key, PS_LABEL_BYTES, UNNAMED_KEY);
	} else if (has_number || (may_be_shard && ps_shard_name_read_bare(&numbered, name))) {
		file->number = numbered.number;
		snprintf(key, PS_LABEL_BYTES, "%.*s/%s", numbered.start, name,
			 name + numbered.start + numbered.width);
	} else {
		snprintf(key, PS_LABEL_BYTES, "%s", name);
	}
}

int ps_candidates_add_file(struct ps_candidates *candidates, const char *path, int format)
{
	struct ps_candidate_file file = { .path = path, .format = format }, *files;
	char key[PS_LABEL_BYTES];

	if (json_object_get(candidates->indexed, ps_path_last(path)))
		return 0;
	files = ps_grow(candidates->files, candidates->file_count, sizeof(*files));
	if (!files)
		return ps_fail_memory();
	candidates->files = files;
	make_key(&file, key);
	file.key = ps_arena_copy(&candidates->arena, key, strlen(key));
	if (!file.key)
		return ps_fail_memory();
	files[candidates->file_count++] = file;
	return 0;
}

static int compare_files(const void *left, const void *right)
{
	const struct ps_candidate_file *a = left, *b = right;
	int order = strcmp(a->key, b->key);

	if (!order)
		order = ps_compare(a->number, b->number);
	return order ? order : strcmp(a->path, b->path);
}

/* The first number, from 1 or from 0, that the files lack. */
static uint64_t first_missing(const struct ps_candidate_file *files, uint64_t count)
{
	uint64_t next = files->number > 0;

	for (uint64_t i = 0; i < count && files[i].number == next; i++)
		next++;
	return next;
}

/* Names such as encoder_1 and encoder_2 number models as often as shards, so they do not count. */
static bool count_shards(const struct ps_candidate_file *files, uint64_t count)
{
	const char *name = ps_path_last(files->path);
	struct ps_shard_name first;

	if (!ps_shard_name_read_bare(&first, name) ||
	    first_missing(files, count) != files->number + count)
		return false;
	return !first.number || first.width > 1 || strstr(name, "shard") || strstr(name, "part");
}

static int add_files(struct ps_candidates *candidates, const struct ps_candidate_file *files,
		     uint64_t count)
{
	struct ps_candidate candidate = { .form = count > 1 ? PS_CANDIDATE_SHARDS
							    : PS_CANDIDATE_FILE,
					  .format = files->format,
					  .path = files->path,
					  .files = files,
					  .count = count };
	struct ps_shard_name shard;

	/* Some models count from 0, and then may end before the total. */
	if (ps_shard_name_read(&shard, files->path) && shard.number <= shard.total) {
		candidate.form = PS_CANDIDATE_SHARDS;
		candidate.missing = first_missing(files, count);
		candidate.incomplete = candidate.missing < shard.total + (files->number > 0) ||
				       candidate.missing < files[count - 1].number;
	}
	for (uint64_t i = 0; i < count; i++)
		note_time(candidates, &candidate, files[i].path);
	return add_candidate(candidates, candidate, files->path);
}

/* The files have one key. */
static int add_group(struct ps_candidates *candidates, const struct ps_candidate_file *files,
		     uint64_t count)
{
	struct ps_shard_name shard;
	int err = 0;

	if (ps_shard_name_read(&shard, files->path) || strcmp(files->key, UNNAMED_KEY) == 0 ||
	    count_shards(files, count))
		return add_files(candidates, files, count);
	for (uint64_t i = 0; !err && i < count; i++)
		err = add_files(candidates, &files[i], 1);
	return err;
}

int ps_candidates_group(struct ps_candidates *candidates)
{
	struct ps_candidate_file *files = candidates->files;
	uint64_t count = candidates->file_count;
	int err = 0;

	if (count)
		qsort(files, count, sizeof(*files), compare_files);
	for (uint64_t first = 0, end = 0; !err && first < count; first = end) {
		while (end < count && strcmp(files[end].key, files[first].key) == 0)
			end++;
		err = add_group(candidates, files + first, end - first);
	}
	return err;
}

int ps_candidate_check_complete(const struct ps_candidate *candidate)
{
	struct ps_shard_name shard;
	char path[PATH_MAX];

	if (!candidate->incomplete || !ps_shard_name_read(&shard, candidate->path))
		return 0;
	ps_shard_name_path(&shard, candidate->missing, true, path);
	return ps_fail(ENOENT, PS_MISSING_SHARD, path, candidate->path);
}

void ps_candidates_free(struct ps_candidates *candidates)
{
	free(candidates->all);
	free(candidates->files);
	json_decref(candidates->indexed);
	ps_arena_free(&candidates->arena);
}
