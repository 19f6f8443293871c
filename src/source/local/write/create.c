/* SPDX-License-Identifier: MIT */
/* This file decides how a path is written, by what is there now. */
#include "os/path.h"
#include "source/local/file.h"
#include "source/local/write/atomic_file.h"
#include "source/output.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

/*
 * Returns the descriptor of this process that a link such as /proc/self/fd/3 stands for, or -1.
 * Without a file behind the link, as where /proc is not mounted, the link's name decides.
 */
static int descriptor_behind(const char *link, const struct stat *file)
{
	const char *number = ps_path_last(link);
	char *end;
	long fd = strtol(number, &end, 10);
	struct stat ours;

	if (end == number || *end || fd < 0 || fd > INT_MAX)
		return -1;
	if (!file)
		return starts_with(link, "/proc/self/fd/") || starts_with(link, "/dev/fd/")
			       ? (int)fd
			       : -1;
	if (!ps_path_in_proc(link) || fstat((int)fd, &ours))
		return -1;
	return ours.st_dev == file->st_dev && ours.st_ino == file->st_ino ? (int)fd : -1;
}

static int create_atomic(const char *target, const struct ps_replaced *old,
			 const struct pinstage_file_options *options, struct pinstage_file **file)
{
	struct ps_atomic_file *atomic = calloc(1, sizeof(*atomic));
	int fd = -1, err;

	if (!atomic)
		return ps_fail_memory();
	err = ps_atomic_file_open(atomic, target, old, options->name, &fd);
	if (!err)
		err = ps_local_adopt(fd, options->name, options->flags, file);
	if (err) {
		ps_atomic_file_close(atomic, -1);
		free(atomic);
		return err;
	}
	ps_local(*file)->atomic = atomic;
	(*file)->output->atomic = true;
	return 0;
}

/* Returns whether a lookup failed because of where the links lead, and not of a passing fault. */
static bool leads_nowhere(int errnum)
{
	return errnum == ENOENT || errnum == ELOOP || errnum == ENOTDIR || errnum == ENAMETOOLONG;
}

static bool is_link(const char *path)
{
	struct stat status;

	return lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
}

/* The errnum is that of looking up the link's target, whose status is in old if that is 0. */
static int replace_link(const char *path, struct ps_replaced *old, int errnum,
			const struct pinstage_file_options *options, struct pinstage_file **file)
{
	if (!errnum)
		old->kind = PS_REPLACED_LINK;
	else if (errnum == EACCES)
		old->kind = PS_REPLACED_HIDDEN_LINK;
	else if (leads_nowhere(errnum))
		old->kind = PS_REPLACED_DANGLING_LINK;
	else
		return ps_fail_errno(errnum, "cannot create %s", options->name);
	return create_atomic(path, old, options, file);
}

int ps_local_create(const char *path, struct pinstage_file_options *options,
		    struct pinstage_file **file)
{
	struct ps_replaced old = { .kind = PS_REPLACED_FILE };
	char target[PATH_MAX] = "";
	int errnum = stat(path, &old.status) ? errno : 0;
	int fd;

	if (!ps_path_follow(target, path) && (!errnum || errnum == ENOENT))
		return ps_fail_errno(errno, "cannot create %s", options->name);

	/* Whoever opened the descriptor chose where it is written: at its end, say. */
	fd = descriptor_behind(target, errnum ? NULL : &old.status);
	if (fd >= 0) {
		options->flags |= PINSTAGE_FILE_SEQUENTIAL;
		return pinstage_file_wrap(fd, options, file);
	}
	if (!errnum && !S_ISREG(old.status.st_mode))
		return ps_local_open(path, options, file);
	/* A link into /proc stands for a descriptor, even one that is closed or another process's.
	 */
	if (!(options->flags & PINSTAGE_FILE_FOLLOW_SYMLINKS) && is_link(path) &&
	    !(errnum ? starts_with(target, "/proc/") : ps_path_in_proc(target)))
		return replace_link(path, &old, errnum, options, file);
	if (errnum && errnum != ENOENT)
		return ps_fail_errno(errnum, "cannot create %s", options->name);
	if (!(options->flags & PINSTAGE_FILE_FOLLOW_SYMLINKS) && strcmp(target, path) != 0)
		return ps_fail(
			errnum ? errnum : ENOTSUP,
			"%s leads to %s, which cannot be replaced; save to the file's own name",
			options->name, target);
	return create_atomic(target, errnum ? NULL : &old, options, file);
}
