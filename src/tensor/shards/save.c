/* SPDX-License-Identifier: MIT */
/* A sharded save is a file set, whose root is the index and whose members are the shards. */
#include "base/thread.h"
#include "os/path.h"
#include "os/sync.h"
#include "source/url_set.h"
#include "tensor/input_file.h"
#include "tensor/shard_index.h"
#include "tensor/shards/layout.h"

#include <pinstage/file_set.h>
#include <pinstage/shards.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define INDEX_SUFFIX ".index.json"

/* A shard that is being written has two descriptors, and a process commonly has 1,024. */
#define MAX_OPEN_SHARDS 128

struct shard {
	struct pinstage_file *file;
	struct pinstage_transfer *transfer;
};

struct pinstage_shards {
	struct ps_object object;
	struct pinstage_file_set *set;
	struct ps_text index; /* This is empty if one file is enough. */
	struct shard *all;
	uint64_t started;
	uint64_t durable; /* So many shards have been committed and closed. */
	bool has_result;
	struct ps_error result;
	char path[PATH_MAX]; /* This is the caller's path, made absolute. */
	char index_path[PATH_MAX + sizeof(INDEX_SUFFIX)];
};

/* These are the arguments of a save that are the same for each shard. */
struct request {
	struct pinstage_queue *queue;
	const struct pinstage_tensor_source *sources;
	const char *const *metadata;
	const struct pinstage_transfer_options *options;
	struct ps_shard_layout layout;
};

static int create_set(struct pinstage_shards *shards, const struct ps_shard_layout *layout,
		      const char *path)
{
	char plain[PS_SHARD_GLOB_BYTES], tagged[PS_SHARD_GLOB_BYTES];
	char given[PATH_MAX], directory[PATH_MAX];

	if (ps_is_url(path))
		snprintf(directory, sizeof(directory), "%.*s", (int)(ps_path_last(path) - path) - 1,
			 path);
	else if (!ps_path_beside(given, path, ".") || !realpath(given, directory))
		return ps_fail_errno(errno, "cannot create a file in the directory of %s", path);
	if (snprintf(shards->path, PATH_MAX, "%s/%s", directory, ps_path_last(path)) >= PATH_MAX)
		return ps_fail_errno(ENAMETOOLONG, "cannot create %s", path);
	if (ps_path_is_directory(shards->path))
		return ps_fail_errno(EISDIR, "cannot create %s", path);
	snprintf(shards->index_path, sizeof(shards->index_path), "%s" INDEX_SUFFIX, shards->path);
	ps_shard_layout_glob(layout, false, plain);
	ps_shard_layout_glob(layout, true, tagged);
	return pinstage_file_set_create(directory, ps_path_last(shards->index_path),
					(const char *[]){ plain, tagged, NULL }, &shards->set);
}

static void sweep_all_but(struct pinstage_file_set *set, json_t *live)
{
	const char **names = calloc(json_object_size(live) + 1, sizeof(*names));
	size_t count = 0;

	if (!names)
		return;
	for (void *at = json_object_iter(live); at; at = json_object_iter_next(live, at))
		names[count++] = json_object_iter_key(at);
	pinstage_file_set_sweep(set, names);
	free(names);
}

/* Only an old index tells which shards are dead. Otherwise they stay until the commit. */
static void remove_dead_shards(const struct pinstage_shards *shards)
{
	const char *path = shards->index_path;
	struct ps_input_file input;
	json_t *live = NULL;
	struct stat status;

	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return;
	if (ps_input_file_open(&input, path, 0) == 0 && input.is_json &&
	    ps_shard_index_list(&input.reader, &live) == 0)
		sweep_all_but(shards->set, live);
	json_decref(live);
	ps_input_file_close(&input);
}

static bool is_free(const char *path)
{
	struct stat status;

	return lstat(path, &status) && errno == ENOENT;
}

/*
 * Beside an old save, shards of the plain names would look like a newer one before their commit.
 * And a reader that has the old index must never find a new shard under a name that is in it.
 */
static bool needs_tag(const struct pinstage_shards *shards, const struct ps_shard_layout *layout)
{
	char name[PATH_MAX], path[PATH_MAX];

	/* A store has no lock, so another writer may be using the plain names. */
	if (ps_is_url(shards->path) || !is_free(shards->path) || !is_free(shards->index_path))
		return true;
	for (uint64_t i = 0; i < layout->count; i++) {
		ps_shard_layout_name(layout, i, name);
		if (ps_path_beside(path, shards->path, name) && !is_free(path))
			return true;
	}
	return false;
}

static int64_t time_until(uint64_t deadline)
{
	uint64_t now = ps_now();

	return deadline == PS_NEVER ? PINSTAGE_FOREVER
				    : (int64_t)(deadline - ps_min(deadline, now));
}

static void close_shard(struct shard *shard)
{
	pinstage_transfer_release(shard->transfer);
	pinstage_file_release(shard->file);
	*shard = (struct shard){ 0 };
}

static int commit_oldest(struct pinstage_shards *shards, int64_t timeout_ns)
{
	struct shard *shard = &shards->all[shards->durable];
	int err = pinstage_file_commit(shard->file, timeout_ns);

	if (err)
		return err;
	close_shard(shard);
	shards->durable++;
	return 0;
}

