/* SPDX-License-Identifier: MIT */
/* How the FUSE filesystem is to behave. A test and the server both map this. */
#ifndef TESTS_GUEST_FUSE_MOODS_H
#define TESTS_GUEST_FUSE_MOODS_H

#include <stdatomic.h>
#include <stdint.h>

#define MOODS_PATH "/tmp/moods"

struct moods {
	atomic_bool uncached;	     /* files are opened with direct_io */
	_Atomic uint64_t most_bytes; /* of one read; 0 for no limit */
	_Atomic uint64_t bad_offset;
	atomic_int read_error; /* of a read that includes the bad offset */
	atomic_int flush_error;
	atomic_bool holding; /* reads wait while this is set */
	atomic_uint reads;   /* that have come in */
};

#endif
