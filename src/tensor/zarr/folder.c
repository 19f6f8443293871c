/* SPDX-License-Identifier: MIT */
#include "tensor/zarr/folder.h"

#include "format/zarr/node.h"
#include "os/path.h"
#include "source/output.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

/* All chunks of a new array lie under this key. */
#define CHUNKS "c"

#define WALK_DESCRIPTORS 8

/* Some filesystems cannot sync a directory, and have no need to. */
static int sync_parent(const char *path)
{
	char parent[PATH_MAX];
	int fd = ps_path_beside(parent, path, ".") ? open(parent, O_RDONLY | O_CLOEXEC) : -1;
	int errnum = fd < 0 || fsync(fd) ? errno : 0;

	if (fd >= 0)
		close(fd);
	if (errnum && errnum != EINVAL && errnum != EACCES)
		return ps_fail_errno(errnum, "cannot sync the directory of %s", path);
	return 0;
}

int ps_zarr_folder_reuse(struct ps_zarr_folder *folder, const char *path)
{
	return realpath(path, folder->path) ? 0 : ps_fail_errno(errno, "cannot resolve %s", path);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status;
	(void)type;
	(void)place;
	return remove(path);
}

/* Returns false, with errno set, on failure. Links are removed and not followed. */
static bool remove_chunks(const struct ps_zarr_folder *folder)
{
	char path[PATH_MAX];

	errno = ENAMETOOLONG;
	return snprintf(path, sizeof(path), "%s/" CHUNKS, folder->path) < PATH_MAX &&
	       (nftw(path, remove_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) == 0 ||
		(access(path, F_OK) && errno == ENOENT));
}

static int check_vacant(const char *path)
{
	DIR *stream = opendir(path);
	const struct dirent *entry;
	bool marked = false, empty = true;
	int errnum;

	if (!stream && errno == ENOTDIR)
		return ps_fail(EEXIST, "%s is a file; remove it, or choose another path", path);
	if (!stream)
		return ps_fail_errno(errno, "cannot list %s", path);
	while ((errno = 0, entry = readdir(stream))) {
		marked = marked || strcmp(entry->d_name, PS_ZARR_UNFINISHED) == 0;
		empty = empty &&
			(strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0);
	}
	errnum = errno;
	closedir(stream);
	if (errnum)
		return ps_fail_errno(errnum, "cannot list %s", path);
	if (!marked && !empty)
		return ps_fail(EEXIST, "%s is not empty, and is no Zarr array; choose another path",
			       path);
	return 0;
}

/* The marker's last holder may have removed it, or committed its array, just before the lock. */
static int lock_marker(struct ps_zarr_folder *folder, const char *name)
{
	char path[PATH_MAX];
	struct stat status;
	int err = ps_zarr_join(path, folder->path, PS_ZARR_UNFINISHED);

	if (err)
		return err;
	folder->marker = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
	if (folder->marker < 0)
		return ps_fail_errno(errno, "cannot create a file in %s", name);
	if ((flock(folder->marker, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) ||
	    (fstat(folder->marker, &status) == 0 && !status.st_nlink))
		err = 1;
	else
		err = ps_zarr_has_node_file(folder->path);
	if (err) {
		close(folder->marker);
		return err < 0 ? err
			       : ps_fail(EBUSY,
					 "another writer is making %s; wait for it to finish",
					 name);
	}
	folder->is_unfinished = true;
	return 0;
}

int ps_zarr_folder_begin(struct ps_zarr_folder *folder, const char *path)
{
	int err;

	folder->is_made = mkdir(path, 0777) == 0;
	if (!folder->is_made && errno != EEXIST)
		return ps_fail_errno(errno, "cannot create %s", path);
	err = ps_zarr_folder_reuse(folder, path);
	if (!err)
		err = folder->is_made ? sync_parent(folder->path) : check_vacant(path);
	if (!err)
		err = lock_marker(folder, path);
	if (!err && !remove_chunks(folder))
		return ps_fail_errno(errno, "cannot remove the unfinished array in %s", path);
	return err;
}

/* Makes the directories of a path that lie within the folder. */
static int make_parents(const struct ps_zarr_folder *folder, char *path)
{
	int err = 0;

	for (char *slash = path + strlen(folder->path); !err && (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		if (mkdir(path, 0777) == 0)
			err = sync_parent(path);
		else if (errno != EEXIST)
			err = ps_fail_errno(errno, "cannot create %s", path);
		*slash = '/';
	}
	return err;
}

int ps_zarr_folder_write(const struct ps_zarr_folder *folder, const char *key, const char *data,
			 uint64_t length)
{
	struct pinstage_file *file;
	char path[PATH_MAX];
	int err = ps_zarr_join(path, folder->path, key);

	if (!err)
		err = make_parents(folder, path);
	if (!err)
		err = pinstage_file_create(path, NULL, &file);
	if (err)
		return err;
	if (ps_file_is_atomic(file))
		err = file->source->output->write(file, data, 0, length);
	else
		err = ps_fail(EEXIST, "%s is not a regular file; remove it", path);
	if (!err)
		err = pinstage_file_commit(file, PINSTAGE_FOREVER);
	pinstage_file_release(file);
	return err;
}

int ps_zarr_folder_remove(const struct ps_zarr_folder *folder, const char *key)
{
	char path[PATH_MAX];
	int err = ps_zarr_join(path, folder->path, key);

	if (err || unlink(path) == 0)
		return err ? err : sync_parent(path);
	return errno == ENOENT ? 0 : ps_fail_errno(errno, "cannot remove %s", path);
}

/* This sets errno and words nothing, since a release leaves the caller's last error alone. */
static bool has_metadata(const struct ps_zarr_folder *folder)
{
	char path[PATH_MAX];

	errno = ENAMETOOLONG;
	return snprintf(path, sizeof(path), "%s/" PS_ZARR_METADATA, folder->path) < PATH_MAX &&
	       access(path, F_OK) == 0;
}

/* Where chunks cannot be removed the marker stays, so that the next writer tries again. */
void ps_zarr_folder_close(struct ps_zarr_folder *folder)
{
	char marker[PATH_MAX];

	if (folder->is_unfinished) {
		if ((has_metadata(folder) || (errno == ENOENT && remove_chunks(folder))) &&
		    !ps_zarr_join(marker, folder->path, PS_ZARR_UNFINISHED))
			unlink(marker);
		close(folder->marker);
	}
	/* This fails, as it should, if the folder has an array. */
	if (folder->is_made)
		rmdir(folder->path);
	folder->is_unfinished = folder->is_made = false;
}
