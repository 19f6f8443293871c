/* SPDX-License-Identifier: MIT */
/* Digests of a few parts of a file. They are compared within one process, and never stored. */
#ifndef PS_SOURCE_LOCAL_SAMPLE_H
#define PS_SOURCE_LOCAL_SAMPLE_H

#include "source/local/file.h"

/* Enough to take in the shape of a .npy file, or the length of any other header. */
#define PS_START_BYTES 128

/* Both are false if a read fails or falls short. Neither words an error. Without wait, a part that
 * is not cached fails. */
bool ps_sample_file(const struct ps_local_file *file, int fd, uint64_t file_bytes, bool wait,
		    uint64_t *digest);
bool ps_sample_range(int fd, uint64_t offset, uint64_t bytes, uint64_t *digest);

/* What ps_sample_range() gives for a range that holds these bytes. */
uint64_t ps_sample_memory(const char *data, uint64_t bytes);

#endif
