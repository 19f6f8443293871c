/* SPDX-License-Identifier: MIT */
#include "records.h"

#include "command.h"
#include "interrupt.h"
#include "plain.h"
#include "units.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHUNK MIB

static uint64_t stride_of(const struct pinstage_field *field)
{
	return field->stride ? field->stride : field->record_bytes;
}

static int turn_to(struct records *records, uint64_t file)
{
	const char *path = records->field->paths[file];

	if (records->fd >= 0 && records->file == file)
		return STATUS_OK;
	if (records->fd >= 0)
		close(records->fd);
	records->file = file;
	records->fd = open(path, O_RDONLY | O_CLOEXEC);
	if (records->fd < 0)
		return fail("cannot open %s again to verify it: %s", path, strerror(errno));
	return STATUS_OK;
}

int records_open(struct records *records, const struct pinstage_field *field)
{
	*records = (struct records){ .field = field,
				     .firsts = calloc(field->path_count + 1, sizeof(uint64_t)),
				     .chunks = malloc(2 * CHUNK),
				     .fd = -1 };
	if (!records->firsts || !records->chunks)
		return fail_memory();
	for (uint64_t file = 0; file < field->path_count; file++) {
		uint64_t count = 0;
		off_t size;

		if (turn_to(records, file))
			return STATUS_FAILED;
		size = lseek(records->fd, 0, SEEK_END);
		if (size >= (off_t)field->record_bytes)
			count = ((uint64_t)size - field->record_bytes) / stride_of(field) + 1;
		records->firsts[file + 1] = records->firsts[file] + count;
	}
	return STATUS_OK;
}

/* The last whose first record is not after this one, which passes over empty files. */
static uint64_t file_of(const struct records *records, uint64_t number)
{
	uint64_t low = 0, high = records->field->path_count;

	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2;

		if (records->firsts[middle] <= number)
			low = middle;
		else
			high = middle;
	}
	return low;
}

/* At most a chunk of one record, from so many bytes into it. */
static int compare(struct records *records, uint64_t number, uint64_t within,
		   const char *from_device, uint64_t length)
{
	uint64_t file = file_of(records, number);
	uint64_t offset = (number - records->firsts[file]) * stride_of(records->field) + within;
	const char *path = records->field->paths[file];
	char *expected = records->chunks + CHUNK;
	uint64_t same = 0;
	int64_t got;

	if (turn_to(records, file))
		return STATUS_FAILED;
	got = read_at(records->fd, expected, length, offset);
	if (got != (int64_t)length)
		return fail("cannot read record %" PRIu64 " of %s again to verify it: %s", number,
			    path, got < 0 ? strerror(errno) : "it has shrunk");
	if (memcmp(expected, from_device, length) == 0)
		return STATUS_OK;
	while (expected[same] == from_device[same])
		same++;
	return fail("record %" PRIu64 " in device memory differs from %s at offset %" PRIu64
		    "; unless the file has changed meanwhile, report this as a bug",
		    number, path, offset + same);
}

int records_verify(struct records *records, struct pinstage_buffer *buffer, const uint64_t *numbers,
		   uint64_t count)
{
	uint64_t size = records->field->record_bytes, total = count * size;
	int status = STATUS_OK;

	for (uint64_t at = 0, run; !status && at < total; at += run) {
		uint64_t in_chunk = at % CHUNK;

		run = smaller(size - at % size, CHUNK - in_chunk);
		if (!in_chunk)
			status = check(pinstage_buffer_read(buffer, at, records->chunks,
							    smaller(CHUNK, total - at), NULL));
		if (!status)
			status = compare(records, numbers[at / size], at % size,
					 records->chunks + in_chunk, run);
		if (interrupted())
			return STATUS_FAILED;
	}
	return status;
}

void records_close(struct records *records)
{
	if (records->field && records->fd >= 0)
		close(records->fd);
	free(records->firsts);
	free(records->chunks);
}
