/* SPDX-License-Identifier: MIT */
#include "common/verify/verify.h"

#include "common/command.h"
#include "common/interrupt.h"
#include "common/units.h"
#include "common/verify/random_data.h"
#include "common/verify/reference_cast.h"
#include "common/verify/reference_io.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHUNK (2 * MIB)
#define THREADS 8

struct comparison {
	const struct pinstage_extent *extent;
	chunk_check *check_chunk;
	const void *context;
	struct progress *progress;
	_Atomic uint64_t next;
	atomic_bool failed;
	pthread_mutex_t terminal; /* guards the progress bar and the one error message */
};

/* The source of the bytes that an extent should hold. */
struct reference {
	uint64_t offset;
	const struct array *array;
	struct cast cast;
	int fd; /* -1: the seed's random data is expected */
	uint64_t seed;
	const char *name;
};

bool chunk_fail(struct chunk *chunk, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(chunk->error, sizeof(chunk->error), format, args);
	va_end(args);
	return false;
}

bool check_read_length(struct chunk *chunk, int64_t got, uint64_t length, const char *name)
{
	return got >= (int64_t)length ||
	       chunk_fail(chunk, "cannot read %s again to verify it: %s", name,
			  got < 0 ? strerror(errno) : "it has shrunk");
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

uint64_t first_difference(char *expected, const char *from_device, uint64_t length, uint64_t unit)
{
	uint64_t same = 0;

	reverse_each(expected, length, unit);
	if (memcmp(expected, from_device, length) == 0)
		return length;
	while (expected[same] == from_device[same])
		same++;
	return same ^ (unit - 1);
}

uint64_t first_cast_difference(const struct cast *cast, char *stored, const char *from_device,
			       uint64_t length, uint64_t unit)
{
	uint64_t element_bytes;

	if (!cast->to)
		return first_difference(stored, from_device, length, unit);
	element_bytes = cast->from->bits / 8;
	reverse_each(stored, length, unit);
	return first_wrong_cast(cast, stored, from_device, length / element_bytes) * element_bytes;
}

/* Returns the largest box of at most "most" elements that starts at element "first". */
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

/* Reads a range of the buffer as if it had no padding. Returns the library's result. */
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

static void compare_chunk(struct comparison *comparison, struct chunk *chunk, char *memory)
{
	const struct pinstage_extent *extent = comparison->extent;
	bool good;

	chunk->from_device = memory;
	chunk->expected = memory + chunk->length;
	if (read_packed(extent->buffer, extent->buffer_offset + chunk->at, chunk->length, memory))
		good = chunk_fail(chunk, "%s", pinstage_last_error());
	else
		good = comparison->check_chunk(comparison->context, chunk);

	pthread_mutex_lock(&comparison->terminal);
	if (!good && !atomic_exchange(&comparison->failed, true))
		print_error("%s", chunk->error);
	comparison->progress->done_before += chunk->length;
	if (!comparison->failed)
		progress_show(comparison->progress, comparison->progress->done_before);
	pthread_mutex_unlock(&comparison->terminal);
}

static void *compare_chunks(void *argument)
{
	struct comparison *comparison = argument;
	uint64_t total = comparison->extent->length;
	uint64_t most = smaller(CHUNK, total);
	char *memory = malloc((1 + MAX_CAST_RATIO) * most);
	struct chunk chunk;

	/* A thread that finds no memory leaves its share to the others. */
	while (memory && !comparison->failed && !interrupted() &&
	       (chunk.at = atomic_fetch_add(&comparison->next, most)) < total) {
		chunk.length = smaller(most, total - chunk.at);
		compare_chunk(comparison, &chunk, memory);
	}
	free(memory);
	return NULL;
}

int verify_chunks(const struct pinstage_extent *extent, chunk_check *check_chunk,
		  const void *context, struct progress *progress)
{
	struct comparison comparison = { .extent = extent,
					 .check_chunk = check_chunk,
					 .context = context,
					 .progress = progress,
					 .terminal = PTHREAD_MUTEX_INITIALIZER };

	if (extent->length)
		run_in_parallel((unsigned int)smaller(THREADS, extent->length / (4 * CHUNK)),
				compare_chunks, &comparison);
	if (comparison.failed || interrupted())
		return STATUS_FAILED;
	return comparison.next < extent->length ? fail_memory() : STATUS_OK;
}

/* Returns the file offset of a stored byte. *run gets the contiguous bytes from there. */
static uint64_t file_offset_of(const struct reference *reference, uint64_t at, uint64_t *run)
{
	*run = UINT64_MAX;
	return reference->offset +
	       (reference->array ? array_locate(reference->array, at, run) : at);
}

/* Returns the size of the numbers that --swap reverses, or 1 without --swap. */
static uint64_t swap_bytes(const struct array *array)
{
	return array && array->swap ? array_element_bytes(array) / array->dtype->components : 1;
}

static bool fetch_stored(const struct reference *reference, uint64_t at, uint64_t length,
			 struct chunk *chunk)
{
	if (reference->fd < 0) {
		random_data_fill(chunk->expected, length, reference->seed, at);
		return true;
	}
	for (uint64_t done = 0, run; done < length; done += run) {
		uint64_t offset = file_offset_of(reference, at + done, &run);

		run = smaller(run, length - done);
		if (interrupted())
			return chunk_fail(chunk, "cancelled");
		if (!check_read_length(chunk,
				       read_at(reference->fd, chunk->expected + done, run, offset),
				       run, reference->name))
			return false;
	}
	return true;
}

static bool check_reference(const void *context, struct chunk *chunk)
{
	const struct reference *reference = context;
	uint64_t at = cast_stored_bytes(&reference->cast, chunk->at);
	uint64_t length = cast_stored_bytes(&reference->cast, chunk->length), same, run;

	if (!fetch_stored(reference, at, length, chunk))
		return false;
	same = first_cast_difference(&reference->cast, chunk->expected, chunk->from_device, length,
				     swap_bytes(reference->array));
	return same == length ||
	       chunk_fail(chunk,
			  "device memory differs from %s at offset %" PRIu64
			  "; %sreport this as a bug",
			  reference->name, file_offset_of(reference, at + same, &run),
			  reference->fd < 0 ? "" : "unless the file has changed meanwhile, ");
}

int verify_extent(const struct pinstage_extent *extent, const struct array *array, int fd,
		  const char *name, struct progress *progress)
{
	const struct reference reference = {
		.offset = extent->file_offset,
		.array = array,
		.cast = array ? array->cast : (struct cast){ 0 },
		.fd = fd,
		.name = name,
	};

	return verify_chunks(extent, check_reference, &reference, progress);
}

int verify_random_data(struct pinstage_buffer *buffer, uint64_t offset, uint64_t length,
		       uint64_t seed)
{
	const struct pinstage_extent extent = { .buffer = buffer,
						.buffer_offset = offset,
						.length = length };
	const struct reference reference = { .fd = -1,
					     .seed = seed,
					     .name = "the bytes that were sent" };
	struct progress no_progress = progress_start("verifying", length, true);

	return verify_chunks(&extent, check_reference, &reference, &no_progress);
}
