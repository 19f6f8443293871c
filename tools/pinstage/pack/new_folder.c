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

static int check_unused(const char *path)
{
	struct dirent **entries;
	int count = scandir(path, &entries, is_entry, NULL);

	if (count < 0 && errno != ENOTDIR)
		return errno == ENOENT ? STATUS_OK
				       : fail("cannot look into %s: %s", path, strerror(errno));
	for (int i = 0; i < count; i++)
		free(entries[i]);
	if (count >= 0)
		free(entries);
	return count ? fail("%s exists, and is not an empty folder; name a new folder for a model "
			    "of several files",
			    path)
		     : STATUS_OK;
}

/* The name has the process's number, so that two runs keep apart. */
int new_folder_begin(struct new_folder *folder, const char *path)
{
	char parent[PATH_MAX], name[PATH_MAX];
	int status = check_unused(path);

	if (status)
		return status;
	if (!realpath(path, folder->path))
		snprintf(folder->path, PATH_MAX, "%s", path);
	memcpy(parent, folder->path, PATH_MAX);
	memcpy(name, folder->path, PATH_MAX);
	if (snprintf(folder->hidden, PATH_MAX, "%s/.%.200s.pinstage-%d", dirname(parent),
		     basename(name), getpid()) < PATH_MAX &&
	    !mkdir(folder->hidden, 0777))
		return STATUS_OK;
	*folder->hidden = '\0';
	return fail("cannot make a folder beside %s: %s", path, strerror(errno));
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

int copy_file(const char *from, const char *to)
{
	int input = open(from, O_RDONLY | O_CLOEXEC), output = -1;
	struct stat original;
	ssize_t sent = -1;
	int status;

	if (input >= 0 && !fstat(input, &original))
		output = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
			      (original.st_mode & 0777) | S_IWUSR);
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

int new_folder_commit(struct new_folder *folder)
{
	if (interrupted())
		return STATUS_FAILED;
	if (nftw(folder->hidden, sync_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) ||
	    rename(folder->hidden, folder->path))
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
