/* SPDX-License-Identifier: MIT */
/*
 * What the race tests share. Nothing here takes a lock: one would order the threads, and hide from
 * the sanitizer what the library has left unordered.
 */
#ifndef TESTS_RACE_RACE_H
#define TESTS_RACE_RACE_H

#include "support/harness/random.h"

#include <errno.h>
#include <pinstage.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdnoreturn.h>

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define MICROSECOND INT64_C(1000)

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SIZED(type, ...) ((struct type){ .struct_size = sizeof(struct type), __VA_ARGS__ })

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define OK(call) CHECK((call) == 0)

noreturn void fail(const char *file, int line, const char *text);

/* Takes the arguments DEVICE [SEED]. The device is owned by the caller. */
struct pinstage_device *begin(int argc, char **argv, uint64_t *seed);

/* From 1 to the limit, with small sizes about as likely as large ones. */
uint64_t random_size(uint64_t *state, uint64_t limit);

pthread_t start_thread(void *(*run)(void *), void *argument);
void join_thread(pthread_t thread);

/* A wrap of the default stream on CUDA, owned by the caller. Otherwise NULL. */
struct pinstage_stream *wrap_default_stream(struct pinstage_device *device);

/* An empty file under $TMPDIR or /var/tmp. That of the second has no name. */
int open_named_scratch(char *path, size_t room);
int open_scratch(void);
struct pinstage_file *wrap_file(int fd, uint64_t flags);

/* The caller frees them. */
uint8_t *make_random(uint64_t *random, uint64_t size);

/* Random bytes, and a file that holds them. */
struct source {
	uint8_t *bytes;
	struct pinstage_file *file, *immutable_file;
};

struct source make_source(uint64_t *random, uint64_t size);
void release_source(struct source *source);

void check_buffer(struct pinstage_buffer *buffer, uint64_t offset, const void *expected,
		  uint64_t length);

#endif
