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
	const struct array *array;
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
	pthread_mutex_unlock(&comparison->terminal);
	return first;
}

/* Where a byte of the extent is in the file, and how many from there on are neighbours. */
static uint64_t locate(const struct comparison *comparison, uint64_t at, uint64_t *run)
{
	*run = UINT64_MAX;
	return comparison->extent->file_offset +
	       (comparison->array ? array_locate(comparison->array, at, run) : at);
}

static bool read_run(struct comparison *comparison, uint64_t offset, uint64_t length, char *data)
{
	int64_t got = read_at(comparison->fd, data, length, offset);
	int errnum = errno;

	if (got != (int64_t)length && fails_first(comparison))
		complain("cannot read %s again to verify it: %s", comparison->name,
			 got < 0 ? strerror(errnum) : "it has shrunk");
	return got == (int64_t)length;
}

/* The bytes that --swap reverses; 1 without it. */
static uint64_t swap_bytes(const struct array *array)
{
	return array && array->swap ? array_element_bytes(array) / array->dtype->components : 1;
}

static void reverse_each(char *data, uint64_t length, uint64_t unit)
{
	for (uint64_t at = 0; unit > 1 && at < length; at += unit) {
		for (char *low = data + at, *high = low + unit - 1; low < high; low++, high--) {
			char byte = *low;

			*low = *high;
			*high = byte;
		}
	}
}

static bool fetch_expected(struct comparison *comparison, uint64_t at, uint64_t length,
			   char *expected)
{
	if (comparison->fd < 0) {
		noise_fill(expected, length, comparison->seed, at);
		return true;
	}
	for (uint64_t done = 0, run; done < length; done += run) {
		uint64_t offset = locate(comparison, at + done, &run);

		run = smaller(run, length - done);
		if (interrupted() || !read_run(comparison, offset, run, expected + done))
			return false;
	}
	reverse_each(expected, length, swap_bytes(comparison->array));
	return true;
}

/* The largest box of at most so many elements that starts at one, counted row by row. */
static struct pinstage_box box_from(const struct pinstage_grid *grid, uint64_t first, uint64_t most)
{
	struct pinstage_box box = { .struct_size = sizeof(box),
				    .height = 1,
				    .depth = 1,
				    .source_x = first % grid->width,
				    .source_y = first / grid->width % grid->height,
				    .source_z = first / grid->width / grid->height };

	box.width = smaller(most, grid->width - box.source_x);
	if (box.width == grid->width)
		box.height = smaller(most / grid->width, grid->height - box.source_y);
	if (box.width == grid->width && box.height == grid->height)
		box.depth = most / grid->width / grid->height;
	return box;
}

/* A range of what the buffer would be without its padding. Gives the library's result. */
static int read_packed(struct pinstage_buffer *buffer, uint64_t at, uint64_t length, char *data)
{
	struct pinstage_buffer_info info = { .struct_size = sizeof(info) };
	int err = pinstage_buffer_query(buffer, &info);
	uint64_t size = info.grid.element_bytes;

	for (uint64_t done = 0; !err && done < length;) {
		struct pinstage_box box =
			box_from(&info.grid, (at + done) / size, (length - done) / size);

		err = pinstage_buffer_read_box(buffer, &box, data + done, NULL, NULL);
		done += box.width * box.height * box.depth * size;
	}
	return err;
}

static void compare(struct comparison *comparison, uint64_t at, uint64_t length, char *expected,
		    char *from_device)
{
	const struct pinstage_extent *extent = comparison->extent;
	uint64_t same = 0, run;

	if (!fetch_expected(comparison, at, length, expected))
		return;
	if (read_packed(extent->buffer, extent->buffer_offset + at, length, from_device)) {
		if (fails_first(comparison))
			complain("%s", pinstage_last_error());
	} else if (memcmp(expected, from_device, length) != 0 && fails_first(comparison)) {
		while (expected[same] == from_device[same])
			same++;
		same ^= swap_bytes(comparison->array) - 1; /* its place before it was swapped */
		complain("device memory differs from %s at offset %" PRIu64
			 "; %sreport this as a bug",
			 comparison->name, locate(comparison, at + same, &run),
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

int verify(const struct pinstage_extent *extent, const struct array *array, int fd,
	   const char *name, struct progress *progress)
{
	struct comparison comparison = { .extent = extent,
					 .array = array,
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
