/* SPDX-License-Identifier: MIT */
#include "tensor/model/directory_listing.h"

#include "source/url.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

bool ps_listing_join(char path[PATH_MAX], const char *directory, const char *name)
{
	return snprintf(path, PATH_MAX, "%s%s%s", directory,
			ps_path_ends(directory, "/") ? "" : "/", name) < PATH_MAX;
}

int ps_listing_add(struct ps_listing *listing, const char *path)
{
	const char **paths = ps_grow(listing->paths, listing->count, sizeof(*paths));

	if (!paths)
		return ps_fail_memory();
	listing->paths = paths;
	paths[listing->count] = ps_arena_copy(&listing->arena, path, strlen(path));
	return paths[listing->count++] ? 0 : ps_fail_memory();
}

static int add_path(struct ps_listing *listing, const char *directory, const char *name)
{
	char path[PATH_MAX];

	if (!ps_listing_join(path, directory, name))
		return ps_fail_errno(ENAMETOOLONG, "cannot open %s in %s", name, directory);
	return ps_listing_add(listing, path);
}

/* A store may have an object and a prefix of one name. */
static int add_remote(void *context, const struct pinstage_url_entry *entry)
{
	struct ps_listing *listing = context;
	bool is_new = !json_object_get(listing->remote, entry->url);

	if (*ps_path_last(entry->url) == '.' || (!is_new && !entry->bytes && !entry->flags))
		return 0;
	if (!listing->remote)
		listing->remote = json_object();
	if (json_object_set_new_nocheck(listing->remote, entry->url,
					entry->flags ? json_null() : json_integer(entry->modified)))
		return ps_fail_memory();
	return is_new ? ps_listing_add(listing, entry->url) : 0;
}

static int guess_name(const char *directory, const char *name, struct ps_listing *listing)
{
	struct pinstage_url_info info = { .struct_size = sizeof(info) };
	char path[PATH_MAX];
	int err;

	if (!ps_listing_join(path, directory, name))
		return ps_fail_errno(ENAMETOOLONG, "cannot open %s in %s", name, directory);
	err = pinstage_url_query(path, &info);
	return err ? err : ps_listing_add(listing, path);
}

/* A store that may not be listed answers 403 for what it lacks, so that does not end the search. */
int ps_listing_guess(const char *directory, const char *variant, struct ps_listing *listing)
{
	static const char *const names[][2] = {
		{ "model", "safetensors" },
		{ "model.safetensors.index", "json" },
		{ "diffusion_pytorch_model.safetensors.index", "json" },
		{ "diffusion_pytorch_model", "safetensors" },
		{ "pytorch_model", "bin" },
		{ "pytorch_model.bin.index", "json" },
	};
	struct ps_error refusal = { 0 };

	for (size_t i = 0; i < PS_COUNT(names); i++) {
		char name[NAME_MAX + 1];
		int err;

		snprintf(name, sizeof(name), "%s.%s%s%s", names[i][0], variant ? variant : "",
			 variant ? "." : "", names[i][1]);
		err = guess_name(directory, name, listing);
		if (err != -ENOENT && err != -EACCES)
			return err;
		if (err == -EACCES && !refusal.code)
			ps_error_save(&refusal, err);
	}
	if (refusal.code)
		return ps_error_raise(&refusal);
	return ps_fail(
		ENOENT,
		"%s has no model under a usual name such as model.safetensors, and HTTP has no "
		"listings; name the file or its index",
		directory);
}

bool ps_listing_is_directory(const struct ps_listing *listing, const char *path)
{
	return ps_is_url(path) ? json_is_null(json_object_get(listing->remote, path))
			       : ps_path_is_directory(path);
}

/* An index may name files in folders below, of which a URL's listing knows only the first folder.
 */
bool ps_listing_get_time(const struct ps_listing *listing, const char *path, double *modified)
{
	const json_t *time = json_object_get(listing->remote, path);
	struct stat status;

	*modified = (double)json_integer_value(time);
	if (ps_is_url(path))
		return time ||
		       strchr(path + (ps_path_last(listing->paths[0]) - listing->paths[0]), '/');
	if (stat(path, &status))
		return errno != ENOENT;
	*modified = (double)status.st_mtim.tv_sec + (double)status.st_mtim.tv_nsec / 1e9;
	return true;
}

/* A URL that is not there is left to the open, which words that. */
int ps_url_find_directory(const char *url, bool *is_directory)
{
	struct pinstage_url_info info = { .struct_size = sizeof(info) };
	int err;

	*is_directory = ps_path_ends(url, "/");
	if (*is_directory || ps_url_scheme(url) == PS_SCHEME_HTTP || ps_path_ends(url, ".json"))
		return 0;
	err = pinstage_url_query(url, &info);
	*is_directory = info.flags & PINSTAGE_URL_DIRECTORY;
	return err == -ENOENT ? 0 : err;
}

static int read_local(const char *directory, struct ps_listing *listing)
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
	return err;
}

/* Hidden files are left out: they are downloads under way, or what macOS keeps beside a file. */
int ps_listing_read(const char *directory, struct ps_listing *listing)
{
	int err;

	json_object_clear(listing->remote);
	err = ps_is_url(directory) ? pinstage_url_list(directory, add_remote, listing)
				   : read_local(directory, listing);
	if (!err && listing->count)
		qsort(listing->paths, listing->count, sizeof(*listing->paths), ps_compare_texts);
	return err;
}

void ps_listing_free(struct ps_listing *listing)
{
	free(listing->paths);
	json_decref(listing->remote);
	ps_arena_free(&listing->arena);
}

void ps_name_list_add(struct ps_name_list *list, const char *path)
{
	const char *name = ps_path_last(path);
	size_t room = sizeof(list->text) - list->bytes;

	if (!list->omitted && strlen(name) + sizeof(", , and 18446744073709551615 more") <= room)
		list->bytes += (size_t)snprintf(list->text + list->bytes, room, "%s%s",
						list->bytes ? ", " : "", name);
	else
		snprintf(list->text + list->bytes, room, ", and %" PRIu64 " more", ++list->omitted);
}

/* These are the errors of an absent file or a bad link, and not those of a failing disk. */
static bool leads_nowhere(int errnum)
{
	return errnum == ENOENT || errnum == ENOTDIR || errnum == ELOOP || errnum == EACCES ||
	       errnum == ENAMETOOLONG;
}

int ps_listing_peek(const char *path, struct ps_input_file *input)
{
	struct stat status;
	int err;

	*input = (struct ps_input_file){ 0 };
	if (ps_is_url(path)) {
		err = ps_input_file_open(input, path, 0);
		return err == -ENOENT || ps_is_content_error(err) ? 0 : err;
	}
	if (stat(path, &status))
		return leads_nowhere(errno) ? 0 : ps_fail_errno(errno, "cannot examine %s", path);
	if (!S_ISREG(status.st_mode))
		return 0;
	err = ps_input_file_open(input, path, 0);
	return ps_is_content_error(err) ? 0 : err;
}
