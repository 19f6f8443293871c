/* SPDX-License-Identifier: MIT */
/* Bytes that grow, to be written as a file. Owned by the scope. */
#ifndef TESTS_SUPPORT_FILES_BLOB_H
#define TESTS_SUPPORT_FILES_BLOB_H

#include <stdbool.h>
#include <stdint.h>

struct blob {
	char *bytes; /* followed by a NUL */
	uint64_t size, room;
};

struct blob *make_blob(const char *text);

void put_bytes(struct blob *blob, const void *bytes, uint64_t size);
void put_text(struct blob *blob, const char *format, ...) __attribute__((format(printf, 2, 3)));
void put_repeated(struct blob *blob, const char *text, uint64_t times);
void put_number(struct blob *blob, uint64_t value, unsigned bytes, bool big_endian);

/* Overwrites what is there. */
void set_number(struct blob *blob, uint64_t at, uint64_t value, unsigned bytes, bool big_endian);

/* Makes the directories that the path lacks, and gives the path back. */
const char *write_blob(const char *path, const struct blob *blob);
struct blob *read_blob(const char *path);

const char *formatted(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
