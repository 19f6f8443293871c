/* SPDX-License-Identifier: MIT */
#include "race/race.h"

#include <pinstage/cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void fail(const char *file, int line, const char *text)
{
	fprintf(stderr, "%s:%d: failed: %s\nlast error: %s\n", file, line, text,
		pinstage_last_error());
	abort();
}

struct pinstage_device *begin(int argc, char **argv, uint64_t *seed)
{
	struct pinstage_device *device;

	if (argc < 2 || argc > 3) {
		fprintf(stderr, "usage: %s DEVICE [SEED]\n", argv[0]);
		exit(2);
	}
	*seed = argc > 2 ? strtoull(argv[2], NULL, 0) : 1;
	OK(pinstage_device_open(argv[1], &device));
	return device;
}

uint64_t random_size(uint64_t *state, uint64_t limit)
{
	uint64_t scaled = limit >> below(state, 8);

	return 1 + below(state, scaled ? scaled : 1);
}

pthread_t start_thread(void *(*run)(void *), void *argument)
{
	pthread_t thread;

	OK(pthread_create(&thread, NULL, run, argument));
	return thread;
}

void join_thread(pthread_t thread)
{
	OK(pthread_join(thread, NULL));
}

struct pinstage_stream *wrap_default_stream(struct pinstage_device *device)
{
	struct pinstage_device_info info = { .struct_size = sizeof(info) };
	struct pinstage_stream *stream = NULL;

	OK(pinstage_device_query(device, &info));
	if (info.backend == PINSTAGE_BACKEND_CUDA)
		OK(pinstage_stream_wrap_cuda(device, NULL, &stream));
	return stream;
}

int open_named_scratch(char *path, size_t room)
{
	const char *directory = getenv("TMPDIR");
	int fd;

	snprintf(path, room, "%s/pinstage-XXXXXX", directory ? directory : "/var/tmp");
	fd = mkstemp(path);
	CHECK(fd >= 0);
	return fd;
}

int open_scratch(void)
{
	char path[4096];
	int fd = open_named_scratch(path, sizeof(path));

	OK(unlink(path));
	return fd;
}

struct pinstage_file *wrap_file(int fd, uint64_t flags)
{
	struct pinstage_file *file;

	OK(pinstage_file_wrap(fd, &SIZED(pinstage_file_options, .flags = flags), &file));
	return file;
}

uint8_t *make_random(uint64_t *random, uint64_t size)
{
	uint64_t *words = malloc(size);

	CHECK(words && size % sizeof(*words) == 0);
	for (uint64_t i = 0; i < size / sizeof(*words); i++)
		words[i] = next_random(random);
	return (uint8_t *)words;
}

struct source make_source(uint64_t *random, uint64_t size)
{
	struct source source = { .bytes = make_random(random, size) };
	int fd = open_scratch();

	CHECK(write(fd, source.bytes, size) == (ssize_t)size);
	source.file = wrap_file(fd, 0);
	source.immutable_file = wrap_file(fd, PINSTAGE_FILE_IMMUTABLE);
	OK(close(fd));
	return source;
}

void release_source(struct source *source)
{
	pinstage_file_release(source->file);
	pinstage_file_release(source->immutable_file);
	free(source->bytes);
}

void check_buffer(struct pinstage_buffer *buffer, uint64_t offset, const void *expected,
		  uint64_t length)
{
	void *actual = malloc(length);

	CHECK(actual);
	OK(pinstage_buffer_read(buffer, offset, actual, length, NULL));
	CHECK(memcmp(actual, expected, length) == 0);
	free(actual);
}
