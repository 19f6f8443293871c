/* SPDX-License-Identifier: MIT */
/* Compares device memory with what it should hold, by code that shares nothing with the queue. */
#ifndef COMMON_VERIFY_VERIFY_H
#define COMMON_VERIFY_VERIFY_H

#include "common/array/array.h"
#include "common/progress.h"

#include <limits.h>

/*
 * Reads a straight extent back, without any padding, and compares it with the same range of the
 * descriptor. With an array, the extent is compared with the box of that array, which starts at the
 * extent's file offset.
 */
int verify_extent(const struct pinstage_extent *extent, const struct array *array, int fd,
		  const char *name, struct progress *progress);

/* Reads a range of a buffer back and compares it with the first bytes of a seed's random data. */
int verify_random_data(struct pinstage_buffer *buffer, uint64_t offset, uint64_t length,
		       uint64_t seed);

/* A range of device memory that has been read back, to be checked. */
struct chunk {
	uint64_t at, length; /* within the extent */
	const char *from_device;
	char *expected; /* the check's own room, for MAX_CAST_RATIO times the length */
	char error[PATH_MAX + 512];
};

/* A check returns false and sets the chunk's error if it fails. Several threads run it at once. */
typedef bool chunk_check(const void *context, struct chunk *chunk);

/* Reads a straight extent back, without any padding, and prints the first error of a check. */
int verify_chunks(const struct pinstage_extent *extent, chunk_check *check_chunk,
		  const void *context, struct progress *progress);

/* Sets the chunk's error and returns false, for a check to return. */
bool chunk_fail(struct chunk *chunk, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Fails the chunk unless read_at() has just returned at least this many bytes. */
bool check_read_length(struct chunk *chunk, int64_t got, uint64_t length, const char *name);

/*
 * Reverses each unit of the expected bytes in place, and compares them with the device's. Returns
 * the offset in the file's order of the first byte that differs, or the length if none does.
 */
uint64_t first_difference(char *expected, const char *from_device, uint64_t length, uint64_t unit);

/* The same, for device memory that should hold a cast of them. The length is the stored one. */
uint64_t first_cast_difference(const struct cast *cast, char *stored, const char *from_device,
			       uint64_t length, uint64_t unit);

#endif
