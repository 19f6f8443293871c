/* SPDX-License-Identifier: MIT */
/*
 * A source is a kind of place that bytes come from or go to: local files, pipes, memory, URLs.
 * The layers above know a file only by its capabilities and by its source's table of operations.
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
	uint64_t id; /* An id is never reused. Files that were opened in a row count up by one. */
	/* The flags are enum pinstage_file_flag. A file that cannot seek is SEQUENTIAL. */
	uint64_t flags;
	_Atomic uint64_t bytes;	  /* This is the size as last seen. */
	struct ps_output *output; /* This is NULL unless the file is for writing. */
	/* This digest tells the version that was opened from others, in any process. It is 0 unless
	 * the file is open for one version. */
	uint64_t version;
	bool version_may_repeat; /* The file's times are too coarse to show a write just now. */

	/* The source sets the file's capabilities. */
	bool readable;
	bool regular; /* The file has contents of its own, unlike a device or a pipe. */
	bool block_device;
	/* Direct I/O has this alignment. It is 0 until that is open, and once it has failed. */
	atomic_uint alignment;
	uint32_t cheap_gap; /* Reading through a gap this wide costs less than another request. */
	uint32_t best_request; /* A shorter request costs more than copying its bytes once more. */
	/* Unless this is 0, the file is gathered from rows of this length; see rows.h. */
	uint64_t row_bytes;
	/*
	 * Unless this is 0, the file is decoded in chunks of this length, and any part of one costs
	 * as much as all of it. Chunk n starts at n << chunk_shift, so no request reaches into the
	 * next.
	 */
	uint64_t chunk_bytes;
	uint32_t chunk_shift;
	/* Unless this is NULL, the file is host memory that a device can copy from. */
	char *pinned;

	bool remote;  /* Requests wait for a server, so even a write heeds its unwanted flag. */
	bool distant; /* The source reads ahead by what each request says will follow it. */
	/* While this count is above 0, a branch of the hub stays at one commit. It may be NULL. */
	atomic_ulong *revision_users;

	/* A sequential file belongs to the one job that has made itself the user. */
	_Atomic(const void *) user;
	uint64_t reserved_end; /* The user's ranges so far end here. */
	_Atomic uint64_t position;
};

/* A request is one read or write. */
struct ps_request {
	struct pinstage_file *file;
	char *data;
	uint64_t offset;
	uint64_t length;
	uint64_t needed;  /* A direct read is rounded up, and the file may end after this much. */
	uint64_t payload; /* Somebody asked for so many bytes, without gaps and padding. */
	bool write;
	/*
	 * The source clears this if direct I/O is refused. A write need not be aligned, but its
	 * address and its offset must be misaligned alike, and only its whole blocks are direct.
	 */
	bool direct;
	/* The pages around the request are not wanted, so read-ahead would be wasted. */
	bool sparse;
	bool starts_run; /* Many more megabytes are likely to be read straight after it. */
	/* Of a distant file, this thread will ask for so many more bytes straight after it. */
	uint64_t ahead;
	void *owner;
	/*
	 * A source that is made of other files sets this in the requests that it queues for them.
	 * Such a request is handed to this function, on the same thread, instead of being reaped.
	 * The function may queue and finish requests.
	 */
	void (*finished)(struct ps_request *request);
	/* Once this flag, if any, is set, the request need not be started. */
	const atomic_bool *unwanted;

	/* The source sets the result. */
	uint64_t done;
	/* ENODATA means the end of the file, and ECANCELED a request that was given up. */
	int errnum;

	/* Only the source uses the rest. */
	bool from_mapping;
	unsigned int alignment; /* Only a direct request has this. */
	int table_index;
	unsigned int retries; /* The count starts again whenever a byte moves. */
	unsigned int parts;   /* So many parts of the request are still under way. */
	TAILQ_ENTRY(ps_request) link;
};

TAILQ_HEAD(ps_request_list, ps_request);

/* This names a range of a file, and the place in memory where ps_file_gather() puts it. */
struct ps_gathered {
	char *data;
	uint64_t offset;
	uint64_t length;
};

/* One call of ps_file_gather() takes at most so many ranges, which is the kernel's IOV_MAX. */
#define PS_MAX_GATHERED 1024

/*
 * A channel holds what one thread has under way with one source. The source embeds this at the
 * start of its own channel.
 */
struct ps_channel {
	const struct ps_source *source;
	struct ps_channels *all; /* These are the thread's channels; see channels.h. */
};

/* No channel has a thread poll more descriptors than this. */
#define PS_CHANNEL_FDS 4

/*
 * Requests go in three steps: queue, commit, reap. A source hands one back, by
 * ps_channel_finish(), only when it is whole or has failed, and in any order. Each operation is
 * called once for a batch of requests. All but queue, size and close are optional.
 */
struct ps_source {
	size_t channel_bytes; /* A channel starts as so many zeros. */
	int (*open_channel)(struct ps_channel *channel);
	void (*close_channel)(struct ps_channel *channel);

	/*
	 * Takes requests for any of the source's files. A sequential file has one request at a
	 * time.
	 */
	void (*queue)(struct ps_channel *channel, struct ps_request *requests, unsigned int count);
	/*
	 * Starts the requests that are queued and finishes those that are over. It may wait for a
	 * disk, but never for another process. Returns true if another commit would have work to do
	 * at once.
	 */
	bool (*commit)(struct ps_channel *channel);
	/*
	 * Lists the descriptors to poll until the next commit, and may bring the deadline forward.
	 */
	unsigned int (*watch)(const struct ps_channel *channel, struct pollfd *fds,
			      uint64_t *deadline);
	/* Finishes a request that waits for another process. Any other ends by itself. */
	void (*cancel)(struct ps_channel *channel, const struct ps_request *request);
	/* The thread has moved on from every file but this one, which may be NULL. */
	void (*forget_files)(struct ps_channel *channel, const struct pinstage_file *kept);

