/* SPDX-License-Identifier: MIT */
/* What the benchmark measures with: a buffer, and for most rows a file of its size. */
#ifndef BENCH_FIXTURE_H
#define BENCH_FIXTURE_H

#include "common/array/array.h"
#include "common/options.h"
#include "common/verify/reference_io.h"

struct rig {
	const struct common_options *options;
	const char *path; /* NULL if the file is the rig's own, or there is none */
	const char *name;
	int fd;
	uint64_t bytes;
	struct pinstage_file *file;
	struct pinstage_device *device;
	struct pinstage_device_info device_info;
	struct pinstage_buffer *buffer;
	struct pinstage_region *region; /* pinned, for the link and for spoiling the buffer */
	uint64_t region_bytes;
	struct pinstage_queue *queue; /* kept from one trial to the next */
	struct array volume;	      /* at the file's start; it has no dtype if none fits */
};

/*
 * On the first bytes of a file; 0 bytes is a default. With a NULL path, a file of random bytes is
 * made if one is needed.
 */
int rig_open(struct rig *rig, const struct common_options *options, const char *path,
	     uint64_t bytes, bool needs_file);

/* The array given, if it has a dtype; else the largest cube that the file and the device hold. */
int rig_choose_volume(struct rig *rig, const struct array *given);

/* Safe after a failed open. */
void rig_close(struct rig *rig);

/* A queue that fails rather than take another route than the one to be measured. */
int rig_create_queue(const struct rig *rig, struct pinstage_queue **queue);

/* Both are false if the file cannot be brought into that state. */
bool rig_cache(const struct rig *rig);
bool rig_evict(const struct rig *rig);

/* Copies the region over the whole of a buffer, again and again. */
int rig_flood(const struct rig *rig, struct pinstage_buffer *buffer);

/* Overwrites a buffer, so that what a trial leaves unwritten cannot pass for right. */
int rig_spoil(const struct rig *rig, struct pinstage_buffer *buffer);

/* Fills the buffer with a seed's noise. */
int rig_scramble(const struct rig *rig, uint64_t seed);

/*
 * As open_scratch_in(), on the disk of the rig's file. If there is no such place, the status is OK
 * and *impossible says why.
 */
int rig_open_scratch(const struct rig *rig, char path[PATH_MAX], int *fd, const char **impossible);

/* Checks that the buffer holds the file. */
int rig_verify(const struct rig *rig);

#endif
