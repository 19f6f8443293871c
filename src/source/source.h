/* SPDX-License-Identifier: MIT */
/*
 * A source is a kind of place that bytes come from or go to: local files, pipes, memory. The layers
 * above know a file only by its capabilities and by its source's table of operations.
 */
#ifndef PS_SOURCE_SOURCE_H
#define PS_SOURCE_SOURCE_H

#include "base/arith.h"
#include "base/object.h"
#include "os/pages.h"

#include <pinstage/file.h>
#include <poll.h>
#include <stddef.h>
#include <sys/queue.h>

/* A source embeds this at the start of its own file. */
struct pinstage_file {
	struct ps_object object;
	const struct ps_source *source;
	const char *name;
	uint64_t id;		/* never reused. Files that were opened in a row count up by one */
	uint64_t flags;		/* enum pinstage_file_flag. A file that cannot seek is SEQUENTIAL */
	_Atomic uint64_t bytes; /* as last seen */
	struct ps_output *output; /* NULL unless the file is for writing */

	/* Its capabilities. */
	bool readable;
	bool regular; /* it has contents of its own, unlike a device or a pipe */
	bool block_device;
	atomic_uint alignment; /* of direct I/O; 0 until that is open, and once it has failed */
	uint32_t cheap_gap;    /* reading through a gap this wide costs less than another request */
	uint32_t best_request; /* a shorter request costs more than copying its bytes once more */

	/* A sequential file belongs to the one job that has made itself the user. */
	_Atomic(const void *) user;
	uint64_t reserved_end; /* of the user's ranges so far */
	_Atomic uint64_t position;
};

/* One read or write. */
struct ps_request {
	struct pinstage_file *file;
	char *data;
	uint64_t offset;
	uint64_t length;
	uint64_t needed;  /* a direct read is rounded up, and the file may end after this much */
	uint64_t payload; /* the bytes that somebody asked for, without gaps and padding */
	bool write;
	/* The source clears this if direct I/O is refused. A write need not be aligned, but must
	 * be so alike in memory and in the file, and only its whole blocks are direct. */
	bool direct;
	bool sparse; /* the pages around it are not wanted, so read-ahead would be wasted */
	void *owner;
	const atomic_bool *unwanted; /* or NULL. Once it is set, the request need not be started */

	/* The result. */
	uint64_t done;
	int errnum; /* ENODATA for the end of the file, ECANCELED if it was given up */

	/* The source's own. */
	bool from_mapping;
	unsigned int alignment; /* if it is direct */
	int table_index;
	unsigned int retries; /* since a byte last moved */
	TAILQ_ENTRY(ps_request) link;
};

TAILQ_HEAD(ps_request_list, ps_request);

/* What one thread has under way with one source, which embeds this at the start of its own. */
struct ps_channel {
	const struct ps_source *source;
	struct ps_channels *all; /* of the thread; see channels.h */
};

/* No channel has a thread poll more descriptors than this. */
#define PS_CHANNEL_FDS 4

/*
 * Requests go in three steps: queue, commit, reap. A source hands one back, by
 * ps_channel_finish(), only when it is whole or has failed, and in any order. Each operation is
 * called once for a batch of requests. All but queue, size and close are optional.
 */
struct ps_source {
	size_t channel_bytes; /* which start as zeros */
	int (*open_channel)(struct ps_channel *channel);
	void (*close_channel)(struct ps_channel *channel);

	/* Takes requests for any of its files. A sequential file has one at a time. */
	void (*queue)(struct ps_channel *channel, struct ps_request *requests, unsigned int count);
	/* Starts what is queued and finishes what is over. It may wait for a disk, but never for
	 * another process. True if another commit would have work to do at once. */
	bool (*commit)(struct ps_channel *channel);
	/* Lists what to poll until then, and may bring forward the time at which to stop. */
	unsigned int (*watch)(const struct ps_channel *channel, struct pollfd *fds,
			      uint64_t *deadline);
	/* Finishes a request that waits for another process. Any other ends by itself. */
	void (*cancel)(struct ps_channel *channel, const struct ps_request *request);
	/* The thread has moved on from every file but this one, which may be NULL. */
	void (*forget_files)(struct ps_channel *channel, const struct pinstage_file *kept);

	/* What to poll until a sequential file can go on. */
	struct pollfd (*watch_file)(const struct pinstage_file *file, bool write);
	/* Words a request's failure if there is more to say than its errno, or else gives 0. */
	int (*explain)(const struct ps_request *request);

