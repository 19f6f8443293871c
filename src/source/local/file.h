/* SPDX-License-Identifier: MIT */
/* The local source serves files and block devices on this machine's mounts. It opens pipes too. */
#ifndef PS_SOURCE_LOCAL_FILE_H
#define PS_SOURCE_LOCAL_FILE_H

#include "source/local/descriptor.h"
#include "source/local/file_identity.h"
#include "source/source.h"

#include <pthread.h>

struct ps_local_file {
	struct pinstage_file base;
	struct ps_descriptor buffered;
	char *path;	    /* The path is absolute, or NULL unless the descriptors are cached. */
	bool nonblocking;   /* The descriptor is the library's own, and has O_NONBLOCK. */
	int64_t filesystem; /* This is the type that statfs(2) gives. */
	/* The file is on tmpfs or ramfs, so it is always cached and has no direct I/O. */
	bool in_memory;
	bool read_end; /* It is a pipe that is open only for reading. */
	bool on_fuse;
	bool random;	   /* Read-ahead would be wasted. */
	bool lacks_nowait; /* The filesystem cannot try a read without blocking. */
	/*
	 * Only a created file has this. The output's lock guards it, and a commit has it to itself.
	 */
	struct ps_atomic_file *atomic;

	/* See file_mapping.h. The mapping is set after the members that describe it. */
	_Atomic(char *) mapping;
	uint64_t mapped_bytes;
	struct ps_pages mapped_pages;
	bool hides_residency;
	_Atomic uint64_t short_reads;

	pthread_mutex_t lock; /* This lock guards the identity. No other lock is taken under it. */
	struct ps_file_identity identity;
	pthread_mutex_t settle_lock; /* lets one thread take the samples. Before the identity's */

	/* This lock guards the first opening for direct I/O. It is taken before the budget's. */
	pthread_mutex_t direct_lock;
	bool direct_tried;
	struct ps_descriptor direct;

	char name[];
};

extern const struct ps_source ps_local_source;
extern const struct ps_source ps_pipe_source;
extern const struct ps_output_ops ps_local_output;

/* The file must be of the local source or of the pipe source. */
static inline struct ps_local_file *ps_local(const struct pinstage_file *file)
{
	return (struct ps_local_file *)file;
}

/* The caller has imported the options. */
int ps_local_open(const char *path, const struct pinstage_file_options *options,
		  struct pinstage_file **out);
int ps_local_create(const char *path, struct pinstage_file_options *options,
		    struct pinstage_file **file);

/* Takes over the descriptor, also on failure. */
int ps_local_adopt(int fd, const char *name, uint64_t flags, struct pinstage_file **out);

/* Makes a file of which nothing is known yet, or gives NULL if memory has run out. */
struct ps_local_file *ps_local_new(int fd, const char *name, uint64_t flags);

/* Sets what follows from the type of the file's filesystem, as statfs(2) gives it. */
void ps_local_take_filesystem(struct ps_local_file *file, int64_t type);

/* Returns whether the file's I/O can wait for another process, and so for ever. */
static inline bool ps_local_can_stall(const struct ps_local_file *file)
{
	return !file->base.regular && !file->base.block_device;
}

/*
 * Holds one of the file's two descriptors until ps_descriptor_release(), and opens it if it has
 * been closed. Gives -ESTALE or -ENODATA if the file is no longer the same. Without wait, it gives
 * -EBUSY and no message if the budget has no room for now. A caller that holds another descriptor
 * must not wait.
 */
int ps_local_hold(struct ps_local_file *file, struct ps_descriptor *descriptor, bool wait);

/*
 * Returns a descriptor with flags of its own, even if the file has been renamed or removed; or -1.
 */
int ps_local_reopen(const struct ps_local_file *file, int flags);

/* These are operations of the local source. */
void ps_local_expect_random(struct pinstage_file *base);
unsigned int ps_local_open_direct(struct pinstage_file *base);
int ps_local_open_writer(struct pinstage_file *base, struct pinstage_file **writer);
int ps_local_size(struct pinstage_file *base, uint64_t *bytes);
void ps_local_close(struct pinstage_file *base);

#endif
