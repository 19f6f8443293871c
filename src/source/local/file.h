/* SPDX-License-Identifier: MIT */
/* Files and block devices on this machine's mounts. Pipes are opened here too. */
#ifndef PS_SOURCE_LOCAL_FILE_H
#define PS_SOURCE_LOCAL_FILE_H

#include "source/local/descriptor.h"
#include "source/local/file_identity.h"
#include "source/source.h"

#include <pthread.h>

struct ps_local_file {
	struct pinstage_file base;
	struct ps_descriptor buffered;
	char *path;	  /* absolute, if its descriptors are cached; else NULL */
	bool nonblocking; /* the descriptor is our own, and has O_NONBLOCK */
	bool in_memory;	  /* on tmpfs or ramfs: always cached, and no disk to go direct to */
	bool on_fuse;
	bool random;	   /* read-ahead would be wasted */
	bool lacks_nowait; /* its filesystem cannot try a read without blocking */
	/* If it was created. The output's lock guards it, and a commit has it to itself. */
	struct ps_atomic_file *atomic;

	/* See file_mapping.h. The others are set before the first. */
	_Atomic(char *) mapping;
	uint64_t mapped_bytes;
	struct ps_pages mapped_pages;
	bool hides_residency;
	_Atomic uint64_t short_reads;

	pthread_mutex_t lock; /* guards the identity. No other is taken under it */
	struct ps_file_identity identity;
	pthread_mutex_t settle_lock; /* lets one thread take the samples. Before the identity's */

	pthread_mutex_t direct_lock; /* guards the first opening of direct. Before the budget's */
	bool direct_tried;
	struct ps_descriptor direct;

	char name[];
};

extern const struct ps_source ps_local_source;
extern const struct ps_source ps_pipe_source;
extern const struct ps_output_ops ps_local_output;

/* For a file of either of those sources. */
static inline struct ps_local_file *ps_local(const struct pinstage_file *file)
{
	return (struct ps_local_file *)file;
}

/* The options have been imported. */
int ps_local_open(const char *path, const struct pinstage_file_options *options,
		  struct pinstage_file **out);
int ps_local_create(const char *path, struct pinstage_file_options *options,
		    struct pinstage_file **out);

/* Takes over the descriptor, also on failure. */
int ps_local_adopt(int fd, const char *name, uint64_t flags, struct pinstage_file **out);

/* Whether I/O can wait for another process, and so for ever. */
static inline bool ps_local_can_stall(const struct ps_local_file *file)
{
	return !file->base.regular && !file->base.block_device;
}

/*
 * Holds one of the file's two descriptors until ps_descriptor_release(), and opens it if it has
 * been closed. -ESTALE, -ENODATA: it is no longer the same file. -EBUSY, which is not worded: there
 * is no room for now, and the caller would not wait, as one that holds another descriptor must not.
 */
int ps_local_hold(struct ps_local_file *file, struct ps_descriptor *descriptor, bool wait);

/* A descriptor with flags of its own, even if the file has been renamed or removed; or -1. */
int ps_local_reopen(const struct ps_local_file *file, int flags);

/* The source's operations. */
void ps_local_expect_random(struct pinstage_file *base);
unsigned int ps_local_open_direct(struct pinstage_file *base);
int ps_local_size(struct pinstage_file *base, uint64_t *bytes);
void ps_local_close(struct pinstage_file *base);

#endif
