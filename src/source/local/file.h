/* SPDX-License-Identifier: MIT */
#ifndef PS_SOURCE_LOCAL_FILE_H
#define PS_SOURCE_LOCAL_FILE_H

#include "base/object.h"
#include "os/pages.h"
#include "source/local/descriptor.h"
#include "source/local/file_identity.h"

#include <pinstage/file.h>
#include <pthread.h>

struct pinstage_file {
	struct ps_object object;
	struct ps_descriptor buffered;
	char *path;	/* absolute, if its descriptors are cached; else NULL */
	uint64_t flags; /* enum pinstage_file_flag */
	bool readable;
	bool regular;
	bool block_device;
	bool nonblocking; /* the descriptor is our own, and has O_NONBLOCK */
	bool in_memory;	  /* on tmpfs or ramfs: always cached, and no disk to go direct to */
	bool on_fuse;
	bool random;		  /* read-ahead would be wasted */
	bool lacks_nowait;	  /* its filesystem cannot try a read without blocking */
	_Atomic uint64_t bytes;	  /* as last seen */
	struct ps_output *output; /* if it is for writing */

	/* See file_mapping.h. The others are set before the first. */
	_Atomic(char *) mapping;
	uint64_t mapped_bytes;
	struct ps_pages mapped_pages;
	bool hides_residency;
	_Atomic uint64_t short_reads;

	pthread_mutex_t lock; /* guards the identity. No other is taken under it */
	struct ps_file_identity identity;

	pthread_mutex_t direct_lock; /* guards the first opening of direct. Before the budget's */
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
	return !file->buffered.cached && file->buffered.fd < 0;
}

static inline bool ps_file_has_one_version(const struct pinstage_file *file)
{
	return file->flags & PINSTAGE_FILE_SAME_VERSION;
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

/*
 * Holds one of the file's two descriptors until ps_descriptor_release(), and opens it if it has
 * been closed. -ESTALE, -ENODATA: it is no longer the same file. -EBUSY, which is not worded: there
 * is no room for now, and the caller would not wait, as one that holds another descriptor must not.
 */
int ps_file_hold(struct pinstage_file *file, struct ps_descriptor *descriptor, bool wait);

/* A descriptor with flags of its own, even if the file has been renamed or removed; or -1. */
int ps_file_reopen(const struct pinstage_file *file, int flags);

/* Turns read-ahead off. For before the first transfer. */
void ps_file_expect_random(struct pinstage_file *file);

/* Makes a file for reading, from before fork(), the child's. No thread may be using it. */
void ps_file_inherit(struct pinstage_file *file);

/* The alignment of direct I/O, or 0 if there is none. The first call opens file->direct. */
unsigned int ps_file_open_direct(struct pinstage_file *file);

int ps_file_refresh_size(struct pinstage_file *file, uint64_t *bytes);

/* -ERANGE unless the file reaches this far. Costs a system call only if it was last seen not to. */
int ps_file_check_range(struct pinstage_file *file, uint64_t offset, uint64_t end);

int ps_file_fail_shrank(const struct pinstage_file *file, uint64_t size, uint64_t end);

#endif
