/* SPDX-License-Identifier: MIT */
#include "codec/chunks/origin.h"

#include "base/thread.h"
#include "source/url.h"

#include <endian.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define NOT_STORED UINT64_MAX

/* Gives the coordinates of the chunk's shard, or without shards its own, and returns the number. */
static uint64_t find_unit(const struct ps_chunked_array *array, uint64_t chunk,
			  uint64_t *coordinates)
{
	uint64_t number = 0;

	ps_chunk_coordinates(array, chunk, coordinates);
	if (!array->shard_grid)
		return chunk;
	for (uint32_t axis = 0; axis < array->layout.rank; axis++) {
		coordinates[axis] /= array->shard_grid[axis];
		number = number * ps_divide_up(array->grid[axis], array->shard_grid[axis]) +
			 coordinates[axis];
	}
	return number;
}

uint64_t ps_chunk_shard(const struct ps_chunked_array *array, uint64_t chunk)
{
	uint64_t coordinates[PINSTAGE_TENSOR_MAX_RANK];

	return find_unit(array, chunk, coordinates);
}

static int locate_chunk(const struct ps_chunked_array *array, uint64_t chunk,
			struct ps_chunk_place *place)
{
	uint64_t coordinates[PINSTAGE_TENSOR_MAX_RANK];
	uint64_t number = find_unit(array, chunk, coordinates);

	place->key[0] = place->path[0] = '\0';
	place->file = NULL;
	place->offset = place->length = place->skipped = 0;
	return array->store->locate(array->store, coordinates, number, place);
}

/*
 * A path also gives ENOENT if it leads through a link to nothing, as in a data set whose contents
 * have not been fetched. This cuts the path down to the part that exists.
 */
static int confirm_absence(char *path)
{
	struct stat status;
	char *slash;

	while (lstat(path, &status)) {
		slash = strrchr(path, '/');
		if (errno != ENOENT)
			return ps_fail_errno(errno, "cannot examine %s", path);
		slash[slash == path] = '\0';
	}
	if (S_ISLNK(status.st_mode) && stat(path, &status))
		return ps_fail(ENOENT, "the link %s leads nowhere; fetch what it stands for", path);
	return 0;
}

static int check_store(struct ps_chunk_store *store)
{
	return store->check ? store->check(store) : 0;
}

/*
 * A stamp costs a fraction of opening a file for one version, which reads samples of it. The store
 * is checked afterwards, since a writer makes an array's metadata before its chunks.
 */
static int open_local(struct ps_chunk_origin *origin, const struct ps_chunked_array *array,
		      char *path)
{
	int err = ps_file_stamp_all((const char *[]){ path }, 1, &origin->version.stamp);
	int stale;

	if (err == -ENOENT) {
		err = confirm_absence(path);
		return err ? err : check_store(array->store);
	}
	origin->version.stamped = !(array->file_flags & PINSTAGE_FILE_IMMUTABLE);
	stale = origin->version.stamped ? check_store(array->store) : 0;
	if (stale || err)
		return stale ? stale : err;
	return ps_file_open_stamped(path, &origin->version.stamp, array->file_flags, &origin->file);
}

int ps_chunk_origin_confirm(const struct ps_chunk_origin *origin,
			    const struct ps_chunked_array *array)
{
	uint64_t now;
	int err;

	if (!origin->opened_at || origin->opened_at < array->store->checked_at)
		return 0;
	now = ps_now();
	err = check_store(array->store);
	if (!err && now > array->store->checked_at)
		array->store->checked_at = now;
	return err;
}

static int open_remote(struct ps_chunk_origin *origin, const struct ps_chunked_array *array,
		       const char *url)
{
	const struct pinstage_file_options options = {
		.struct_size = sizeof(options),
		.flags = array->file_flags | PINSTAGE_FILE_SAME_VERSION,
	};
	int err = pinstage_file_open(url, &options, &origin->file);

	origin->remote = true;
	if (err == -ENOENT) {
		origin->opened_at = ps_now();
		err = ps_url_confirm_absence(url);
		return err ? err : ps_chunk_origin_confirm(origin, array);
	}
	if (!array->store->fixed && !(array->file_flags & PINSTAGE_FILE_IMMUTABLE))
		origin->opened_at = ps_now();
	return err;
}

static int check_in_file(const struct ps_chunk_origin *origin)
{
	uint64_t bytes = origin->file->bytes;

	if (ps_range_within(origin->offset, origin->length, bytes))
		return 0;
	return ps_fail(ENODATA,
		       "it needs %" PRIu64 " bytes at offset %" PRIu64 ", but %s has %" PRIu64,
		       origin->length, origin->offset, origin->file->name, bytes);
}

