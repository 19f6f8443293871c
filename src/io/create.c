/* SPDX-License-Identifier: MIT */
/* What writing to a path means, by what is there now. */
#include "io/output.h"
#include "io/path.h"

#include <stdlib.h>

/* The descriptor of ours that a link such as /proc/self/fd/3 stands for, or -1. */
static int descriptor_behind(const char *link, const struct stat *file)
{
	char *end;
	long fd = strtol(ps_path_last(link), &end, 10);
	struct stat ours;

	if (*end || fd < 0 || fd > INT_MAX || !ps_path_in_proc(link) || fstat((int)fd, &ours))
		return -1;
	return ours.st_dev == file->st_dev && ours.st_ino == file->st_ino ? (int)fd : -1;
}

static int create_draft(const char *target, const struct stat *old,
			const struct pinstage_file_options *options, struct pinstage_file **file)
{
	struct ps_draft draft = { 0 };
	int fd = -1;
	int err = ps_draft_open(&draft, target, old, options->name, &fd);

	if (!err)
		err = ps_file_adopt(fd, options->name, options->flags, file);
	if (err)
		ps_draft_close(&draft);
	else
		(*file)->output->draft = draft;
	return err;
}

int pinstage_file_create(const char *path, const struct pinstage_file_options *options,
			 struct pinstage_file **file)
{
	struct pinstage_file_options ours;
	char target[PATH_MAX];
	struct stat old;
	bool exists;
	int err, fd;

	if (!path || !file)
		return ps_fail_null("the path and the out-pointer");
	err = ps_file_import_options(&ours, options, path, PINSTAGE_FILE_WRITE);
	if (err)
		return err;
	exists = stat(path, &old) == 0;
	if ((!exists && errno != ENOENT) || !ps_path_follow(target, path))
		return ps_fail_errno(errno, "cannot create %s", ours.name);

	/* Whoever opened it chose where it is written: at its end, say. */
	fd = exists ? descriptor_behind(target, &old) : -1;
	if (fd >= 0) {
		ours.flags |= PINSTAGE_FILE_SEQUENTIAL;
		return pinstage_file_wrap(fd, &ours, file);
	}
	if (exists && !S_ISREG(old.st_mode))
		return pinstage_file_open(path, &ours, file);
	return create_draft(target, exists ? &old : NULL, &ours, file);
}
