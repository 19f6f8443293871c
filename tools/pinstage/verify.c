/* SPDX-License-Identifier: MIT */
#include "verify.h"

#include "command.h"
#include "interrupt.h"
#include "noise.h"
#include "plain.h"
#include "units.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define CHUNK (2 * MIB)
#define THREADS 8

struct comparison {
	const struct pinstage_extent *extent;
	int fd; /* -1: the seed's noise is expected */
	uint64_t seed;
	const char *name;
	struct progress *progress;
	_Atomic uint64_t next;
	atomic_bool failed;
	pthread_mutex_t terminal; /* guards the progress bar and the one complaint */
};

/* True for the first thread to fail, which is the one to say why. */
static bool fails_first(struct comparison *comparison)
{
	bool first;

	pthread_mutex_lock(&comparison->terminal);
	first = !atomic_exchange(&comparison->failed, true);
	progress_clear(comparison->progress);
	pthread_mutex_unlock(&comparison->terminal);
	return first;
}

static bool fetch_expected(struct comparison *comparison, uint64_t offset, uint64_t length,
			   char *expected)
{
	int64_t got;
	int errnum;

	if (comparison->fd < 0) {
		noise_fill(expected, length, comparison->seed, offset);
		return true;
	}
	got = read_at(comparison->fd, expected, length, offset);
	errnum = errno;
	if (got != (int64_t)length && fails_first(comparison))
		complain("cannot read %s again to verify it: %s", comparison->name,
			 got < 0 ? strerror(errnum) : "it has shrunk");
	return got == (int64_t)length;
}

static void compare(struct comparison *comparison, uint64_t at, uint64_t length, char *expected,
		    char *from_device)
{
	const struct pinstage_extent *extent = comparison->extent;
	uint64_t same = 0;

	if (!fetch_expected(comparison, extent->file_offset + at, length, expected))
		return;
	if (pinstage_buffer_read(extent->buffer, extent->buffer_offset + at, from_device, length,
				 NULL)) {
		if (fails_first(comparison))
			complain("%s", pinstage_last_error());
	} else if (memcmp(expected, from_device, length) != 0 && fails_first(comparison)) {
		while (expected[same] == from_device[same])
			same++;
		complain("device memory differs from %s at offset %" PRIu64
			 "; %sreport this as a bug",
			 comparison->name, extent->file_offset + at + same,
			 comparison->fd < 0 ? "" : "unless the file has changed meanwhile, ");
	}
}

static void *compare_chunks(void *argument)
{
	struct comparison *comparison = argument;
	uint64_t total = comparison->extent->length;
	uint64_t chunk = smaller(CHUNK, total);
	char *memory = malloc(2 * chunk);
	uint64_t at;

	/* A thread that finds no memory leaves its share to the others. */
	while (memory && !comparison->failed && !interrupted() &&
	       (at = atomic_fetch_add(&comparison->next, chunk)) < total) {
		uint64_t length = smaller(chunk, total - at);

		compare(comparison, at, length, memory, memory + chunk);
		pthread_mutex_lock(&comparison->terminal);
		comparison->progress->banked += length;
		if (!comparison->failed)
			progress_show(comparison->progress, comparison->progress->banked);
		pthread_mutex_unlock(&comparison->terminal);
	}
	free(memory);
	return NULL;
}

static int compare_all(struct comparison *comparison)
{
	uint64_t length = comparison->extent->length;

	if (length)
		run_in_parallel((unsigned int)smaller(THREADS, length / (4 * CHUNK)),
				compare_chunks, comparison);
	if (comparison->failed || interrupted())
		return STATUS_FAILED;
	if (comparison->next < length)
		return fail("out of memory while verifying %s", comparison->name);
	return STATUS_OK;
}

int verify(const struct pinstage_extent *extent, int fd, const char *name,
	   struct progress *progress)
{
	struct comparison comparison = { .extent = extent,
					 .fd = fd,
					 .name = name,
					 .progress = progress,
					 .terminal = PTHREAD_MUTEX_INITIALIZER };

	return compare_all(&comparison);
}

int verify_noise(struct pinstage_buffer *buffer, uint64_t offset, uint64_t length, uint64_t seed)
{
	struct pinstage_extent extent = { .buffer = buffer,
					  .buffer_offset = offset,
					  .length = length };
	struct progress unseen = progress_start("verifying", length, true);
	struct comparison comparison = { .extent = &extent,
					 .fd = -1,
					 .seed = seed,
					 .name = "the bytes that were sent",
					 .progress = &unseen,
					 .terminal = PTHREAD_MUTEX_INITIALIZER };

	return compare_all(&comparison);
}
