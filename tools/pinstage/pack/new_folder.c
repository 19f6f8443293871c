/* SPDX-License-Identifier: MIT */
#include "pack/new_folder.h"

#include "common/command.h"
#include "common/interrupt.h"
#include "common/units.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define OPEN_FOLDERS 8

static int is_entry(const struct dirent *entry)
{
	return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static void free_entries(struct dirent **entries, int count)
{
	for (int i = 0; i < count; i++)
		free(entries[i]);
	free(entries);
}

static int check_empty(const char *path)
{
	struct dirent **entries = NULL;
	int count = scandir(path, &entries, is_entry, alphasort);
	int status = STATUS_OK;

	if (count < 0 && errno != ENOTDIR && errno != ENOENT)
		return fail("cannot look into %s: %s", path, strerror(errno));
	if (count)
		status = fail("%s exists, and is not an empty folder%s%s; name a new folder for a "
			      "model of several files",
			      path, count > 0 ? ", as it holds " : "",
			      count > 0 ? entries[0]->d_name : "");
	free_entries(entries, count);
	return status;
}

/* The name has the process's number, so that two runs keep apart. */
int new_folder_begin(struct new_folder *folder, const char *path)
{
	char parent[PATH_MAX], name[PATH_MAX];
	size_t length = strlen(path);
	struct stat existing;

	while (length > 1 && path[length - 1] == '/')
		length--;
	if (!length || length >= PATH_MAX)
		return fail("the path of the new folder is empty or too long; name another");
	snprintf(folder->path, PATH_MAX, "%.*s", (int)length, path);
	folder->existed = !lstat(folder->path, &existing);
	if (folder->existed && check_empty(folder->path))
		return STATUS_FAILED;
	memcpy(parent, folder->path, PATH_MAX);
	memcpy(name, folder->path, PATH_MAX);
	errno = ENAMETOOLONG;
	if (snprintf(folder->hidden, PATH_MAX, "%s/.%.200s.pinstage-%d",
		     folder->existed ? parent : dirname(parent), basename(name),
		     getpid()) < PATH_MAX &&
	    !mkdir(folder->hidden, 0777))
		return STATUS_OK;
	*folder->hidden = '\0';
	return fail("cannot make a folder %s %s: %s", folder->existed ? "in" : "beside", path,
		    strerror(errno));
}

int new_folder_add(const struct new_folder *folder, const char *name, char path[PATH_MAX])
{
	if (snprintf(path, PATH_MAX, "%s/%s", folder->hidden, name) >= PATH_MAX)
		return fail("the path of %s in %s is too long; name a shorter one", name,
			    folder->path);
	for (char *end = path + strlen(folder->hidden); (end = strchr(end + 1, '/'));) {
		*end = '\0';
		if (mkdir(path, 0777) && errno != EEXIST)
			return fail("cannot make %s: %s", path, strerror(errno));
		*end = '/';
	}
	return STATUS_OK;
}

static int create_like(const struct stat *original, const char *path)
{
	return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
		    (original->st_mode & 0777) | S_IWUSR);
}

int inherit_mode(const char *from, const char *to)
{
	struct stat original;
	int fd;

	if (stat(from, &original))
		return STATUS_OK; /* A URL has no mode. */
	fd = create_like(&original, to);
	return fd < 0 || close(fd) ? fail("cannot make %s: %s", to, strerror(errno)) : STATUS_OK;
}

int copy_file(const char *from, const char *to)
{
	int input = open(from, O_RDONLY | O_CLOEXEC), output = -1;
	struct stat original;
	ssize_t sent = -1;
	int status;

	if (input >= 0 && !fstat(input, &original))
		output = create_like(&original, to);
	while (output >= 0 && !interrupted() &&
	       (sent = sendfile(output, input, NULL, 64 * MIB)) > 0)
		;
	status = sent || fsync(output) ? fail("cannot copy %s: %s", from, strerror(errno))
				       : STATUS_OK;
	if (output >= 0)
		close(output);
	if (input >= 0)
		close(input);
	return status;
}

/* Some filesystems cannot sync a folder, and have no need to. */
static int sync_folder(const char *path)
{
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int result = fd < 0 || (fsync(fd) && errno != EINVAL) ? -1 : 0;

	if (fd >= 0)
		close(fd);
	return result;
}

static int sync_entry(const char *path, const struct stat *file, int kind, struct FTW *place)
{
	(void)file, (void)place;
	return kind == FTW_DP ? sync_folder(path) : 0;
}

static int move_entry(const char *from_folder, const char *to_folder, const char *name)
{
	char from[PATH_MAX + NAME_MAX + 1], to[PATH_MAX + NAME_MAX + 1];

	snprintf(from, sizeof(from), "%s/%s", from_folder, name);
	snprintf(to, sizeof(to), "%s/%s", to_folder, name);
	return rename(from, to);
}

/* The folder stays itself, since it may be private, a mount point, or a shell's working one. */
static int fill_existing(const struct new_folder *folder)
{
	struct dirent **entries = NULL;
	int count = scandir(folder->hidden, &entries, is_entry, NULL), moved = 0, cause;
	bool failed;

	while (moved < count && !move_entry(folder->hidden, folder->path, entries[moved]->d_name))
		moved++;
	failed = moved != count || rmdir(folder->hidden);
	cause = errno;
	while (failed && moved--)
		move_entry(folder->path, folder->hidden, entries[moved]->d_name);
	free_entries(entries, count);
	errno = cause;
	return failed ? -1 : 0;
}

int new_folder_commit(struct new_folder *folder)
{
	if (interrupted())
		return STATUS_FAILED;
	if (nftw(folder->hidden, sync_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) ||
	    (folder->existed ? fill_existing(folder) : rename(folder->hidden, folder->path)))
		return fail("cannot put %s in place: %s", folder->path, strerror(errno));
	if (sync_folder(dirname(folder->hidden))) {
		*folder->hidden = '\0';
		return fail("%s is in place, but cannot be synced: %s", folder->path,
			    strerror(errno));
	}
	*folder->hidden = '\0';
	return STATUS_OK;
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place)
{
	(void)file, (void)kind, (void)place;
	remove(path);
	return 0;
}

void new_folder_close(struct new_folder *folder)
{
	if (*folder->hidden)
		nftw(folder->hidden, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}
