/* SPDX-License-Identifier: MIT */
#include "source/local/write/set_directory.h"

#include "base/url.h"
#include "os/path.h"
#include "os/sync.h"
#include "source/local/write/atomic_fuse.h"
#include "source/local/write/new_directory.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int ps_set_directory_join(const struct ps_set_directory *directory, const char *name,
			  char path[PATH_MAX])
{
	if (snprintf(path, PATH_MAX, "%s/%s", directory->path, name) < PATH_MAX)
		return 0;
	return ps_fail_errno(ENAMETOOLONG, "cannot create %s in %s", name, directory->target);
}

/* The process may change its working directory before the commit. */
static int make_absolute(char absolute[PATH_MAX], const char *path)
{
	char here[PATH_MAX] = "";
	int length;

	if (!*path || (*path != '/' && !ps_is_url(path) && !getcwd(here, sizeof(here))))
		return ps_fail_errno(*path ? errno : ENOENT, "cannot save in \"%s\"", path);
	length = snprintf(absolute, PATH_MAX, "%s%s%s", here, *here ? "/" : "", path);
	if (length >= PATH_MAX)
		return ps_fail_errno(ENAMETOOLONG, "cannot save in %s", path);
	while (length > 1 && absolute[length - 1] == '/')
		absolute[--length] = '\0';
	return 0;
}

int ps_set_directory_init(struct ps_set_directory *directory, const char *target, const char *root)
{
	int err = make_absolute(directory->target, target);

	snprintf(directory->root, sizeof(directory->root), "%s", root);
	memcpy(directory->path, directory->target, sizeof(directory->path));
	return err;
}

static int fail_to_begin(const struct ps_set_directory *directory, int errnum)
{
	if (errnum == EAGAIN)
		return ps_fail(
			EBUSY,
			"another save to %s is under way; wait for it, or give each writer a "
			"path of its own",
			directory->target);
	return ps_fail_errno(errnum, "cannot save in %s", directory->target);
}

/* An object store that cannot rename may not delete either, so it gets no lock file. */
static int lock_root(struct ps_set_directory *directory)
{
	char root[PATH_MAX];
	bool renames = true;
	int errnum, err = ps_set_directory_join(directory, directory->root, root);

	if (err)
		return err;
	errnum = ps_set_lock_open(&directory->lock, root);
	if (!errnum && directory->lock.file.mount.fuse &&
	    !ps_atomic_file_probe_rename(&directory->lock.file, &renames))
		errnum = errno;
	if (!errnum && renames)
		errnum = ps_set_lock_take(&directory->lock);
	if (errnum)
		return fail_to_begin(directory, errnum);
	if (!renames && access(root, F_OK) == 0)
		return ps_fail(ENOTSUP,
			       "cannot replace %s safely, as its filesystem cannot rename a file; "
			       "save under a new name, or remove the old files first",
			       root);
	return 0;
}

static bool is_missing(const char *path)
{
	struct stat status;

	return lstat(path, &status) && errno == ENOENT;
}

/*
 * A FUSE server may rename a directory by copying its files one by one, so there the directory is
 * not hidden. Gives an errno, and leaves the place alone if another writer has made the directory.
 */
static int make_directory(struct ps_set_directory *directory)
{
	int errnum = ps_set_lock_open(&directory->lock, directory->target);

	if (!errnum && directory->lock.file.mount.fuse) {
		if (mkdir(directory->target, 0777))
			return errno == EEXIST ? 0 : errno;
		directory->place = PS_PLACE_MADE;
		return 0;
	}
	if (!errnum)
		errnum = ps_set_lock_take(&directory->lock);
	if (errnum || !is_missing(directory->target))
		return errnum;
	errnum = ps_new_directory_make(&directory->lock, directory->target, directory->path);
	if (!errnum)
		directory->place = PS_PLACE_HIDDEN;
	return errnum;
}

int ps_set_directory_begin(struct ps_set_directory *directory)
{
	int errnum = is_missing(directory->target) ? make_directory(directory) : 0;

	if (errnum)
		return fail_to_begin(directory, errnum);
	if (directory->place == PS_PLACE_HIDDEN)
		return 0;
	ps_set_lock_close(&directory->lock);
	ps_new_directory_remove_dead(directory->target);
	memcpy(directory->path, directory->target, sizeof(directory->path));
	return lock_root(directory);
}

/* A program may put its logs or a configuration into the directory while the set is written. */
static int merge_directory(const struct ps_set_directory *directory)
{
	struct ps_set_lock lock;
	char root[PATH_MAX];
	int errnum, err;

	if (snprintf(root, sizeof(root), "%s/%s", directory->target, directory->root) >= PATH_MAX)
		return fail_to_begin(directory, ENAMETOOLONG);
	errnum = ps_set_lock_open(&lock, root);
	if (!errnum)
		errnum = ps_set_lock_take(&lock);
	err = errnum ? fail_to_begin(directory, errnum)
		     : ps_new_directory_merge(directory->path, directory->target, directory->root);
	ps_set_lock_close(&lock);
	return err;
}

static int reveal_directory(const struct ps_set_directory *directory)
{
	if (renameat(AT_FDCWD, directory->path, AT_FDCWD, directory->target) == 0)
		return 0;
	if (errno == ENOTEMPTY || errno == EEXIST)
		return merge_directory(directory);
	return ps_fail_errno(errno, "cannot put the new %s in place", directory->target);
}

int ps_set_directory_publish(struct ps_set_directory *directory)
{
	char parent[PATH_MAX];
	int err = directory->place == PS_PLACE_HIDDEN ? reveal_directory(directory) : 0;

	if (err)
		return err;
	directory->may_be_in_place = true;
	ps_path_beside(parent, directory->target, "");
	return ps_sync_path(parent);
}

void ps_set_directory_close(struct ps_set_directory *directory)
{
	if (directory->place == PS_PLACE_HIDDEN && !directory->may_be_in_place)
		ps_new_directory_discard(directory->path);
	ps_set_lock_close(&directory->lock);
	if (directory->place == PS_PLACE_MADE && !directory->may_be_in_place)
		rmdir(directory->path);
}
