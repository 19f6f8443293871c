/* SPDX-License-Identifier: MIT */
#include "common/verify/url_copy.h"

#include "common/command.h"
#include "common/units.h"
#include "common/verify/reference_io.h"

#include <errno.h>
#include <fcntl.h>
#include <pinstage.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STEP_BYTES (16 * MIB)

/* The oldest copy makes room for another, so that a data set's copies stay within the descriptors.
 */
#define KEPT_COPIES 256

static char *const *all_arguments;

static struct {
	pthread_mutex_t lock;
	unsigned int oldest;
	struct copy {
		char *name;
		int fd;
	} all[KEPT_COPIES];
} copies = { .lock = PTHREAD_MUTEX_INITIALIZER };

void url_note_arguments(char *const *arguments)
{
	all_arguments = arguments;
}

static int folder_length(const char *url)
{
	const char *slash = memrchr(url, '/', strcspn(url, "?"));

	return (int)(slash - url) + 1;
}

/* A shard takes the secrets of the index that led to it, as it does in the library. */
static void restore_secrets(const char *name, char *url, size_t room)
{
	snprintf(url, room, "%s", name);
	for (char *const *argument = all_arguments; *argument; argument++) {
		char shown[PATH_MAX];

		snprintf(shown, sizeof(shown), "%s", *argument);
		pinstage_url_redact(shown);
		if (!pinstage_is_url(shown) || strcmp(shown, *argument) == 0 ||
		    strncmp(name, shown, (size_t)folder_length(shown)) != 0 || strchr(name, '?'))
			continue;
		snprintf(url, room, "%.*s%s%s", folder_length(*argument), *argument,
			 name + folder_length(shown), *argument + strcspn(*argument, "?"));
		if (strcmp(name, shown) == 0)
			return;
	}
}

static int copy_file(struct pinstage_file *file, int fd)
{
	struct pinstage_file_info info = { .struct_size = sizeof(info) };
	char *data = malloc(STEP_BYTES);
	int err = data ? pinstage_file_query(file, &info) : -ENOMEM;

	for (uint64_t at = 0; !err && at < info.bytes; at += STEP_BYTES) {
		uint64_t bytes = smaller(info.bytes - at, STEP_BYTES);

		err = pinstage_file_read(file, at, data, bytes);
		if (!err && !write_all(fd, data, bytes))
			err = -errno;
	}
	free(data);
	return err;
}

static int make_copy(struct copy *copy, const char *name)
{
	struct pinstage_file *file = NULL;
	char url[4 * PATH_MAX];
	int fd = -1, err = open_temporary(&fd) ? -EIO : 0;

	restore_secrets(name, url, sizeof(url));
	if (!err)
		err = pinstage_file_open(url, NULL, &file);
	if (!err)
		err = copy_file(file, fd);
	pinstage_file_release(file);
	if (copy->name)
		close(copy->fd);
	free(copy->name);
	*copy = (struct copy){ err ? NULL : strdup(name), fd };
	if (copy->name)
		return 0;
	if (fd >= 0)
		close(fd);
	return err ? err : -ENOMEM;
}

int open_to_verify(const char *path)
{
	struct copy *copy = copies.all;
	int fd = -1, err = 0;

	if (!pinstage_is_url(path))
		return open(path, O_RDONLY | O_CLOEXEC);
	pthread_mutex_lock(&copies.lock);
	while (copy < copies.all + KEPT_COPIES && !(copy->name && strcmp(copy->name, path) == 0))
		copy++;
	if (copy == copies.all + KEPT_COPIES) {
		copy = &copies.all[copies.oldest++ % KEPT_COPIES];
		err = make_copy(copy, path);
	}
	if (!err)
		fd = fcntl(copy->fd, F_DUPFD_CLOEXEC, 0);
	pthread_mutex_unlock(&copies.lock);
	if (err)
		errno = -err;
	return fd;
}
