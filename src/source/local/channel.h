/* SPDX-License-Identifier: MIT */
/*
 * Reads and writes for one thread, in three steps: queue, commit, reap. A request is reaped only
 * when it is whole or has failed. Short results, interruptions and refused direct reads are dealt
 * with here, the same way on io_uring and on pread.
 */
#ifndef PS_SOURCE_LOCAL_CHANNEL_H
#define PS_SOURCE_LOCAL_CHANNEL_H

#include "base/arith.h"
#include "source/local/file.h"

#include <poll.h>
#include <sys/queue.h>

struct ps_request {
	struct pinstage_file *file;
	char *data;
	uint64_t offset;
	uint64_t length;
	uint64_t needed; /* a direct read is rounded up, and the file may end after this much */
	bool write;
	/* Cleared if that is refused. Of a write, which need not be aligned but must be so alike in
	 * memory and in the file, only the whole blocks are direct. */
	bool direct;
	bool from_mapping; /* copy it out of the file's mapping */
	void *owner;
	const atomic_bool *unwanted; /* or NULL. Once set, it ends with ECANCELED, unstarted */

	uint64_t done;
	int errnum; /* ENODATA for the end of the file */

	/* The engine's. */
	unsigned int alignment; /* if it is direct */
	int table_index;
	unsigned int retries; /* since a byte last moved */
	TAILQ_ENTRY(ps_request) link;
};

TAILQ_HEAD(ps_request_list, ps_request);

struct ps_engine {
	struct ps_ring *ring;		 /* NULL on the pread engine */
	struct ps_request_list queued;	 /* to be started, or started again for the rest */
	struct ps_request_list stalled;	 /* sequential, and their files are not ready */
	struct ps_request_list finished; /* to be reaped */
};

/* The pread engine, until a ring is opened into engine->ring. */
void ps_engine_init(struct ps_engine *engine);

/* Every request must have been reaped. */
void ps_engine_destroy(struct ps_engine *engine);

/* A sequential file can have one request at a time. */
void ps_engine_queue(struct ps_engine *engine, struct ps_request *request);

/* Starts what is queued and collects what is over. May wait for a disk, never for a pipe. */
void ps_engine_commit(struct ps_engine *engine);

struct ps_request *ps_engine_reap(struct ps_engine *engine);

/* Ends a request with ECANCELED if it is waiting for a pipe. Any other will end by itself. */
void ps_engine_cancel(struct ps_engine *engine, const struct ps_request *request);

/* Whether another commit or reap has work to do at once. */
bool ps_engine_ready(const struct ps_engine *engine);

/* What to poll until then: at most one entry, plus one for each sequential request. */
unsigned int ps_engine_watch(const struct ps_engine *engine, struct pollfd *fds);

/* One buffered read of a file that can seek, on this thread. */
int ps_file_read(struct pinstage_file *file, char *data, uint64_t offset, uint64_t length);

/* Takes a system call's errno, or 0 if it moved nothing. A disk's own ENODATA is a bad sector. */
static inline void ps_request_fail(struct ps_request *request, int errnum)
{
	if (errnum)
		request->errnum = errnum == ENODATA ? EIO : errnum;
	else
		request->errnum = request->write ? ENOSPC : ENODATA;
}

/* Words the failure of a reaped request, if it failed. */
int ps_request_result(const struct ps_request *request);

/* What one system call is to do. */
struct ps_step {
	struct ps_descriptor *descriptor;
	char *data;
	uint64_t offset;
	uint64_t length;
};

static inline struct ps_step ps_request_step(const struct ps_request *request)
{
	struct ps_step step = { &request->file->buffered, request->data + request->done,
				request->offset + request->done, request->length - request->done };
	bool direct = request->direct;

	if (direct && request->write) {
		uint64_t head = -step.offset % request->alignment;

		direct = !head && step.length >= request->alignment;
		if (direct)
			step.length = ps_round_down(step.length, request->alignment);
		else if (head)
			step.length = ps_min(step.length, head);
	}
	if (direct)
		step.descriptor = &request->file->direct;
	return step;
}

/* Of a direct write that is over, the bytes that did not go through the page cache. */
static inline uint64_t ps_request_whole_blocks(const struct ps_request *request)
{
	uint64_t head = ps_min(-request->offset % request->alignment, request->length);

	return ps_round_down(request->length - head, request->alignment);
}

#endif
