/* SPDX-License-Identifier: MIT */
/* Which of a directory's files are the model. */
#include "tensor/formats.h"
#include "tensor/numbered.h"
#include "tensor/sniff.h"
#include "tensor/sources.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define USUAL_INDEX "model.safetensors.index.json"

static bool join(char path[PATH_MAX], const char *directory, const char *name)
{
	return snprintf(path, PATH_MAX, "%s%s%s", directory,
			ps_path_ends(directory, "/") ? "" : "/", name) < PATH_MAX;
}

static int add_path(struct ps_listing *listing, const char *directory, const char *name)
{
	const char **paths = ps_grow(listing->paths, listing->count, sizeof(*paths));
	char path[PATH_MAX];

	if (!paths)
		return ps_fail_memory();
	listing->paths = paths;
	if (!join(path, directory, name))
		return ps_fail_errno(ENAMETOOLONG, "cannot open %s in %s", name, directory);
	paths[listing->count] = ps_arena_copy(&listing->arena, path, strlen(path));
	return paths[listing->count++] ? 0 : ps_fail_memory();
}

/* Hidden files are left out: they are downloads under way, or what macOS keeps beside a file. */
static int list_all(const char *directory, struct ps_listing *listing)
{
	DIR *stream = opendir(directory);
	const struct dirent *entry;
	int err = 0;

	if (!stream)
		return ps_fail_errno(errno, "cannot list %s", directory);
	while (!err && (errno = 0, entry = readdir(stream)))
		if (entry->d_name[0] != '.')
			err = add_path(listing, directory, entry->d_name);
	if (!err && errno)
		err = ps_fail_errno(errno, "cannot list %s", directory);
	closedir(stream);
	if (!err && listing->count)
		qsort(listing->paths, listing->count, sizeof(*listing->paths), ps_compare_texts);
	return err;
}

static bool has_directory(const char *parent, const char *name, char path[PATH_MAX])
{
	return join(path, parent, name) && ps_path_is_directory(path);
}

static int follow_reference(const char *path, const char *snapshots, char snapshot[PATH_MAX])
{
	char text[NAME_MAX + 1] = "", commit[NAME_MAX + 1];
	struct pinstage_file *file;
	int err = pinstage_file_open(path, NULL, &file);

	if (err)
		return err;
	if (file->regular)
		err = ps_file_read(file, text, 0, ps_min(file->bytes, NAME_MAX));
	pinstage_file_release(file);
	if (!err &&
	    (sscanf(text, " %255[0-9A-Za-z_-]", commit) != 1 || !join(snapshot, snapshots, commit)))
		return ps_fail(EBADMSG, "%s names no snapshot; name one in %s", path, snapshots);
	return err;
}

/* A repository in the Hugging Face cache names its current snapshot in refs/main. */
static int find_snapshot(const char *repository, char snapshot[PATH_MAX])
{
	char path[PATH_MAX], snapshots[PATH_MAX];
	struct ps_listing all = { 0 };
	int err;

	if (!has_directory(repository, "snapshots", snapshots) ||
	    !(has_directory(repository, "refs", path) || has_directory(repository, "blobs", path)))
		return 0;
	err = join(path, repository, "refs/main") ? follow_reference(path, snapshots, snapshot)
						  : -ENOENT;
	if (err != -ENOENT)
		return err;
	err = list_all(snapshots, &all);
	if (!err && all.count != 1)
		err = ps_fail(all.count ? EINVAL : ENOENT,
			      "%s has %" PRIu64
			      " snapshots, and no refs/main to choose by; name one",
			      repository, all.count);
	if (!err)
		snprintf(snapshot, PATH_MAX, "%s", all.paths[0]);
	ps_listing_free(&all);
	return err;
}

/* Each is_ function gives 1, 0, or an error that leaves the answer open. */

static int is_usual_index(const char *path)
{
	return strcmp(ps_path_last(path), USUAL_INDEX) == 0;
}

/* Its format. Whatever is wrong with its content makes it -1, and no error. */
static int peek(const char *path, struct ps_header *header, int *format)
{
	struct stat status;

	*header = (struct ps_header){ 0 };
	*format = -1;
	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return 0;
	*format = ps_format_open(path, 0, header);
	return *format >= 0 || *format == -EBADMSG || *format == -ENOTSUP || *format == -ENODATA
		       ? 0
		       : *format;
}