static int start_shard(struct pinstage_shards *shards, const struct request *request)
{
	uint64_t number = shards->started++, first = request->layout.starts[number];
	const char *sources = (const char *)request->sources, *path = shards->path;
	struct shard *shard = &shards->all[number];
	char name[PATH_MAX];
	int err = 0;

	if (first)
		sources += first * request->sources->struct_size;
	if (request->layout.count > 1) {
		ps_shard_layout_name(&request->layout, number, name);
		err = pinstage_file_set_add(shards->set, name, &path);
	}
	if (!err)
		err = pinstage_file_create(path, NULL, &shard->file);
	if (err)
		return err;
	err = pinstage_tensors_save(request->queue, shard->file, (const void *)sources,
				    request->layout.starts[number + 1] - first, request->metadata,
				    request->options, &shard->transfer);
	/* An upload's last parts wait in memory for its commit, so a member's starts at once. */
	if (!err && shard->file->remote && request->layout.count > 1)
		pinstage_file_commit(shard->file, 0);
	return err;
}

static int start_shards(struct pinstage_shards *shards, struct request *request, const char *path)
{
	struct ps_shard_layout *layout = &request->layout;
	int err;

	shards->all = calloc(layout->count, sizeof(*shards->all));
	err = shards->all ? create_set(shards, layout, path) : ps_fail_memory();
	if (err)
		return err;
	remove_dead_shards(shards);
	if (needs_tag(shards, layout))
		ps_shard_layout_choose_tag(layout);
	if (layout->count > 1)
		err = ps_shard_layout_write_index(layout, &shards->index);
	while (!err && shards->started < layout->count)
		err = shards->started - shards->durable < MAX_OPEN_SHARDS
			      ? start_shard(shards, request)
			      : commit_oldest(shards, PINSTAGE_FOREVER);
	return err;
}

int pinstage_shards_save(struct pinstage_queue *queue, const char *path,
			 const struct pinstage_tensor_source *sources, uint64_t count,
			 const char *const *metadata, uint64_t max_shard_bytes,
			 const struct pinstage_transfer_options *options,
			 struct pinstage_shards **out)
{
	struct request request = {
		.queue = queue, .sources = sources, .metadata = metadata, .options = options
	};
	struct pinstage_shards *shards;
	int err;

	if (!queue || !path || !out || (count && !sources))
		return ps_fail_null("the queue, the path, the sources and the out-pointer");
	shards = calloc(1, sizeof(*shards));
	if (!shards)
		return ps_fail_memory();
	ps_object_init(&shards->object);
	err = ps_shard_layout_plan(&request.layout, path, sources, count, max_shard_bytes);
	if (!err)
		err = start_shards(shards, &request, path);
	ps_shard_layout_free(&request.layout);
	if (err)
		pinstage_shards_release(shards);
	else
		*out = shards;
	return err;
}

int pinstage_shards_wait_reusable(struct pinstage_shards *shards, int64_t timeout_ns)
{
	uint64_t deadline = ps_deadline(timeout_ns);
	int err = ps_check(shards);

	if (err)
		return err;
	for (uint64_t i = shards->durable; !err && i < shards->started; i++)
		err = pinstage_transfer_wait_reusable(shards->all[i].transfer,
						      time_until(deadline));
	return err;
}

/* Some readers take a single file before an index, so an old one must go after a new index. */
static int commit_set(struct pinstage_shards *shards)
{
	int err = pinstage_file_set_commit(shards->set, shards->index.data, shards->index.bytes);

	if (err || !shards->index.data)
		return err;
	return ps_is_url(shards->path) ? ps_url_remove(shards->path)
				       : ps_remove_durably(shards->path);
}

int pinstage_shards_commit(struct pinstage_shards *shards, int64_t timeout_ns)
{
	uint64_t deadline = ps_deadline(timeout_ns);
	int err = ps_check(shards);

	if (err)
		return err;
	if (shards->has_result)
		return ps_error_raise(&shards->result);
	/* A shard has no name before its commit, so until all are written a kill leaves nothing. */
	for (uint64_t i = shards->durable; !err && i < shards->started; i++)
		err = pinstage_transfer_wait(shards->all[i].transfer, time_until(deadline));
	while (!err && shards->durable < shards->started)
		err = commit_oldest(shards, time_until(deadline));
	if (err == -ETIMEDOUT)
		return err;
	ps_error_save_outcome(&shards->result, err ? err : commit_set(shards));
	shards->has_result = true;
	if (shards->result.code)
		return ps_error_raise(&shards->result);
	pinstage_file_set_release(shards->set);
	shards->set = NULL;
	return 0;
}

void pinstage_shards_release(struct pinstage_shards *shards)
{
	if (!shards || !ps_object_drop(&shards->object))
		return;
	for (uint64_t i = shards->durable; i < shards->started; i++)
		pinstage_transfer_cancel(shards->all[i].transfer);
	for (uint64_t i = shards->durable; i < shards->started; i++)
		close_shard(&shards->all[i]);
	pinstage_file_set_release(shards->set);
	free(shards->index.data);
	free(shards->all);
	free(shards);
}
