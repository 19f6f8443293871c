/* SPDX-License-Identifier: MIT */
#include "support/tensor/volume.h"

#include <endian.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zstd.h>

/* What a chunk holds beyond the array's edge must never arrive. */
#define PADDING 0xdead

#define REQUIRE(condition) ((condition) ? (void)0 : (perror(#condition), abort()))

static uint64_t grid_size(const struct volume *volume, uint64_t axis)
{
	return (volume->shape[axis] + volume->chunk_shape[axis] - 1) / volume->chunk_shape[axis];
}

static bool is_absent(const struct volume *volume, uint64_t place)
{
	return volume->absent_every && (place + 1) % volume->absent_every == 0;
}

uint16_t volume_element(const struct volume *volume, const uint64_t *coordinates)
{
	uint64_t position = 0, place = 0;

	for (uint64_t axis = 0; axis < volume->rank; axis++) {
		if (coordinates[axis] >= volume->shape[axis])
			return PADDING;
		position = position * volume->shape[axis] + coordinates[axis];
		place = place * grid_size(volume, axis) +
			coordinates[axis] / volume->chunk_shape[axis];
	}
	return is_absent(volume, place)
		       ? VOLUME_FILL
		       : (uint16_t)(position % 65521 + position / 251 + volume->salt);
}

uint64_t volume_chunk_count(const struct volume *volume)
{
	uint64_t count = 1;

	for (uint64_t axis = 0; axis < volume->rank; axis++)
		count *= grid_size(volume, axis);
	return count;
}

uint64_t volume_chunk_bytes(const struct volume *volume)
{
	uint64_t bytes = sizeof(uint16_t);

	for (uint64_t axis = 0; axis < volume->rank; axis++)
		bytes *= volume->chunk_shape[axis];
	return bytes;
}

uint16_t *volume_box(const struct volume *volume, const struct pinstage_slice *slices,
		     uint64_t *count)
{
	uint64_t coordinates[VOLUME_MAX_RANK];
	uint16_t *box;

	*count = 1;
	for (uint64_t axis = 0; axis < volume->rank; axis++)
		*count *= slices ? slices[axis].count : volume->shape[axis];
	box = calloc(*count + 1, sizeof(*box));
	REQUIRE(box);
	for (uint64_t i = 0; i < *count; i++) {
		for (uint64_t axis = volume->rank, rest = i; axis--;) {
			struct pinstage_slice slice = { 0, volume->shape[axis], 1 };

			slice = slices ? slices[axis] : slice;
			coordinates[axis] = slice.start + rest % slice.count * slice.step;
			rest /= slice.count;
		}
		box[i] = volume_element(volume, coordinates);
	}
	return box;
}

static void lay_out_chunk(const struct volume *volume, uint64_t place, uint8_t *bytes)
{
	uint64_t corner[VOLUME_MAX_RANK], coordinates[VOLUME_MAX_RANK];
	uint64_t count = volume_chunk_bytes(volume) / 2;

	for (uint64_t axis = volume->rank; axis--; place /= grid_size(volume, axis))
		corner[axis] = place % grid_size(volume, axis) * volume->chunk_shape[axis];
	for (uint64_t i = 0; i < count; i++) {
		uint16_t number;

		for (uint64_t nth = volume->rank, rest = i; nth--;) {
			uint64_t axis = volume->transposed ? volume->order[nth] : nth;

			coordinates[axis] = corner[axis] + rest % volume->chunk_shape[axis];
			rest /= volume->chunk_shape[axis];
		}
		number = volume_element(volume, coordinates);
		for (uint64_t byte = 0; byte < 2; byte++)
			bytes[volume->shuffled ? byte * count + i : 2 * i + byte] =
				(uint8_t)(number >> 8 * (byte ^ volume->big_endian));
	}
}

