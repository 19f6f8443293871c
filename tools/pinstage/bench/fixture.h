/* SPDX-License-Identifier: MIT */
/* The benchmark's fixture: a buffer and, for most rows, a file of the buffer's size. */
#ifndef BENCH_FIXTURE_H
#define BENCH_FIXTURE_H

#include "common/array/array.h"
#include "common/options.h"
#include "common/verify/reference_io.h"

struct fixture {
	const struct common_options *options;
	const char *path; /* NULL if the file is the fixture's own, or there is none */
	const char *name;
	int fd;
	uint64_t bytes;
	struct pinstage_file *file;
	struct pinstage_device *device;
	struct pinstage_device_info device_info;
	struct pinstage_buffer *buffer;
	struct pinstage_region *region; /* pinned; measures the link and poisons the buffer */
	uint64_t region_bytes;
	struct pinstage_queue *queue; /* kept from one sample to the next */
	struct array volume;	      /* at the file's start; it has no dtype if none fits */
};

/*
 * Sets the fixture up on the first bytes of a file; 0 bytes chooses a default. With a NULL path, a
 * file of random bytes is made if one is needed.
 */
int fixture_open(struct fixture *fixture, const struct common_options *options, const char *path,
		 uint64_t bytes, bool needs_file);

/* Takes the given array if it has a dtype, else the largest cube that the file and device hold. */
int fixture_choose_volume(struct fixture *fixture, const struct array *given);

/* A fixture that failed to open may be closed too. */
void fixture_close(struct fixture *fixture);

/* Makes a queue that fails rather than take another route than the one to be measured. */
int fixture_create_queue(const struct fixture *fixture, struct pinstage_queue **queue);

/*
 * These put the file into the page cache, or drop it from there. They return false if they cannot.
 */
bool fixture_cache(const struct fixture *fixture);
bool fixture_evict(const struct fixture *fixture);

/* Copies the region over the whole of a buffer, again and again. */
int fixture_fill_from_region(const struct fixture *fixture, struct pinstage_buffer *buffer);

/* Overwrites a buffer, so that bytes which a case leaves unwritten cannot pass a check. */
int fixture_poison(const struct fixture *fixture, struct pinstage_buffer *buffer);

/* Fills the buffer with a seed's random data. */
int fixture_fill_random(const struct fixture *fixture, uint64_t seed);

/*
 * Opens a temporary file beside the fixture's file, as open_temporary_in() does. If there is no
 * such place, the status is OK and *skip_reason says why.
 */
int fixture_open_temporary(const struct fixture *fixture, char path[PATH_MAX], int *fd,
			   const char **skip_reason);

/* Checks that the buffer holds the file. */
int fixture_verify(const struct fixture *fixture);

#endif
