/* SPDX-License-Identifier: MIT */
#ifndef PS_IO_FILE_H
#define PS_IO_FILE_H

#include "base/object.h"
#include "host/pages.h"

#include <pinstage/file.h>
#include <pthread.h>

/* The id is never reused, as the number is, so rings can tell whether they have registered it. */
struct ps_descriptor {
	int fd;
	uint64_t id;
};

/* What tells a file from one that has taken its name, and from what it was before a write. */
struct ps_stamp {
	uint64_t inode; /* 0 on FUSE, which may number a file anew whenever it is looked up */
	uint64_t modified_ns;
};

struct pinstage_file {
	struct ps_object object;
	struct ps_descriptor buffered;
	uint64_t flags; /* enum pinstage_file_flag */
	bool readable;
	bool regular;
	bool block_device;
	bool nonblocking; /* the descriptor is our own, and has O_NONBLOCK */
	bool in_memory;	  /* on tmpfs or ramfs: always cached, and no disk to go direct to */
	bool on_fuse;
	bool lacks_nowait;	  /* its filesystem cannot try a read without blocking */
	_Atomic uint64_t bytes;	  /* as last seen */
	struct ps_stamp stamp;	  /* when it was opened */
	struct ps_output *output; /* if it is for writing */

	/* See view.h. The others are set before the first. */
	_Atomic(char *) view;
	uint64_t view_bytes;
	struct ps_pages view_pages;
	bool hides_residency;
	_Atomic uint64_t short_reads;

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

/* One that has yet to be examined. NULL if out of memory. */
struct pinstage_file *ps_file_new(int fd, const char *name, uint64_t flags);

/* Takes over the descriptor, also on failure. */
int ps_file_adopt(int fd, const char *name, uint64_t flags, struct pinstage_file **out);

int ps_file_import_options(struct pinstage_file_options *ours,
			   const struct pinstage_file_options *theirs, const char *default_name,
			   uint64_t implied_flags);

static inline bool ps_file_is_memory(const struct pinstage_file *file)
{
	return file->buffered.fd < 0;
}

static inline bool ps_file_sequential(const struct pinstage_file *file)
{
	return file->flags & PINSTAGE_FILE_SEQUENTIAL;
}

/* Whether I/O can wait for another process, and so for ever. */
static inline bool ps_file_can_stall(const struct pinstage_file *file)
{
	return !file->regular && !file->block_device;
}

/* The alignment of direct I/O, or 0 if there is none. The first call opens file->direct. */
unsigned int ps_file_open_direct(struct pinstage_file *file);

int ps_file_refresh_size(struct pinstage_file *file, uint64_t *bytes);

/* Called for each file of a load that was submitted at this time, before anything is read. */
int ps_file_watch(struct pinstage_file *file, uint64_t submitted_at);

/* -ERANGE unless the file reaches this far. Costs a system call only if it was last seen not to. */
int ps_file_check_range(struct pinstage_file *file, uint64_t offset, uint64_t end);

/*
 * Called after reading up to end. Truncation sets the size and then clears the pages, so a read
 * that it overtook can have delivered zeros in full; if the size still holds, none did.
 */
int ps_file_check_intact(struct pinstage_file *file, uint64_t end);

/*
 * The same for pages that have been pinned since it was opened. Those stay as they were when the
 * file is truncated and written anew, so any write is an error.
 */
int ps_file_check_unchanged(struct pinstage_file *file, uint64_t end);

int ps_file_fail_shrank(const struct pinstage_file *file, uint64_t size, uint64_t end);

#endif
