/* SPDX-License-Identifier: MIT */
/* Device memory against what it should hold, by a way that shares nothing with the queue. */
#ifndef COMMON_VERIFY_VERIFY_H
#define COMMON_VERIFY_VERIFY_H

#include "common/array/array.h"
#include "common/progress.h"

#include <limits.h>

/*
 * Reads a straight extent back, without any padding, and compares it with the same range of a
 * descriptor; or, unless that is NULL, with the box of an array that starts at its file offset.
 */
int verify_extent(const struct pinstage_extent *extent, const struct array *array, int fd,
		  const char *name, struct progress *progress);

/* Reads a range of a buffer back and compares it with the first bytes of a seed's random data. */
int verify_random_data(struct pinstage_buffer *buffer, uint64_t offset, uint64_t length,
		       uint64_t seed);

/* A range of device memory that has been read back, for a check to judge. */
struct chunk {
	uint64_t at, length; /* within the extent */
	const char *from_device;
	char *expected; /* as much room, for the check's own use */
	char error[PATH_MAX + 512];
};

/* False if it objects. Runs on several threads at once. */
typedef bool chunk_check(const void *context, struct chunk *chunk);

/* Reads a straight extent back, without any padding, and complains of the first objection. */
int verify_chunks(const struct pinstage_extent *extent, chunk_check *check_chunk,
		  const void *context, struct progress *progress);

/* Always false, for a check to return. */
bool chunk_fail(struct chunk *chunk, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Objects unless read_at() has just given at least so many bytes. */
bool check_read_length(struct chunk *chunk, int64_t got, uint64_t length, const char *name);

/*
 * Reverses each unit of a file's bytes in place, and gives the first of them, by its place before
 * that, which the device does not have; or the length.
 */
uint64_t first_difference(char *expected, const char *from_device, uint64_t length, uint64_t unit);

#endif