/* Returns the stored length. */
static uint64_t append_chunk(const struct volume *volume, uint64_t place, FILE *file)
{
	uint64_t bytes = volume_chunk_bytes(volume), room = ZSTD_compressBound(bytes);
	uint8_t *plain = malloc(bytes + room), *stored = plain;

	REQUIRE(plain);
	lay_out_chunk(volume, place, plain);
	if (!volume->uncompressed) {
		stored += bytes;
		bytes = ZSTD_compress(stored, room, plain, bytes, 1);
	}
	REQUIRE(fwrite(stored, bytes, 1, file) == 1);
	free(plain);
	return bytes;
}

static void describe(const struct volume *volume, struct volume_table *table)
{
	static const uint16_t fill = VOLUME_FILL;
	struct pinstage_codec *codec = table->codecs;

	if (volume->shuffled)
		*codec++ = (struct pinstage_codec){ sizeof(*codec), .name = "shuffle" };
	if (!volume->uncompressed)
		*codec++ = (struct pinstage_codec){ sizeof(*codec), .name = "zstd" };
	table->array = (struct pinstage_chunked_array){
		.struct_size = sizeof(table->array),
		.flags = volume->big_endian ? PINSTAGE_CHUNKS_BIG_ENDIAN : 0,
		.dtype = "U16",
		.rank = volume->rank,
		.shape = volume->shape,
		.chunk_shape = volume->chunk_shape,
		.order = volume->transposed ? volume->order : NULL,
		.fill = &fill,
		.codecs = table->codecs,
		.codec_count = (uint64_t)(codec - table->codecs),
		.chunks = table->chunks,
	};
}

struct volume_table *volume_write_table(const struct volume *volume, const char *path)
{
	uint64_t count = volume_chunk_count(volume), offset = 0;
	struct volume_table *table = calloc(1, sizeof(*table) + count * sizeof(table->chunks[0]));
	FILE *file = fopen(path, "we");

	REQUIRE(table && file);
	describe(volume, table);
	for (uint64_t place = count; place--;) {
		struct pinstage_chunk chunk = { .place = place, .offset = offset };

		if (is_absent(volume, place))
			continue;
		chunk.length = append_chunk(volume, place, file);
		offset += chunk.length;
		table->chunks[table->array.chunk_count++] = chunk;
	}
	REQUIRE(fclose(file) == 0);
	return table;
}

static uint32_t crc32c(const void *data, uint64_t bytes)
{
	uint32_t crc = UINT32_MAX;

	for (uint64_t i = 0; i < bytes; i++) {
		crc ^= ((const uint8_t *)data)[i];
		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
	}
	return ~crc;
}

/* Returns the place of a shard's nth chunk, or UINT64_MAX if that lies outside the grid. */
static uint64_t place_in_shard(const struct volume *volume, const uint64_t *shard, uint64_t nth)
{
	uint64_t place = 0, stride = 1;

	for (uint64_t axis = volume->rank; axis--; nth /= volume->shard_chunks) {
		uint64_t at = shard[axis] * volume->shard_chunks + nth % volume->shard_chunks;

		if (at >= grid_size(volume, axis))
			return UINT64_MAX;
		place += at * stride;
		stride *= grid_size(volume, axis);
	}
	return place;
}

static void append_shard(const struct volume *volume, const uint64_t *shard, FILE *file)
{
	uint64_t count = 1, offset = 0, *index;
	uint32_t crc;

	for (uint64_t axis = 0; axis < volume->rank; axis++)
		count *= volume->shard_chunks;
	index = malloc(count * 16);
	REQUIRE(index);
	memset(index, 0xff, count * 16);
	for (uint64_t nth = count; nth--;) {
		uint64_t place = place_in_shard(volume, shard, nth), length;

		if (place == UINT64_MAX || is_absent(volume, place))
			continue;
		length = append_chunk(volume, place, file);
		index[2 * nth] = htole64(offset);
		index[2 * nth + 1] = htole64(length);
		offset += length;
	}
	crc = htole32(crc32c(index, count * 16));
	REQUIRE(fwrite(index, 16, count, file) == count && fwrite(&crc, 4, 1, file) == 1);
	free(index);
}

