/* SPDX-License-Identifier: MIT */
#include "fuzz/records.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

struct pinstage_file *open_input(const char *path, const void *data, size_t size)
{
	const int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	struct pinstage_file *file;

	REQUIRE(fd >= 0);
	REQUIRE(write(fd, data, size) == (ssize_t)size && ftruncate(fd, (off_t)size) == 0);
	close(fd);
	REQUIRE(pinstage_file_open(path, NULL, &file) == 0);
	return file;
}

void require_refusal(int err, const char *path)
{
	REQUIRE(err == -EBADMSG || err == -ENODATA || err == -ENOTSUP);
	REQUIRE(strstr(pinstage_last_error(), path));
}
