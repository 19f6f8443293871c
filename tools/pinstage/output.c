/* SPDX-License-Identifier: MIT */
#include "output.h"

#include "command.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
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

/* Unlike realpath(), this also follows a link to a file that does not exist yet. */
static char *follow_links(const char *path)
{
	char *current = strdup(path);

	for (int links = 0; current && links < MAX_LINKS; links++) {
		char link[PATH_MAX] = "";
		char *next;

		if (readlink(current, link, sizeof(link) - 1) < 0)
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

static int open_replacement(struct output *output, const char *path, const struct stat *old)
{
	char *template;

	if (old && access(path, W_OK))
		return fail_to_write(path);
	output->target = follow_links(path);
	template = output->target ? beside(output->target, ".pinstage-XXXXXX") : NULL;
	if (!template)
		return fail_memory();
	output->fd = mkostemp(template, O_CLOEXEC);
	if (output->fd < 0) {
		int status = fail_to_write(path);

		free(template);
		return status;
	}
	output->temporary = template;
	/* Only root may give a file away, and some filesystems have no modes: neither is an error.
	 */
	if (old && fchown(output->fd, old->st_uid, old->st_gid) && errno != EPERM &&
	    errno != EINVAL)
		return fail_to_write(path);
	fchmod(output->fd, old ? old->st_mode & 0777 : default_mode());
	return STATUS_OK;
}

static bool is_stdout(const struct stat *status)
{
	struct stat standard;

	return fstat(STDOUT_FILENO, &standard) == 0 && standard.st_dev == status->st_dev &&
	       standard.st_ino == status->st_ino;
}

int output_open(struct output *output, const char *path)
{
	struct pinstage_file_options options = { .struct_size = sizeof(options),
						 .flags = PINSTAGE_FILE_WRITE,
						 .name = path };
	bool dash = strcmp(path, "-") == 0;
	struct stat old;
	bool exists = !dash && stat(path, &old) == 0;
	int status;

	if (!dash && !exists && errno != ENOENT)
		return fail_to_write(path);
	output->is_stdout = dash || (exists && is_stdout(&old));
	if (output->is_stdout) {
		options.flags |= PINSTAGE_FILE_SEQUENTIAL;
		options.name = "standard output";
		return check(pinstage_file_wrap(STDOUT_FILENO, &options, &output->file));
	}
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