static void select_index(struct ps_chunk_origin *origin, const struct ps_chunked_array *array)
{
	const struct ps_sharding *sharding = &array->layout.sharding;
	uint64_t length = ps_chain_bound(&sharding->index_chain, array->index_bytes);

	if (!sharding->index_at_start)
		origin->offset = origin->length - ps_min(length, origin->length);
	origin->length = length;
}

int ps_chunk_origin_open(struct ps_chunk_origin *origin, const struct ps_chunked_array *array,
			 uint64_t chunk)
{
	struct ps_chunk_place place;
	int err = locate_chunk(array, chunk, &place);

	if (err)
		return err;
	if (place.file) {
		ps_object_hold(&place.file->object);
		*origin = (struct ps_chunk_origin){ .file = place.file,
						    .offset = place.offset,
						    .length = place.length,
						    .skipped = place.skipped };
	} else if (place.path[0]) {
		err = place.path[0] == '/' ? open_local(origin, array, place.path)
					   : open_remote(origin, array, place.path);
		origin->length = origin->file ? origin->file->bytes : 0;
	}
	if (err || !origin->file)
		return err;
	if (array->shard_grid)
		select_index(origin, array);
	return check_in_file(origin);
}

int ps_chunk_origin_follow(struct ps_chunk_origin *origin, const struct ps_chunked_array *array,
			   uint64_t chunk, const char *index)
{
	const struct ps_sharding *sharding = &array->layout.sharding;
	uint64_t coordinates[PINSTAGE_TENSOR_MAX_RANK], position = 0, pair[2];

	ps_chunk_coordinates(array, chunk, coordinates);
	for (uint32_t i = 0; i < array->layout.rank; i++) {
		uint64_t axis = sharding->order ? sharding->order[i] : i;

		position = position * array->shard_grid[axis] +
			   coordinates[axis] % array->shard_grid[axis];
	}
	memcpy(pair, index + position * sizeof(pair), sizeof(pair));
	origin->offset = sharding->big_endian ? be64toh(pair[0]) : le64toh(pair[0]);
	origin->length = sharding->big_endian ? be64toh(pair[1]) : le64toh(pair[1]);
	if (origin->offset != NOT_STORED || origin->length != NOT_STORED)
		return check_in_file(origin);
	ps_chunk_origin_close(origin);
	return 0;
}

void ps_chunk_origin_close(struct ps_chunk_origin *origin)
{
	pinstage_file_release(origin->file);
	*origin = (struct ps_chunk_origin){ 0 };
}

bool ps_chunk_is_current(const struct ps_chunked_array *array, uint64_t chunk,
			 const struct ps_chunk_version *version)
{
	struct ps_chunk_place place;

	return !version->stamped || (!locate_chunk(array, chunk, &place) &&
				     ps_file_stamp_holds(place.path, &version->stamp));
}

struct place_text {
	char text[200];
};

static struct place_text format_place(const struct ps_chunked_array *array, uint64_t chunk)
{
	uint64_t coordinates[PINSTAGE_TENSOR_MAX_RANK];
	struct place_text result = { "" };

	ps_chunk_coordinates(array, chunk, coordinates);
	for (size_t axis = 0, at = 0; axis < array->layout.rank && at < sizeof(result.text); axis++)
		at += (size_t)snprintf(result.text + at, sizeof(result.text) - at, "%s%" PRIu64,
				       axis ? ", " : "", coordinates[axis]);
	return result;
}

int ps_chunk_blame(const struct ps_chunked_array *array, uint64_t chunk, bool index, int err)
{
	const char *name = array->passing.base.name;
	const char *remedy =
		err == -EBADMSG || (err == -ENODATA && !strchr(pinstage_last_error(), ';'))
			? "; fetch it or write it again"
			: "";
	struct ps_chunk_place place;
	struct ps_error cause;

	ps_error_save(&cause, err);
	locate_chunk(array, chunk, &place);
	if (index)
		return ps_fail(-err, "%s: the index of shard %.200s: %s%s", name, place.key,
			       cause.text, remedy);
	if (array->shard_grid)
		return ps_fail(-err, "%s: chunk (%s), in shard %.200s: %s%s", name,
			       format_place(array, chunk).text, place.key, cause.text, remedy);
	if (place.key[0])
		return ps_fail(-err, "%s: chunk %.200s: %s%s", name, place.key, cause.text, remedy);
	return ps_fail(-err, "%s: chunk (%s): %s%s", name, format_place(array, chunk).text,
		       cause.text, remedy);
}
