/* SPDX-License-Identifier: MIT */
/*
 * A local channel makes one thread's reads and writes of local files. It deals with short results,
 * interruptions and refused direct reads, in the same way on io_uring and on pread.
 */
#ifndef PS_SOURCE_LOCAL_CHANNEL_H
#define PS_SOURCE_LOCAL_CHANNEL_H

#include "source/channels.h"
#include "source/local/file.h"

struct ps_local_channel {
	struct ps_channel base;
	struct ps_ring *ring;	       /* This is NULL where the channel uses pread. */
	struct ps_request_list queued; /* These requests are to be started, or started again. */
};

/* These are operations of the local source. */
int ps_local_open_channel(struct ps_channel *base);
void ps_local_close_channel(struct ps_channel *base);
void ps_local_queue(struct ps_channel *base, struct ps_request *requests, unsigned int count);
bool ps_local_commit(struct ps_channel *base);
unsigned int ps_local_watch(const struct ps_channel *base, struct pollfd *fds, uint64_t *deadline);
void ps_local_forget_files(struct ps_channel *base, const struct pinstage_file *kept);
int ps_local_read(struct pinstage_file *file, char *data, uint64_t offset, uint64_t length);

/* This is what one system call is to do. */
struct ps_syscall {
	struct ps_descriptor *descriptor;
	char *data;
	uint64_t offset;
	uint64_t length;
};

static inline struct ps_syscall ps_next_syscall(const struct ps_request *request)
{
	struct ps_syscall call = { &ps_local(request->file)->buffered,
				   request->data + request->done, request->offset + request->done,
				   request->length - request->done };
	bool direct = request->direct;

	if (direct && request->write) {
		uint64_t head = -call.offset % request->alignment;

		direct = !head && call.length >= request->alignment;
		if (direct)
			call.length = ps_round_down(call.length, request->alignment);
		else if (head)
			call.length = ps_min(call.length, head);
	}
	if (direct)
		call.descriptor = &ps_local(request->file)->direct;
	return call;
}

#endif
