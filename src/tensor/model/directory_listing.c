/* SPDX-License-Identifier: MIT */
#include "tensor/model/directory_listing.h"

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

/* Hidden files are left out: they are downloads under way, or what macOS keeps beside a file. */
int ps_listing_read(const char *directory, struct ps_listing *listing)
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

void ps_listing_free(struct ps_listing *listing)
{
	free(listing->paths);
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
	if (stat(path, &status))
		return leads_nowhere(errno) ? 0 : ps_fail_errno(errno, "cannot examine %s", path);
	if (!S_ISREG(status.st_mode))
		return 0;
	err = ps_input_file_open(input, path, 0);
	return ps_is_content_error(err) ? 0 : err;
}
