/* SPDX-License-Identifier: MIT */
#include "common/verify/record_verify.h"

#include "common/catalogue.h"
#include "common/command.h"
#include "common/interrupt.h"
#include "common/units.h"
#include "common/verify/reference_io.h"
#include "common/verify/url_copy.h"
#include "common/verify/verify.h"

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

static int open_shard(struct records *records, uint64_t file)
{
	const char *path = records->paths[file];

	if (records->fd >= 0 && records->file == file)
		return STATUS_OK;
	if (records->fd >= 0)
		close(records->fd);
	records->file = file;
	records->fd = open_to_verify(path);
	if (records->fd < 0)
		return fail("cannot open %s again to verify it: %s", path, strerror(errno));
	return STATUS_OK;
}

static int measure_file(struct records *records, uint64_t file, uint64_t *bytes)
{
	uint64_t header = records->field->header_bytes ? records->field->header_bytes[file] : 0;
	off_t size;

	if (open_shard(records, file))
		return STATUS_FAILED;
	size = lseek(records->fd, 0, SEEK_END);
	records->shards[file].offset = header;
	*bytes = size > (off_t)header ? (uint64_t)size - header : 0;
	return STATUS_OK;
}

static int measure_array(struct records *records, uint64_t file, uint64_t *bytes)
{
	struct catalogue catalogue;
	int status = catalogue_open(&catalogue, &records->field->paths[file], 1, records->common);

	if (!status) {
		struct pinstage_tensor_info array = catalogue_tensor(&catalogue, 0);

		records->shards[file].offset = array.offset;
		records->shards[file].swap_bytes = tensor_swap_bytes(&array);
		*bytes = array.bytes;
	}
	catalogue_close(&catalogue);
	return status;
}

static int open_shards(struct records *records, const struct pinstage_field *field,
		       const struct common_options *common,
		       int (*measure)(struct records *records, uint64_t file, uint64_t *bytes))
{
	uint64_t count = 0, bytes;

	*records = (struct records){ .field = field,
				     .paths = field->paths,
				     .common = common,
				     .shards = calloc(field->path_count, sizeof(struct shard)),
				     .chunks = malloc(2 * CHUNK),
				     .fd = -1 };
	if (!records->shards || !records->chunks)
		return fail_memory();
	for (uint64_t file = 0; file < field->path_count; file++) {
		records->shards[file] = (struct shard){ .first = count, .swap_bytes = 1 };
		if (measure(records, file, &bytes))
			return STATUS_FAILED;
		if (bytes >= field->record_bytes)
			count += (bytes - field->record_bytes) / stride_of(field) + 1;
	}
	return STATUS_OK;
}

int records_open(struct records *records, const struct pinstage_field *field)
{
	return open_shards(records, field, NULL, measure_file);
}

int records_open_arrays(struct records *records, const struct pinstage_field *field,
			const struct common_options *common)
{
	return open_shards(records, field, common, measure_array);
}

int records_open_index(struct records *records, const struct pinstage_records_info *index)
{
	*records = (struct records){
		.index = index, .paths = index->paths, .chunks = malloc(2 * CHUNK), .fd = -1
	};
	return records->chunks ? STATUS_OK : fail_memory();
}

/*
 * Returns the last file that starts at or before the record, so files without records are skipped.
 */
static uint64_t file_of(const struct records *records, uint64_t number)
{
	uint64_t low = 0, high = records->field->path_count;

	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2;

		if (records->shards[middle].first <= number)
			low = middle;
		else
			high = middle;
	}
	return low;
}

static struct pinstage_record locate_record(const struct records *records, uint64_t number)
{
	const struct shard *shard;
	uint64_t file;

	if (records->index)
		return records->index->table[number];
	file = file_of(records, number);
	shard = &records->shards[file];
	return (struct pinstage_record){ file,
					 shard->offset + (number - shard->first) *
								 stride_of(records->field),
					 records->field->record_bytes };
}

/* Compares at most a chunk of one record, starting "within" bytes into the record. */
static int compare_record(struct records *records, uint64_t number, uint64_t within,
			  const char *from_device, uint64_t length)
{
	struct pinstage_record record = locate_record(records, number);
	uint64_t file = record.file, offset = record.offset + within;
	const char *path = records->paths[file];
	char *expected = records->chunks + CHUNK;
	uint64_t same;
	int64_t got;

	if (open_shard(records, file))
		return STATUS_FAILED;
	got = read_at(records->fd, expected, length, offset);
	if (got != (int64_t)length)
		return fail("cannot read record %" PRIu64 " of %s again to verify it: %s", number,
			    path, got < 0 ? strerror(errno) : "it has shrunk");
	same = first_difference(expected, from_device, length,
				records->index ? 1 : records->shards[file].swap_bytes);
	if (same == length)
		return STATUS_OK;
	return fail("record %" PRIu64 " in device memory differs from %s at offset %" PRIu64
		    "; unless the file has changed meanwhile, report this as a bug",
		    number, path, offset + same);
}

/* The record starts at this offset of the field. Chunks of the field are read back in turn. */
static int verify_record(struct records *records, const struct pinstage_batch_field_info *field,
			 uint64_t number, uint64_t start, uint64_t end)
{
	int status = STATUS_OK;

	for (uint64_t at = start, run; !status && at < end; at += run) {
		uint64_t in_chunk = at % CHUNK;

		run = smaller(end - at, CHUNK - in_chunk);
		if (!in_chunk)
			status = check(pinstage_buffer_read(field->buffer, at, records->chunks,
							    smaller(CHUNK, field->bytes - at),
							    NULL));
		if (!status)
			status = compare_record(records, number, at - start,
						records->chunks + in_chunk, run);
		if (interrupted())
			return STATUS_FAILED;
	}
	return status;
}

int records_verify(struct records *records, const struct pinstage_batch_field_info *field,
		   const uint64_t *numbers, uint64_t count)
{
	int status = STATUS_OK;

	for (uint64_t i = 0, start = 0, end; !status && i < count; i++, start = end) {
		end = start + locate_record(records, numbers[i]).length;
		if (end > field->bytes || (field->offsets && field->offsets[i + 1] != end))
			return fail("record %" PRIu64 " has the wrong length in its batch; report "
				    "this as a bug",
				    numbers[i]);
		status = verify_record(records, field, numbers[i], start, end);
	}
	return status;
}

void records_close(struct records *records)
{
	if (records->paths && records->fd >= 0)
		close(records->fd);
	free(records->shards);
	free(records->chunks);
}
