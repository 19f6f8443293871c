/* SPDX-License-Identifier: MIT */
/*
 * A spool keeps decompressed bytes for random access: a few in memory, and more in a file without a
 * name. Errors do not say whose bytes they are.
 */
#ifndef PS_FORMAT_COMPRESSED_SPOOL_H
#define PS_FORMAT_COMPRESSED_SPOOL_H

#include <stdbool.h>
#include <stdint.h>

/* A spool starts as zeros. */
struct ps_spool {
	uint64_t room;
	char *memory;
	bool has_file;
	bool file_in_memory; /* No directory on a disk could be written. */
	int fd;
};

/* Makes room for so many bytes in all. Unless it has that already, no other call may be running. */
int ps_spool_reserve(struct ps_spool *spool, uint64_t bytes);

/* Several threads may call the next three at once. A range is read only after a sync. */
int ps_spool_write(const struct ps_spool *spool, const char *data, uint64_t offset,
		   uint64_t length);
int ps_spool_sync(const struct ps_spool *spool);
int ps_spool_read(const struct ps_spool *spool, char *data, uint64_t offset, uint64_t length);

/* Leaves the spool as zeros. */
void ps_spool_close(struct ps_spool *spool);

#endif
