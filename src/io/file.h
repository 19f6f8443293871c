/* SPDX-License-Identifier: MIT */
#ifndef PS_IO_FILE_H
#define PS_IO_FILE_H

#include "base/object.h"

#include <pinstage/file.h>
#include <pthread.h>

/* The id is never reused, as the number is, so rings can tell whether they have registered it. */
struct ps_descriptor {
	int fd;
	uint64_t id;
};

struct pinstage_file {
	struct ps_object object;
	struct ps_descriptor buffered;
	uint64_t flags; /* enum pinstage_file_flag */
	bool readable;
	bool regular;
	bool block_device;
	bool nonblocking;	/* the descriptor is our own, and has O_NONBLOCK */
	bool in_memory;		/* on tmpfs or ramfs: always cached, and no disk to go direct to */
	bool lacks_nowait;	/* its filesystem cannot try a read without blocking */
	_Atomic uint64_t bytes; /* as last seen */

	pthread_mutex_t lock; /* guards the opening of direct. Taken alone */
	bool direct_tried;
	struct ps_descriptor direct;
	atomic_uint alignment; /* of direct I/O; 0 until that is open and once it has failed */

	/* A sequential file belongs to the one transfer that has made itself the user. */
	_Atomic(const void *) user;
	uint64_t planned; /* where the user's extents have got to, while they are being checked */
	_Atomic uint64_t position;

	char name[];
};

static inline bool ps_file_sequential(const struct pinstage_file *file)
{
	return file->flags & PINSTAGE_FILE_SEQUENTIAL;
}

/* Whether I/O can wait for another process, and so for ever. */
static inline bool ps_file_can_stall(const struct pinstage_file *file)
{
	return !file->regular && !file->block_device;
}

/* The alignment of direct reads, or 0 if there are none. The first call opens file->direct. */
unsigned int ps_file_open_direct(struct pinstage_file *file);

/* -ERANGE unless the file reaches this far. Costs a system call only if it was last seen not to. */
int ps_file_check_range(struct pinstage_file *file, uint64_t offset, uint64_t end);

/*
 * Called after reading up to end. Truncation sets the size and then clears the pages, so a read
 * that it overtook can have delivered zeros in full; if the size still holds, none did.
 */
int ps_file_check_intact(struct pinstage_file *file, uint64_t end);

int ps_file_fail_shrank(const struct pinstage_file *file, uint64_t size, uint64_t end);

#endif
