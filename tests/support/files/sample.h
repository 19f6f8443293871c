/* SPDX-License-Identifier: MIT */
/* Scratch files under $TMPDIR, or /var/tmp, and the bytes that go into them. Owned by the scope. */
#ifndef TESTS_SUPPORT_FILES_SAMPLE_H
#define TESTS_SUPPORT_FILES_SAMPLE_H

#include "support/harness/check.h"
#include "support/harness/random.h"

#include <pinstage.h>

struct sample {
	int fd; /* open for reading and writing */
	uint64_t size;
	uint8_t *bytes; /* what it was made with; NULL if it is sparse */
	char path[32];	/* by way of /proc: the file has no name of its own */
};

/* Different on every call, and the same in every run. */
uint8_t *make_random(uint64_t size);

struct sample *make_sample(uint64_t size);
struct sample *make_sparse_sample(uint64_t size);

/* A path in an empty directory, which goes with all that it holds at the end of the scope. */
const char *make_scratch_path(void);

/* Whether scratch files have an O_DIRECT that bypasses the cache and insists on alignment. */
bool scratch_has_direct(void);
void require_direct(void);

struct pinstage_file *open_file(const char *path, uint64_t flags);
struct pinstage_file *wrap_file(int fd, uint64_t flags);

/* These bypass intercept_io(). */
void sample_write(const struct sample *sample, uint64_t offset, const void *bytes, uint64_t length);
uint8_t *sample_read(const struct sample *sample, uint64_t offset, uint64_t length);
void check_sample(struct place place, const struct sample *sample, uint64_t offset,
		  const void *expected, uint64_t length);
#define CHECK_SAMPLE(sample, offset, expected, length) \
	check_sample(HERE(#sample), sample, offset, expected, length)

uint64_t sample_size_now(const struct sample *sample);
void sample_evict(const struct sample *sample);
uint64_t sample_cached_bytes(const struct sample *sample);

#endif