	/* Returns the descriptor to poll until a sequential file can go on. */
	struct pollfd (*watch_file)(const struct pinstage_file *file, bool write);
	/* Words a request's failure if there is more to say than its errno, or else gives 0. */
	int (*explain)(const struct ps_request *request);

	/* The functions of the same names below say what these do. */
	int (*read)(struct pinstage_file *file, char *data, uint64_t offset, uint64_t length);
	bool (*try_read)(struct pinstage_file *file, char *data, uint64_t offset, uint64_t length);
	bool (*gather)(struct pinstage_file *file, const struct ps_gathered *ranges,
		       unsigned int count, bool wait);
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
	int (*open_writer)(struct pinstage_file *file, struct pinstage_file **writer);
	void (*begin_own_write)(struct pinstage_file *file);
	void (*end_own_write)(struct pinstage_file *file);
	void (*inherit)(struct pinstage_file *file);
	void (*close)(struct pinstage_file *file); /* Closing also frees the file. */

	/* Only a source that can write has this; see output.h. */
	const struct ps_output_ops *output;
};

/* A source calls this for each new file. The name must live as long as the file. */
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

static inline uint64_t ps_file_chunk_at(const struct pinstage_file *file, uint64_t offset)
{
	return offset >> file->chunk_shift;
}

static inline bool ps_file_same_chunk(const struct pinstage_file *file, uint64_t offset,
				      const struct pinstage_file *other, uint64_t other_offset)
{
	return file == other &&
	       ps_file_chunk_at(file, offset) == ps_file_chunk_at(file, other_offset);
}

/* Reads a range of a file that can seek, on this thread. */
static inline int ps_file_read(struct pinstage_file *file, char *data, uint64_t offset,
			       uint64_t length)
{
	return file->source->read(file, data, offset, length);
}

/* Reads the range only if that needs no wait for a disk. It words no error. */
static inline bool ps_file_try_read(struct pinstage_file *file, char *data, uint64_t offset,
				    uint64_t length)
{
	return file->source->try_read && file->source->try_read(file, data, offset, length);
}

/*
 * Copies many short ranges on this thread, if the source has a faster way than a read for each.
 * Without wait it gives up on ranges that seem to need the disk. It words no error: after false the
 * caller reads the ranges.
 */
static inline bool ps_file_gather(struct pinstage_file *file, const struct ps_gathered *ranges,
				  unsigned int count, bool wait)
{
	return file->source->gather && file->source->gather(file, ranges, count, wait);
}

/* Opens the very file that this one reads, for saves in place. The caller releases the writer. */
int ps_file_open_writer(struct pinstage_file *file, struct pinstage_file **writer);

/*
 * These two enclose the saves through such a writer, and its release. Whatever is written between
 * them becomes part of the version that the file is open for.
 */
static inline void ps_file_begin_own_write(struct pinstage_file *file)
{
	file->source->begin_own_write(file);
}

static inline void ps_file_end_own_write(struct pinstage_file *file)
{
	file->source->end_own_write(file);
}

int ps_file_refresh_size(struct pinstage_file *file, uint64_t *bytes);

/*
 * Gives -ERANGE unless the file reaches this far. The source is asked only if the file was last
 * seen to be shorter.
 */
int ps_file_check_range(struct pinstage_file *file, uint64_t offset, uint64_t end);

int ps_file_fail_shrank(const struct pinstage_file *file, uint64_t size, uint64_t end);

/*
 * A load calls this for each of its files, with the time of its submission, before it reads
 * anything. A file that is not open for one version takes the version that it has now.
 */
int ps_file_watch_version(struct pinstage_file *file, uint64_t submitted_at);

/*
 * A load calls this with the time of its launch, after it has read so many bytes, up to end. Gives
 * -ESTALE if the file has been written, and -ENODATA if it has only been cut.
 */
int ps_file_check_version(struct pinstage_file *file, uint64_t launched_at, uint64_t bytes,
			  uint64_t end);

/*
 * Adds a range that the caller has read to the samples that tell versions apart. Only a few ranges
 * are kept.
 */
void ps_file_add_header(struct pinstage_file *file, uint64_t offset, const char *data,
			uint64_t bytes);

static inline bool ps_file_can_map(const struct pinstage_file *file)
{
	return file->source->map;
}

/* Maps a range for reading. The offset is a multiple of the page size. */
int ps_file_map(struct pinstage_file *file, uint64_t offset, uint64_t bytes,
		struct ps_pages *pages);

/* Returns true only if the page at this offset is known not to be cached. */
bool ps_file_cold_at(struct pinstage_file *file, uint64_t offset);

/*
 * Returns the alignment of direct I/O, or 0 if the file has none. The first call opens the file for
 * it.
 */
unsigned int ps_file_open_direct(struct pinstage_file *file);

/* Turns read-ahead off. It is called before the first transfer. */
void ps_file_expect_random(struct pinstage_file *file);

/* Lets a child of fork() read a file that its parent opened. No thread may be using the file. */
void ps_file_inherit(struct pinstage_file *file);

/*
 * Reserves the next range of a sequential file for a user. Only a read may leave a gap before it.
 * Gives -EBUSY if the file has another user, and -ESPIPE if the file cannot get there.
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

/* Returns how many bytes of a finished direct write did not go through the page cache. */
static inline uint64_t ps_request_whole_blocks(const struct ps_request *request)
{
	uint64_t head = ps_min(-request->offset % request->alignment, request->length);

	return ps_round_down(request->length - head, request->alignment);
}

#endif
