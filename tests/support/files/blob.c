/* SPDX-License-Identifier: MIT */
#include "support/files/blob.h"

#include "support/harness/check.h"
#include "support/harness/scope.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void release_blob(void *blob)
{
	free(((struct blob *)blob)->bytes);
}

struct blob *make_blob(const char *text)
{
	struct blob *blob = own(own_memory(sizeof(*blob)), release_blob);

	put_bytes(blob, text, strlen(text));
	return blob;
}

/* Gives the start of the new bytes. */
static char *extend(struct blob *blob, uint64_t size)
{
	if (blob->size + size >= blob->room) {
		char *bytes = realloc(blob->bytes, blob->room = 2 * blob->size + size + 1);

		CHECK(bytes);
		blob->bytes = bytes;
	}
	blob->size += size;
	blob->bytes[blob->size] = '\0';
	return blob->bytes + blob->size - size;
}

void put_bytes(struct blob *blob, const void *bytes, uint64_t size)
{
	memcpy(extend(blob, size), bytes, size);
}

__attribute__((format(printf, 1, 0))) static char *format_list(const char *format,
							       va_list arguments)
{
	char *text;

	CHECK(vasprintf(&text, format, arguments) >= 0);
	return text;
}

void put_text(struct blob *blob, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	text = format_list(format, arguments);
	va_end(arguments);
	put_bytes(blob, text, strlen(text));
	free(text);
}

const char *formatted(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	text = format_list(format, arguments);
	va_end(arguments);
	return own(text, free);
}

void put_repeated(struct blob *blob, const char *text, uint64_t times)
{
	const size_t length = strlen(text);
	char *to = extend(blob, length * times);

	for (uint64_t i = 0; i < times; i++)
		for (size_t n = 0; n < length; n++)
			*to++ = text[n];
}

void set_number(struct blob *blob, uint64_t at, uint64_t value, unsigned bytes, bool big_endian)
{
	CHECK(at + bytes <= blob->size);
	for (unsigned i = 0; i < bytes; i++)
		blob->bytes[at + (big_endian ? bytes - 1 - i : i)] = (char)(value >> 8 * i);
}

void put_number(struct blob *blob, uint64_t value, unsigned bytes, bool big_endian)
{
	extend(blob, bytes);
	set_number(blob, blob->size - bytes, value, bytes, big_endian);
}

static void make_directories_of(const char *path)
{
	char directory[PATH_MAX];

	for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		snprintf(directory, sizeof(directory), "%.*s", (int)(slash - path), path);
		CHECK(access(directory, F_OK) == 0 || mkdir(directory, 0755) == 0);
	}
}

const char *write_blob(const char *path, const struct blob *blob)
{
	int fd;

	make_directories_of(path);
	/* Filesystems write out at once what replaces a file by truncating it. */
	(void)unlink(path);
	fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	CHECK(fd >= 0);
	CHECK_EQ(write(fd, blob->bytes, blob->size), blob->size);
	CHECK_EQ(close(fd), 0);
	return path;
}

struct blob *read_blob(const char *path)
{
	struct blob *blob = make_blob("");
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat status;

	CHECK(fd >= 0 && fstat(fd, &status) == 0);
	CHECK_EQ(read(fd, extend(blob, (uint64_t)status.st_size), (size_t)status.st_size),
		 status.st_size);
	CHECK_EQ(close(fd), 0);
	return blob;
}
