/* SPDX-License-Identifier: MIT */
/* The cache holds the files of a data set, each of which is open for one version. */
#ifndef PS_LOADER_DATASET_FILE_CACHE_H
#define PS_LOADER_DATASET_FILE_CACHE_H

#include "device/device.h"
#include "engine/job.h"

struct ps_cached_file {
	struct pinstage_file *file;
	struct ps_pin pin;
	struct pinstage_region *region; /* The pin points into this region. */
	const char *path;
	uint64_t bytes; /* The file had this size when it was opened. */
};

struct ps_file_cache {
	struct ps_cached_file *all;
	uint64_t count;
	uint64_t flags; /* enum pinstage_file_flag */
};

/* Makes room for so many files. */
int ps_file_cache_init(struct ps_file_cache *files, uint64_t capacity, uint64_t flags);

int ps_file_cache_add(struct ps_file_cache *files, const char *path, struct ps_cached_file **out);

int ps_cached_file_pin(struct ps_cached_file *cached, struct pinstage_device *device);
void ps_file_cache_unpin(struct ps_file_cache *files);

void ps_file_cache_free(struct ps_file_cache *files);

#endif
