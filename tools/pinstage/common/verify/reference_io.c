/* SPDX-License-Identifier: MIT */
#include "common/verify/reference_io.h"

#include "common/command.h"
#include "common/interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_THREADS 256

int64_t read_at(int fd, void *data, uint64_t length, uint64_t offset)
{
	uint64_t done = 0;

	while (done < length) {
		ssize_t got = pread(fd, (char *)data + done, length - done, (off_t)(offset + done));

		if (got < 0 && errno != EINTR)
			return -1;
		if (!got)
			break;
		done += got > 0 ? (uint64_t)got : 0;
	}
	return (int64_t)done;
}

bool write_all(int fd, const void *data, uint64_t length)
{
	for (uint64_t done = 0; done < length;) {
		ssize_t put = write(fd, (const char *)data + done, length - done);

		if (put < 0 && (errno != EINTR || interrupted()))
			return false;
		done += put > 0 ? (uint64_t)put : 0;
	}
	return true;
}

int open_temporary_in(const char *directory, char path[PATH_MAX], int *fd)
{
	const char *remedy = directory ? "name a file elsewhere" : "set TMPDIR";

	if (!directory)
		directory = getenv("TMPDIR");
	if (!directory || !*directory)
		directory = "/var/tmp";
	snprintf(path, PATH_MAX, "%s/pinstage-XXXXXX", directory);
	*fd = mkostemp(path, O_CLOEXEC);
	if (*fd < 0)
		return fail("cannot make a temporary file in %s: %s; %s", directory,
			    strerror(errno), remedy);
	unlink(path);
	return STATUS_OK;
}

int open_temporary(int *fd)
{
	char path[PATH_MAX];

	return open_temporary_in(NULL, path, fd);
}

struct fd_path fd_path(int fd)
{
	struct fd_path path;

	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
	return path;
}

void run_in_parallel(unsigned int count, void *(*work)(void *), void *argument)
{
	pthread_t threads[MAX_THREADS];
	unsigned int started = 0;

	while (started + 1 < count && started < MAX_THREADS &&
	       pthread_create(&threads[started], NULL, work, argument) == 0)
		started++;
	work(argument);
	while (started)
		pthread_join(threads[--started], NULL);
}
