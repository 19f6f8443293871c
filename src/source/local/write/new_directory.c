/* SPDX-License-Identifier: MIT */
#include "source/local/write/new_directory.h"

#include "os/path.h"
#include "os/sync.h"
#include "source/local/write/atomic_name.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SUFFIX "next"
#define WALK_DESCRIPTORS 4

_Static_assert(sizeof(SUFFIX) == sizeof(PS_SET_LOCK_SUFFIX),
	       "a long name must be cut at the same place for the directory and for its lock");

static bool name_beside(const struct ps_set_lock *lock, const char *path, const char *suffix,
			char *result)
{
	char name[NAME_MAX + 1];

	ps_atomic_file_format_name(&lock->file, suffix, name);
	return ps_path_beside(result, path, name);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status;
	(void)kind;
	(void)place;
	(void)!remove(path);
	return 0;
}

void ps_new_directory_discard(const char *hidden)
{
	nftw(hidden, remove_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS);
}

/* Another user could swap a part of its directory for a link while that is being removed. */
static bool is_own(const char *path)
{
	struct stat status;

	return lstat(path, &status) == 0 && status.st_uid == geteuid();
}

/*
 * Removing large files takes long, and would keep a new builder from the lock. So given a bin, a
 * dead directory is only moved there.
 */
static void remove_dead(const char *path, const char *bin)
{
	char hidden[PATH_MAX], lock_path[PATH_MAX], moved[PATH_MAX + NAME_MAX + 1] = "";
	struct ps_set_lock lock;

	if (ps_set_lock_open(&lock, path) == 0 && name_beside(&lock, path, SUFFIX, hidden) &&
	    name_beside(&lock, path, PS_SET_LOCK_SUFFIX, lock_path) &&
	    (is_own(hidden) || is_own(lock_path)) && ps_set_lock_try(&lock) == 0 &&
	    is_own(hidden)) {
		if (bin)
			snprintf(moved, sizeof(moved), "%s/%.*s", bin, NAME_MAX,
				 ps_path_last(hidden));
		if (!bin || rename(hidden, moved))
			ps_new_directory_discard(hidden);
	}
	ps_set_lock_close(&lock);
	if (moved[0])
		ps_new_directory_discard(moved);
}

void ps_new_directory_remove_dead(const char *path)
{
	remove_dead(path, NULL);
}

/* Finds the path that an entry of the same directory stands for, if the entry has that suffix. */
static bool find_target(const struct ps_set_lock *lock, const char *path, const char *entry,
			const char *suffix, char *target)
{
	struct ps_atomic_file unnamed = { .target = (char[]){ "" }, .mount = lock->file.mount };
	char tail[NAME_MAX + 1], name[NAME_MAX + 1];

	ps_atomic_file_format_name(&unnamed, suffix, tail);
	if (entry[0] != '.' || strlen(entry) <= strlen(tail) || !ps_path_ends(entry, tail + 1))
		return false;
	snprintf(name, sizeof(name), "%.*s", (int)(strlen(entry) - strlen(tail)), entry + 1);
	return strcmp(entry, lock->file.name) != 0 && ps_path_beside(target, path, name);
}

/* A builder that dies just after its rename leaves only its lock, beside a directory. */
static void remove_dead_siblings(const struct ps_set_lock *lock, const char *path, const char *bin)
{
	char target[PATH_MAX];
	DIR *listing = ps_path_beside(target, path, ".") ? opendir(target) : NULL;

	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));)
		if ((strcmp(entry->d_name, ps_path_last(bin)) != 0 &&
		     find_target(lock, path, entry->d_name, SUFFIX, target)) ||
		    (find_target(lock, path, entry->d_name, PS_SET_LOCK_SUFFIX, target) &&
		     ps_path_is_directory(target)))
			remove_dead(target, bin);
	closedir(listing);
}

int ps_new_directory_make(const struct ps_set_lock *lock, const char *path, char *hidden)
{
	if (!name_beside(lock, path, SUFFIX, hidden))
		return errno;
	if (is_own(hidden))
		ps_new_directory_discard(hidden);
	if (mkdir(hidden, 0777))
		return errno;
	remove_dead_siblings(lock, path, hidden);
	return 0;
}

static int join(char result[PATH_MAX], const char *directory, const char *name)
{
	if (snprintf(result, PATH_MAX, "%s/%s", directory, name) < PATH_MAX)
		return 0;
	return ps_fail_errno(ENAMETOOLONG, "cannot create %s in %s", name, directory);
}

static int find_free_name(char result[PATH_MAX], const char *directory, const char *name)
{
	struct stat status;
	int err = join(result, directory, name);

	if (err)
		return err;
	if (lstat(result, &status) == 0)
		return ps_fail(EEXIST, "%s has appeared during the save; save to another path",
			       result);
	return errno == ENOENT ? 0 : ps_fail_errno(errno, "cannot create %s", result);
}

/* A set need not have a root. */
static int move_entry(const char *hidden, const char *path, const char *name, bool is_root)
{
	char from[PATH_MAX], to[PATH_MAX];
	int err = join(from, hidden, name);

	if (!err)
		err = find_free_name(to, path, name);
	if (err || (is_root && access(from, F_OK) && errno == ENOENT))
		return err;
	if (renameat(AT_FDCWD, from, AT_FDCWD, to))
		return ps_fail_errno(errno, "cannot put the new %s in place", to);
	return 0;
}

static int move_all_but(const char *hidden, const char *path, const char *root)
{
	struct dirent **entries;
	int err = 0, count = scandir(hidden, &entries, NULL, NULL);

	if (count < 0)
		return ps_fail_errno(errno, "cannot list %s", hidden);
	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name;

		if (!err && strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
		    strcmp(name, root) != 0)
			err = move_entry(hidden, path, name, false);
		free(entries[i]);
	}
	free(entries);
	return err ? err : ps_sync_path(path);
}

int ps_new_directory_merge(const char *hidden, const char *path, const char *root)
{
	char root_path[PATH_MAX];
	int err = find_free_name(root_path, path, root);

	if (!err)
		err = move_all_but(hidden, path, root);
	if (!err)
		err = move_entry(hidden, path, root, true);
	if (err)
		return err;
	rmdir(hidden);
	return ps_sync_path(path);
}
