/* SPDX-License-Identifier: MIT */
#include "support/loader/records.h"

#include "support/engine/reference_io.h"
#include "support/harness/scope.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define MAX_FILES 8

void add_file(struct pinstage_field *field, const struct sample *sample)
{
	const char **paths = own_memory(MAX_FILES * sizeof(*paths));

	CHECK(field->path_count < MAX_FILES);
	for (uint64_t i = 0; i < field->path_count; i++)
		paths[i] = field->paths[i];
	paths[field->path_count++] = sample->path;
	field->paths = paths;
}

struct pinstage_field make_field(uint64_t record_bytes, uint64_t records)
{
	struct pinstage_field field = FIELD(.record_bytes = record_bytes);

	add_file(&field, make_sample(record_bytes * records));
	return field;
}

static void remove_files(void *paths)
{
	for (char **path = paths; *path; path++) {
		(void)unlink(*path);
		free(*path);
	}
}

struct pinstage_field make_named_field(uint64_t record_bytes, uint64_t records_each, uint64_t files)
{
	const uint64_t size = record_bytes * records_each;
	const uint8_t *bytes = make_random(size * files);
	const char *stem = make_scratch_path();
	char **paths = own(own_memory((files + 1) * sizeof(*paths)), remove_files);

	for (uint64_t i = 0; i < files; i++) {
		int fd;

		CHECK(asprintf(&paths[i], "%s-%" PRIu64 ".bin", stem, i) > 0);
		fd = open(paths[i], O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
		CHECK_EQ(write(fd, bytes + i * size, size), size);
		CHECK_EQ(close(fd), 0);
	}
	return FIELD(.paths = (const char **)paths, .path_count = files,
		     .record_bytes = record_bytes);
}

static uint64_t header_of(const struct pinstage_field *field, uint64_t file)
{
	return field->header_bytes ? field->header_bytes[file] : 0;
}

static uint64_t stride_of(const struct pinstage_field *field)
{
	return field->stride ? field->stride : field->record_bytes;
}

static uint64_t records_in(const struct pinstage_field *field, uint64_t file)
{
	uint64_t first_end = header_of(field, file) + field->record_bytes;
	struct stat status;

	CHECK(stat(field->paths[file], &status) == 0 && stride_of(field));
	if ((uint64_t)status.st_size < first_end)
		return 0;
	return 1 + ((uint64_t)status.st_size - first_end) / stride_of(field);
}

uint64_t model_records(const struct pinstage_field *field)
{
	uint64_t records = 0;

	if (field->table)
		return field->table_count;
	for (uint64_t file = 0; file < field->path_count; file++)
		records += records_in(field, file);
	return records;
}

static uint64_t *count_records(const struct pinstage_field *field)
{
	uint64_t *counts = own_memory(field->path_count * sizeof(*counts));

	for (uint64_t file = 0; !field->table && file < field->path_count; file++)
		counts[file] = records_in(field, file);
	return counts;
}

static struct pinstage_record locate(const struct pinstage_field *field, const uint64_t *counts,
				     uint64_t record)
{
	struct pinstage_record place = { .length = field->part_bytes };

	if (field->table)
		return field->table[record];
	while (record >= counts[place.file]) {
		record -= counts[place.file++];
		CHECK(place.file < field->path_count);
	}
	place.offset = record * stride_of(field) + field->part_offset;
	if (!place.length)
		place.length = field->record_bytes - field->part_offset;
	return place;
}

static void read_record(const struct pinstage_field *field, struct pinstage_record place,
			uint8_t *to)
{
	const struct pinstage_extent extent =
		SIZED(pinstage_extent, .length = place.length, .conversion = field->conversion);
	size_t scope = scope_open();
	uint8_t *raw = own_memory(place.length);
	int fd = own_descriptor(open(field->paths[place.file], O_RDONLY | O_CLOEXEC));

	CHECK_EQ(preadv(fd, &(struct iovec){ raw, place.length }, 1,
			(off_t)(header_of(field, place.file) + place.offset)),
		 place.length);
	reference_io(&extent, false, raw, to);
	scope_close(scope);
}

struct packed model_pack(const struct pinstage_field *field, const uint64_t *records,
			 uint64_t count)
{
	const uint64_t *counts = count_records(field);
	struct pinstage_record *places = own_memory(count * sizeof(*places));
	struct packed packed = { .offsets = own_memory((count + 1) * sizeof(uint64_t)) };

	for (uint64_t i = 0; i < count; i++) {
		places[i] = locate(field, counts, records[i]);
		packed.size += places[i].length / file_element(field->conversion) *
			       buffer_element(field->conversion);
		packed.offsets[i + 1] = packed.size;
	}
	packed.bytes = own_memory(packed.size);
	for (uint64_t i = 0; i < count; i++)
		read_record(field, places[i], packed.bytes + packed.offsets[i]);
	return packed;
}

/* The shuffle's mixer is the output function of SplitMix64. */
static uint64_t mix(uint64_t value)
{
	value -= UINT64_C(0x9e3779b97f4a7c15);
	return next_random(&value);
}

uint64_t model_shuffle(uint64_t length, uint64_t seed, uint64_t epoch, uint64_t position)
{
	const uint64_t base = mix(next_random(&seed) + epoch);
	uint64_t sides[2] = { 16, 16 };

	while (sides[0] * sides[0] < length)
		sides[0]++;
	while (sides[0] * sides[1] < length)
		sides[1]++;
	do {
		uint64_t halves[2] = { position / sides[1], position % sides[1] }, keys = base;

		for (int round = 0; round < 8; round++) {
			const int half = round % 2;
			uint64_t hash = mix(halves[!half] + next_random(&keys)) >> 32;

			halves[half] = (halves[half] + (hash * sides[half] >> 32)) % sides[half];
		}
		position = halves[0] * sides[1] + halves[1];
	} while (position >= length);
	return position;
}
