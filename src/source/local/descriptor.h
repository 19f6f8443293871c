/* SPDX-License-Identifier: MIT */
/*
 * The process has one budget for the library's descriptors: half of RLIMIT_NOFILE. A cached
 * descriptor is closed when the budget needs its place, unless it is held. A hold lasts for a few
 * system calls, and a thread that has one hold never waits for another.
 */
#ifndef PS_SOURCE_LOCAL_DESCRIPTOR_H
#define PS_SOURCE_LOCAL_DESCRIPTOR_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct ps_descriptor {
	/* Unlike the number, the id is never reused, so a ring can tell what it has registered. */
	uint64_t id;
	bool cached;
	/*
	 * The number is -1 if there is none. A cached descriptor's is valid only while it is held.
	 */
	int fd;

	/* Only a cached descriptor uses the rest. The budget's lock guards all but the holds. */
	atomic_int holds; /* The count is negative while the descriptor is closed. */
	uint64_t inode;
	bool inherited;
	TAILQ_ENTRY(ps_descriptor) link;
};

/* A cached descriptor starts closed, so its fd must be -1. */
void ps_descriptor_init(struct ps_descriptor *descriptor, int fd, bool cached);

/* Returns false for a cached descriptor that is closed. */
bool ps_descriptor_try_hold(struct ps_descriptor *descriptor);

static inline void ps_descriptor_release(struct ps_descriptor *descriptor)
{
	if (descriptor->cached)
		atomic_fetch_sub_explicit(&descriptor->holds, 1, memory_order_release);
}

/* Closes a descriptor for good. Nobody may be holding it. */
void ps_descriptor_close(struct ps_descriptor *descriptor);

/*
 * Opens a path in a place of the budget, and gives the new descriptor or a negative errno, which it
 * does not word. If every place is held it waits, or else gives -EBUSY. The caller passes the
 * descriptor to ps_descriptor_install(), or calls ps_fd_budget_give_back().
 */
int ps_fd_budget_open(const char *path, int flags, bool wait);
void ps_fd_budget_give_back(void);

/* Leaves the cached descriptor open and held. If another thread was faster, fd is closed. */
void ps_descriptor_install(struct ps_descriptor *descriptor, int fd, uint64_t inode);

/* Counts descriptors of the library's that cannot be closed on demand, or takes them off. */
void ps_fd_budget_count_fixed(int count);

/* Closes the descriptors that a lowered limit no longer allows. The check costs one system call. */
void ps_fd_budget_trim(void);

#endif
