/* SPDX-License-Identifier: MIT */
#include "source/local/ring.h"

#include "base/arith.h"
#include "os/path.h"

#include <liburing.h>
#include <stdlib.h>
#include <unistd.h>

#define DEPTH 64
#define NOT_IN_TABLE (-1)

/* Reads of more files than this seldom contend. A prime spreads ids that are evenly spaced. */
#define TABLE_SIZE 13

/* The kernel may refuse so many submissions for lack of memory, before that is a lasting error. */
#define MAX_REFUSALS 100

/* Registering a file is a system call, which only so long a request earns back by itself. */
#define LONG_REQUEST (256 * PS_KIB)

/*
 * Short ones earn it in a streak. Lanes that share an open file contend for its count of
 * references, and for the position that every buffered read notes in it. With sixteen lanes that
 * takes as long as copying 4 KiB, so a ring registers a file that it has opened again for itself.
 */
#define STREAK_WORTH_REGISTERING 64

struct table_entry {
	const struct pinstage_file *file; /* The file is only ever compared. */
	uint64_t id;			  /* This is the descriptor's id, or 0 in an empty entry. */
	unsigned int users;
	bool scattered;	    /* The latest request was short. */
	uint64_t streak_id; /* The latest requests that fell on this entry had this descriptor. */
	uint64_t streak;
};

struct ps_ring {
	struct io_uring uring;
	unsigned int outstanding; /* So many requests are prepared and not yet completed. */
	const char *fixed;
	uint64_t fixed_bytes;
	bool has_table;
	struct table_entry table[TABLE_SIZE];

	/* The kernel has not taken these requests, oldest first. A broken ring takes no more. */
	struct ps_request_list unsubmitted;
	bool broken;
};

/* IORING_OP_READ came with Linux 5.6, as did the probe. A filter may refuse just the entering. */
static int check_usable(struct io_uring *uring)
{
	struct io_uring_probe *probe = io_uring_get_probe_ring(uring);
	bool can = probe && io_uring_opcode_supported(probe, IORING_OP_READ);

	io_uring_free_probe(probe);
	return can ? io_uring_get_events(uring) : -ENOSYS;
}

int ps_ring_open(struct ps_ring **out)
{
	struct ps_ring *ring = calloc(1, sizeof(*ring));
	int empty[TABLE_SIZE];
	int err;

	if (!ring)
		return ps_fail_memory();
	err = io_uring_queue_init(DEPTH, &ring->uring, 0);
	if (!err && (err = check_usable(&ring->uring)))
		io_uring_queue_exit(&ring->uring);
	if (err) {
		free(ring);
		return ps_fail_errno(-err,
				     "io_uring was refused (allow it in the seccomp profile "
				     "and kernel.io_uring_disabled, or use the threads engine)");
	}
	io_uring_ring_dontfork(&ring->uring);
	for (int i = 0; i < TABLE_SIZE; i++)
		empty[i] = -1;
	ring->has_table = io_uring_register_files(&ring->uring, empty, TABLE_SIZE) == 0;
	TAILQ_INIT(&ring->unsubmitted);
	*out = ring;
	return 0;
}

void ps_ring_close(struct ps_ring *ring)
{
	if (!ring)
		return;
	/* A ring dies in the background, and until then counts against RLIMIT_MEMLOCK. */
	if (ring->fixed)
		io_uring_unregister_buffers(&ring->uring);
	io_uring_queue_exit(&ring->uring);
	free(ring);
}

bool ps_ring_register(struct ps_ring *ring, char *data, uint64_t bytes)
{
	struct iovec memory = { .iov_base = data, .iov_len = bytes };

	if (io_uring_register_buffers(&ring->uring, &memory, 1))
		return false;
	ring->fixed = data;
	ring->fixed_bytes = bytes;
	return true;
}

int ps_ring_fd(const struct ps_ring *ring)
{
	return ring->uring.ring_fd;
}

unsigned int ps_ring_outstanding(const struct ps_ring *ring)
{
	return ring ? ring->outstanding : 0;
}

bool ps_ring_full(const struct ps_ring *ring)
{
	return ring->outstanding == DEPTH;
}

static bool set_entry(struct ps_ring *ring, int index, int fd, uint64_t id)
{
	bool set = io_uring_register_files_update(&ring->uring, (unsigned int)index, &fd, 1) == 1;

	/* A failed update may have emptied the entry. */
	ring->table[index].id = set ? id : 0;
	return set;
}

/* The table keeps the file open, so the new descriptor goes at once. */
static bool set_entry_reopened(struct ps_ring *ring, int index, const struct ps_local_file *file)
{
	int fd = ps_fd_budget_open(PS_FD_PATH(file->buffered.fd), O_RDONLY, false);
	bool set;

	if (fd < 0)
		return set_entry(ring, index, file->buffered.fd, file->buffered.id);
	if (file->random)
		posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
	set = set_entry(ring, index, fd, file->buffered.id);
	close(fd);
	ps_fd_budget_give_back();
	return set;
}