/* A model may have indexes of other formats, and a pipeline a model_index.json of another kind. */
static int is_other_index(const char *path)
{
	static const char key[] = "\"weight_map\"";
	const char *name = ps_path_last(path);
	struct ps_header header;
	int format, result;

	if (!ps_path_ends(name, ".json") || !strstr(name, "index"))
		return 0;
	if (strstr(name, "safetensors"))
		return 1;
	if (strstr(name, ".bin.") || strstr(name, ".h5.") || strstr(name, ".msgpack.") ||
	    strstr(name, ".pdparams."))
		return 0;
	result = peek(path, &header, &format);
	if (!result && format == PS_FORMAT_INDEX)
		result = ps_header_need(&header, 0, header.file_bytes);
	if (!result && format == PS_FORMAT_INDEX)
		result = memmem(header.data, header.bytes, key, strlen(key)) != NULL;
	ps_format_close(&header);
	return result;
}

/* By name first, so that a damaged file gives an error and is not left out. */
static bool is_called(const char *path, const char *suffix)
{
	return ps_path_ends(path, suffix) && !ps_path_is_directory(path);
}

static int is_safetensors(const char *path)
{
	return is_called(path, ".safetensors");
}

static int is_gguf(const char *path)
{
	return is_called(path, ".gguf");
}

static int is_npy(const char *path)
{
	return is_called(path, ".npy");
}

static int is_tensors_by_content(const char *path)
{
	struct ps_header header;
	int format, err = peek(path, &header, &format);

	ps_format_close(&header);
	return err ? err : format > PS_FORMAT_INDEX;
}

/* Keeps only those that pass the test, unless none does. Gives 1 if any did, 0, or an error. */
static int keep(struct ps_listing *listing, int (*is)(const char *path))
{
	uint64_t kept = 0;

	for (uint64_t i = 0; i < listing->count; i++) {
		int result = is(listing->paths[i]);

		if (result < 0)
			return result;
		if (result)
			listing->paths[kept++] = listing->paths[i];
	}
	if (kept)
		listing->count = kept;
	return kept > 0;
}

/* Leaves its path. A number such as 10 does not show whether smaller ones are padded. */
static bool has_number(const struct ps_listing *listing, const struct ps_numbered *numbered,
		       uint64_t number, char path[PATH_MAX])
{
	const char *wanted = path;

	for (int padded = 0; padded <= 1; padded++) {
		ps_numbered_path(numbered, number, padded, path);
		if (bsearch(&wanted, listing->paths, listing->count, sizeof(wanted),
			    ps_compare_texts))
			return true;
	}
	return false;
}

/* Each shard needs its neighbours. Some models count from 0, and then may end before the total. */
static int check_numbers(const struct ps_listing *listing)
{
	struct ps_numbered shard;
	char path[PATH_MAX];

	for (uint64_t i = 0; i < listing->count; i++) {
		if (!ps_numbered_read(&shard, listing->paths[i]) || shard.number > shard.total)
			continue;
		if (shard.number > 1 && !has_number(listing, &shard, shard.number - 1, path))
			return ps_fail(ENOENT, PS_MISSING_SHARD, path, shard.path);
		if (shard.number == shard.total ||
		    (shard.number + 1 == shard.total && has_number(listing, &shard, 0, path)))
			continue;
		if (!has_number(listing, &shard, shard.number + 1, path))
			return ps_fail(ENOENT, PS_MISSING_SHARD, path, shard.path);
	}
	return 0;
}

static int choose(const char *directory, struct ps_listing *listing)
{
	static int (*const kinds[])(const char *path) = { is_safetensors, is_gguf, is_npy,
							  is_tensors_by_content };
	int found = keep(listing, is_usual_index);

	if (!found)
		found = keep(listing, is_other_index);
	if (found > 0 && listing->count > 1)
		return ps_fail(EINVAL, "%s has several indexes, among them %s and %s; name one",
			       directory, ps_path_last(listing->paths[0]),
			       ps_path_last(listing->paths[1]));
	for (size_t i = 0; !found && i < PS_COUNT(kinds); i++)
		found = keep(listing, kinds[i]);
	if (!found)
		return ps_fail(
			ENOENT,
			"%s has no safetensors, GGUF or .npy file; name a directory inside it, or "
			"convert any .bin or .pt files, which are pickles",
			directory);
	return found < 0 ? found : check_numbers(listing);
}

int ps_directory_list(const char *directory, struct ps_listing *listing)
{
	char snapshot[PATH_MAX] = "";
	int err = find_snapshot(directory, snapshot);

	if (*snapshot)
		directory = snapshot;
	if (!err)
		err = list_all(directory, listing);
	return err ? err : choose(directory, listing);
}

void ps_listing_free(struct ps_listing *listing)
{
	free(listing->paths);
	ps_arena_free(&listing->arena);
}
