/* SPDX-License-Identifier: MIT */
/* How the FUSE filesystem is to behave. A test and the server both map this. */
#ifndef TESTS_GUEST_FUSE_SETTINGS_H
#define TESTS_GUEST_FUSE_SETTINGS_H

#include <stdatomic.h>
#include <stdint.h>

#define FUSE_SETTINGS_PATH "/tmp/fuse-settings"

struct fuse_settings {
	atomic_bool uncached;	     /* files are opened with direct_io */
	_Atomic uint64_t most_bytes; /* of one read; 0 for no limit */
	_Atomic uint64_t bad_offset;
	atomic_int read_error; /* of a read that includes the bad offset */
	atomic_int flush_error;
	atomic_bool holding; /* reads wait while this is set */
	atomic_uint reads;   /* that have come in */

	atomic_bool allocates; /* it has fallocate */
	/* A file takes writes only from its creator, at its end, and until it is flushed. */
	atomic_bool sequential;
	/* As Mountpoint for S3 by default: also no rename, no deletion, and a write that is out of
	 * order makes the file vanish. */
	atomic_bool bucket;
	_Atomic uint64_t room; /* a write past this offset gives ENOSPC; 0 for no limit */
	_Atomic uint64_t bytes_written;
};

#endif
