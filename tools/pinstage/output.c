/* SPDX-License-Identifier: MIT */
#include "output.h"

#include "command.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define MAX_LINKS 40

static int fail_to_write(const char *path)
{
	return fail("cannot write %s: %s; choose another --out, or check its directory", path,
		    strerror(errno));
}

/* A name in the directory of another path. NULL if out of memory. */
static char *beside(const char *path, const char *name)
{
	const char *slash = strrchr(path, '/');
	char *joined;

	if (asprintf(&joined, "%.*s%s", slash ? (int)(slash - path + 1) : 0, path, name) < 0)
		return NULL;
	return joined;
}

static bool on_procfs(const char *path)
{
	char *directory = beside(path, ".");
	struct statfs filesystem;
	bool on = directory && statfs(directory, &filesystem) == 0 &&
		  filesystem.f_type == PROC_SUPER_MAGIC;

	free(directory);
	return on;
}

/*
 * Unlike realpath(), this also follows a link to a file that does not exist yet. It stops at a link
 * in /proc, which stands for an open file and not for its name.
 */
static char *follow_links(const char *path)
{
	char *current = strdup(path);

	for (int links = 0; current && links < MAX_LINKS; links++) {
		char link[PATH_MAX] = "";
		char *next;

		if (on_procfs(current) || readlink(current, link, sizeof(link) - 1) < 0)
			break;
		next = link[0] == '/' ? strdup(link) : beside(current, link);
		free(current);
		current = next;
	}
	return current;
}

static mode_t default_mode(void)
{
	mode_t mask = umask(0);

	umask(mask);
	return 0666 & ~mask;
}

/* Only root may give a file away, and some filesystems have neither owners nor modes. */
static void inherit(int fd, const struct stat *old)
{
	mode_t mode = old->st_mode & 0777;

	/* What the old group was allowed must not pass to another. */
	if (fchown(fd, old->st_uid, old->st_gid) && fchown(fd, (uid_t)-1, old->st_gid))
		mode = (mode & ~S_IRWXG) | (mode & S_IRWXO) << 3;
	fchmod(fd, mode);
}

static int open_replacement(struct output *output, const char *path, const struct stat *old)
{
	char *template;

	if (old && access(path, W_OK))
		return fail_to_write(path);
	template = beside(output->target, ".pinstage-XXXXXX");
	if (!template)
		return fail_memory();
	output->fd = mkostemp(template, O_CLOEXEC);
	if (output->fd < 0) {
		int status = fail_to_write(path);

		free(template);
		return status;
	}
	output->temporary = template;
	if (old)
		inherit(output->fd, old);
	else
		fchmod(output->fd, default_mode());
	return STATUS_OK;
}

/* The descriptor of ours that a link such as /proc/self/fd/3 stands for, or -1. */
static int descriptor_behind(const char *link, const struct stat *file)
{
	const char *slash = strrchr(link, '/');
	int fd = (int)strtol(slash ? slash + 1 : link, NULL, 10);
	struct stat ours;

	if (!on_procfs(link) || fstat(fd, &ours))
		return -1;
	return ours.st_dev == file->st_dev && ours.st_ino == file->st_ino ? fd : -1;
}

static int open_descriptor(struct output *output, int fd, const char *name)
{
	struct pinstage_file_options options = {
		.struct_size = sizeof(options),
		.flags = PINSTAGE_FILE_WRITE | PINSTAGE_FILE_SEQUENTIAL,
		.name = name,
	};

	output->is_stdout = fd == STDOUT_FILENO;
	return check(pinstage_file_wrap(fd, &options, &output->file));
}

int output_open(struct output *output, const char *path)
{
	struct pinstage_file_options options = { .struct_size = sizeof(options),
						 .flags = PINSTAGE_FILE_WRITE,
						 .name = path };
	struct stat old;
	int status, fd;
	bool exists;

	if (strcmp(path, "-") == 0)
		return open_descriptor(output, STDOUT_FILENO, "standard output");
	exists = stat(path, &old) == 0;
	if (!exists && errno != ENOENT)
		return fail_to_write(path);
	output->target = follow_links(path);
	if (!output->target)
		return fail_memory();
	fd = exists ? descriptor_behind(output->target, &old) : -1;
	if (fd >= 0)
		return open_descriptor(output, fd, path);
	if (exists && !S_ISREG(old.st_mode))
		return check(pinstage_file_open(path, &options, &output->file));
	status = open_replacement(output, path, exists ? &old : NULL);
	return status ? status : check(pinstage_file_wrap(output->fd, &options, &output->file));
}

/* The new file is in place by now, and a directory that cannot be read cannot be synced. */
static int sync_directory(const char *target)
{
	char *directory = beside(target, ".");
	int fd = directory ? open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	int status = fd >= 0 && fsync(fd) && errno != EINVAL ? fail_to_write(target) : STATUS_OK;

	if (fd >= 0)
		close(fd);
	free(directory);
	return status;
}

int output_commit(struct output *output)
{
	if (!output->temporary)
		return STATUS_OK;
	if (fsync(output->fd) || rename(output->temporary, output->target))
		return fail_to_write(output->target);
	close(output->fd);
	free(output->temporary);
	output->temporary = NULL;
	return sync_directory(output->target);
}

void output_close(struct output *output)
{
	pinstage_file_release(output->file);
	if (output->temporary) {
		unlink(output->temporary);
		close(output->fd);
	}
	free(output->temporary);
	free(output->target);
}