	/* The functions of the same names below say what these do. */
	int (*read)(struct pinstage_file *file, char *data, uint64_t offset, uint64_t length);
	bool (*try_read)(struct pinstage_file *file, char *data, uint64_t offset, uint64_t length);
	int (*size)(struct pinstage_file *file, uint64_t *bytes);
	int (*watch_version)(struct pinstage_file *file, uint64_t submitted_at);
	int (*check_version)(struct pinstage_file *file, uint64_t launched_at, uint64_t bytes,
			     uint64_t end);
	void (*add_header)(struct pinstage_file *file, uint64_t offset, const char *data,
			   uint64_t bytes);
	int (*map)(struct pinstage_file *file, uint64_t offset, uint64_t bytes,
		   struct ps_pages *pages);
	bool (*cold_at)(struct pinstage_file *file, uint64_t offset);
	unsigned int (*open_direct)(struct pinstage_file *file);
	void (*expect_random)(struct pinstage_file *file);
	void (*inherit)(struct pinstage_file *file);
	void (*close)(struct pinstage_file *file); /* which also frees it */

	const struct ps_output_ops *output; /* if its files can be written; see output.h */
};

/* For sources. The name must live as long as the file. */
void ps_file_init(struct pinstage_file *file, const struct ps_source *source, const char *name,
		  uint64_t flags);

/* Checks and completes a copy of the caller's options. */
int ps_file_import_options(struct pinstage_file_options *ours,
			   const struct pinstage_file_options *theirs, const char *default_name,
			   uint64_t implied_flags);

static inline bool ps_file_sequential(const struct pinstage_file *file)
{
	return file->flags & PINSTAGE_FILE_SEQUENTIAL;
}

/* Reads a range of a file that can seek, on this thread. */
static inline int ps_file_read(struct pinstage_file *file, char *data, uint64_t offset,
			       uint64_t length)
{
	return file->source->read(file, data, offset, length);
}

/* The same if all of the range is at hand, with no wait for a disk. It words no error. */
static inline bool ps_file_try_read(struct pinstage_file *file, char *data, uint64_t offset,
				    uint64_t length)
{
	return file->source->try_read && file->source->try_read(file, data, offset, length);
}

int ps_file_refresh_size(struct pinstage_file *file, uint64_t *bytes);

/* -ERANGE unless the file reaches this far. It asks the source only if it was last seen not to. */
int ps_file_check_range(struct pinstage_file *file, uint64_t offset, uint64_t end);

int ps_file_fail_shrank(const struct pinstage_file *file, uint64_t size, uint64_t end);

/*
 * Called for each file of a load that was submitted at this time, before anything is read. A file
 * that is not open for one version takes the version that it has now.
 */
int ps_file_watch_version(struct pinstage_file *file, uint64_t submitted_at);

/*
 * Called after reading so many bytes, up to end, for a load that was launched at this time.
 * -ESTALE: the file has been written. -ENODATA: it has only been cut.
 */
int ps_file_check_version(struct pinstage_file *file, uint64_t launched_at, uint64_t bytes,
			  uint64_t end);

/* Adds a range that the caller has read to what tells versions apart. Only a few are kept. */
void ps_file_add_header(struct pinstage_file *file, uint64_t offset, const char *data,
			uint64_t bytes);

static inline bool ps_file_can_map(const struct pinstage_file *file)
{
	return file->source->map;
}

/* Maps a range for reading. The offset is a multiple of the page size. */
int ps_file_map(struct pinstage_file *file, uint64_t offset, uint64_t bytes,
		struct ps_pages *pages);

/* True only if the page at this offset is known not to be cached. */
bool ps_file_cold_at(struct pinstage_file *file, uint64_t offset);

/* The alignment of direct I/O, or 0 if the file has none. The first call prepares it. */
unsigned int ps_file_open_direct(struct pinstage_file *file);

/* Turns read-ahead off. It is called before the first transfer. */
void ps_file_expect_random(struct pinstage_file *file);

/* Makes a file for reading, from before fork(), the child's. No thread may be using it. */
void ps_file_inherit(struct pinstage_file *file);

/*
 * Reserves the next range of a sequential file for a user. Only a read may leave a gap before it.
 * -EBUSY: the file has another user. -ESPIPE: the file cannot get there.
 */
int ps_file_reserve_range(struct pinstage_file *file, const void *user, uint64_t offset,
			  uint64_t end, bool write);

/* Frees a sequential file for others, if it has this user. */
void ps_file_end_use(struct pinstage_file *file, const void *user);

/* Takes a system call's errno, or 0 if it moved nothing. A disk's own ENODATA is a bad sector. */
static inline void ps_request_fail(struct ps_request *request, int errnum)
{
	if (errnum)
		request->errnum = errnum == ENODATA ? EIO : errnum;
	else
		request->errnum = request->write ? ENOSPC : ENODATA;
}

/* Words the failure of a request that is over, if it failed. */
int ps_request_result(const struct ps_request *request);

/* Of a direct write that is over, the bytes that did not go through the page cache. */
static inline uint64_t ps_request_whole_blocks(const struct ps_request *request)
{
	uint64_t head = ps_min(-request->offset % request->alignment, request->length);

	return ps_round_down(request->length - head, request->alignment);
}

#endif
