/* SPDX-License-Identifier: MIT */
/*
 * A sample is a digest of a few parts of a file. It may change from release to release.
 */
#ifndef PS_SOURCE_LOCAL_SAMPLE_H
#define PS_SOURCE_LOCAL_SAMPLE_H

#include "source/local/file.h"

/* This many bytes take in the shape of a .npy file, or the length of any other header. */
#define PS_START_BYTES 128

/* Both functions return false if a read fails or falls short. Neither words an error. */
bool ps_sample_file(const struct ps_local_file *file, int fd, uint64_t file_bytes, bool wait,
		    uint64_t *digest);
bool ps_sample_range(int fd, uint64_t offset, uint64_t bytes, uint64_t *digest);

/* Returns the digest that ps_sample_range() gives for a range that holds these bytes. */
uint64_t ps_sample_memory(const char *data, uint64_t bytes);

#endif