static uint64_t files_on_axis(const struct volume *volume, uint64_t axis)
{
	uint64_t chunks = volume->shard_chunks ? volume->shard_chunks : 1;

	return (grid_size(volume, axis) + chunks - 1) / chunks;
}

static void replace_chunk_file(const struct volume *volume, const char *folder, uint64_t number)
{
	char path[PATH_MAX], temporary[PATH_MAX];
	uint64_t at[VOLUME_MAX_RANK];
	int length = snprintf(path, sizeof(path), "%s/c", folder);
	FILE *file;

	for (uint64_t axis = volume->rank, rest = number; axis--;
	     rest /= files_on_axis(volume, axis))
		at[axis] = rest % files_on_axis(volume, axis);
	for (uint64_t axis = 0; axis < volume->rank; axis++)
		length += snprintf(path + length, sizeof(path) - (size_t)length, ".%" PRIu64,
				   at[axis]);
	snprintf(temporary, sizeof(temporary), "%s/partial", folder);
	file = fopen(temporary, "we");
	REQUIRE(file);
	if (volume->shard_chunks)
		append_shard(volume, at, file);
	else
		append_chunk(volume, number, file);
	REQUIRE(fclose(file) == 0 && rename(temporary, path) == 0);
}

static void print_shape(FILE *file, const uint64_t *shape, uint64_t rank, uint64_t factor)
{
	for (uint64_t axis = 0; axis < rank; axis++)
		fprintf(file, "%s%" PRIu64, axis ? "," : "", shape[axis] * factor);
}

static void write_metadata(const struct volume *volume, FILE *file)
{
	static const char bytes[] =
		"{\"name\":\"bytes\",\"configuration\":{\"endian\":\"little\"}}";
	static const char zstd[] =
		",{\"name\":\"zstd\",\"configuration\":{\"level\":1,\"checksum\":false}}";

	fprintf(file, "{\"zarr_format\":3,\"node_type\":\"array\",\"data_type\":\"uint16\",");
	fprintf(file, "\"fill_value\":%d,\"shape\":[", VOLUME_FILL);
	print_shape(file, volume->shape, volume->rank, 1);
	fprintf(file, "],\"chunk_key_encoding\":{\"name\":\"default\",\"configuration\":"
		      "{\"separator\":\".\"}},\"chunk_grid\":{\"name\":\"regular\","
		      "\"configuration\":{\"chunk_shape\":[");
	print_shape(file, volume->chunk_shape, volume->rank,
		    volume->shard_chunks ? volume->shard_chunks : 1);
	fprintf(file, "]}},\"codecs\":[");
	if (volume->shard_chunks) {
		fprintf(file,
			"{\"name\":\"sharding_indexed\",\"configuration\":{\"chunk_shape\":[");
		print_shape(file, volume->chunk_shape, volume->rank, 1);
		fprintf(file, "],\"index_codecs\":[%s,{\"name\":\"crc32c\"}],\"codecs\":[", bytes);
	}
	fprintf(file, "%s%s%s]}", bytes, volume->uncompressed ? "" : zstd,
		volume->shard_chunks ? "]}}" : "");
}

void volume_write_zarr(const struct volume *volume, const char *folder)
{
	char path[PATH_MAX];
	uint64_t files = 1;

	snprintf(path, sizeof(path), "%s/zarr.json", folder);
	if (mkdir(folder, 0700) == 0) {
		FILE *file = fopen(path, "we");

		REQUIRE(file);
		write_metadata(volume, file);
		REQUIRE(fclose(file) == 0);
	}
	for (uint64_t axis = 0; axis < volume->rank; axis++)
		files *= files_on_axis(volume, axis);
	for (uint64_t number = 0; number < files; number++)
		if (volume->shard_chunks || !is_absent(volume, number))
			replace_chunk_file(volume, folder, number);
}
