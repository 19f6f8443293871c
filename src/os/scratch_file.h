/* SPDX-License-Identifier: MIT */
/*
 * A scratch file is a file without a name, on a disk, for bytes that memory has no room for. The
 * functions here return false on failure, and word no error.
 */
#ifndef PS_OS_SCRATCH_FILE_H
#define PS_OS_SCRATCH_FILE_H

#include "os/pages.h"

struct ps_scratch_file {
	int fd;
	uint64_t bytes;
	uint64_t unsynced_bytes;
};

/* Makes a file of zeros in the first of $TMPDIR, /var/tmp and /tmp that is not kept in memory. */
bool ps_scratch_file_open(struct ps_scratch_file *file, uint64_t bytes);

bool ps_scratch_file_write(struct ps_scratch_file *file, const char *data, uint64_t offset,
			   uint64_t length);

/* Maps the whole file, privately and for writing. The mapping outlives the descriptor. */
bool ps_scratch_file_map(const struct ps_scratch_file *file, struct ps_pages *pages);

void ps_scratch_file_close(const struct ps_scratch_file *file);

#endif