/* A registered file outlives its descriptor for a moment, so one being written is left out. */
static bool register_if_worthwhile(struct ps_ring *ring, int index,
				   const struct ps_request *request,
				   const struct ps_descriptor *descriptor)
{
	const struct table_entry *entry = &ring->table[index];
	const struct ps_local_file *file = ps_local(request->file);
	bool is_short = request->length < LONG_REQUEST;

	if (!ring->has_table || entry->users || file->base.output ||
	    (is_short && entry->streak < STREAK_WORTH_REGISTERING))
		return false;
	if (is_short && descriptor == &file->buffered)
		return set_entry_reopened(ring, index, file);
	return set_entry(ring, index, descriptor->fd, descriptor->id);
}

static int find_entry(struct ps_ring *ring, const struct ps_request *request,
		      const struct ps_descriptor *descriptor)
{
	int index = (int)(descriptor->id % TABLE_SIZE);
	struct table_entry *entry = &ring->table[index];

	entry->streak = entry->streak_id == descriptor->id ? entry->streak + 1 : 1;
	entry->streak_id = descriptor->id;
	if (entry->id != descriptor->id &&
	    !register_if_worthwhile(ring, index, request, descriptor))
		return NOT_IN_TABLE;
	entry->file = request->file;
	entry->scattered = request->length < LONG_REQUEST;
	entry->users++;
	return index;
}

static void fill_sqe(struct ps_ring *ring, struct io_uring_sqe *sqe, struct ps_request *request,
		     struct ps_syscall call)
{
	static const int opcodes[2][2] = { { IORING_OP_READ, IORING_OP_READ_FIXED },
					   { IORING_OP_WRITE, IORING_OP_WRITE_FIXED } };
	bool fixed = (uintptr_t)request->data - (uintptr_t)ring->fixed < ring->fixed_bytes;
	bool registered = request->table_index != NOT_IN_TABLE;

	io_uring_prep_rw(opcodes[request->write][fixed], sqe,
			 registered ? request->table_index : call.descriptor->fd, call.data,
			 (unsigned int)call.length, call.offset);
	sqe->buf_index = 0;
	io_uring_sqe_set_flags(sqe, registered ? IOSQE_FIXED_FILE : 0);
	io_uring_sqe_set_data(sqe, request);
}

void ps_ring_prepare(struct ps_ring *ring, struct ps_request *request)
{
	struct ps_syscall call = ps_next_syscall(request);

	request->table_index = find_entry(ring, request, call.descriptor);
	if (!ring->broken)
		fill_sqe(ring, io_uring_get_sqe(&ring->uring), request, call);
	TAILQ_INSERT_TAIL(&ring->unsubmitted, request, link);
	ring->outstanding++;
}

/*
 * Entries that the kernel has not taken cannot be withdrawn, and it would take them with the next
 * submission. So after a lasting error the ring is never entered again, and they come back
 * cancelled.
 */
void ps_ring_submit(struct ps_ring *ring)
{
	for (int refusals = 0; !ring->broken && !TAILQ_EMPTY(&ring->unsubmitted);) {
		int taken = io_uring_submit(&ring->uring);

		if (taken <= 0 && taken != -EINTR)
			ring->broken = (taken && taken != -EAGAIN) || ++refusals == MAX_REFUSALS;
		for (; taken > 0; taken--) {
			struct ps_request *request = TAILQ_FIRST(&ring->unsubmitted);

			TAILQ_REMOVE(&ring->unsubmitted, request, link);
		}
	}
}

struct ps_request *ps_ring_complete(struct ps_ring *ring, int64_t *result)
{
	struct ps_request *request;
	struct io_uring_cqe *cqe;

	if (io_uring_peek_batch_cqe(&ring->uring, &cqe, 1)) {
		request = io_uring_cqe_get_data(cqe);
		*result = cqe->res;
		io_uring_cqe_seen(&ring->uring, cqe);
	} else if (ring->broken && (request = TAILQ_FIRST(&ring->unsubmitted))) {
		TAILQ_REMOVE(&ring->unsubmitted, request, link);
		*result = -ECANCELED;
	} else {
		return NULL;
	}
	if (request->table_index != NOT_IN_TABLE)
		ring->table[request->table_index].users--;
	ring->outstanding--;
	return request;
}

void ps_ring_forget_files(struct ps_ring *ring, const struct pinstage_file *kept)
{
	for (int i = 0; ring && i < TABLE_SIZE; i++) {
		struct table_entry *entry = &ring->table[i];

		if (!kept)
			entry->streak = 0;
		if (entry->id && !entry->users && entry->file != kept &&
		    !(kept && entry->scattered))
			set_entry(ring, i, -1, 0);
	}
}
