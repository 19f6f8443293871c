/* SPDX-License-Identifier: MIT */
#include "os/populate.h"

#include "base/arith.h"
#include "base/error.h"
#include "base/thread.h"
#include "os/limits.h"
#include "os/memory_budget.h"

#include <linux/futex.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

/* Clearing this much takes some twenty times as long as starting a thread. */
#define CHUNK (8 * PS_MIB)

/* Far fewer threads than this use up the memory's bandwidth. */
#define MAX_THREADS 32

struct job {
	const struct ps_population *population;
	uint64_t chunk;
	cpu_set_t cpus;
	_Atomic uint64_t next;
	_Atomic uint64_t remaining; /* No thread has begun to touch this many bytes. */
	atomic_int err;
	/* The thread that sets err writes this, and it is read once all have ended. */
	struct ps_error error;
};

/* The kernel ors a word with 0, and fails where the process would be killed. */
static int write_through_futex(struct ps_pages pages)
{
	uint32_t unwatched = 0;

	for (uint64_t at = 0; at < pages.bytes; at += ps_page_size())
		if (syscall(SYS_futex, &unwatched, FUTEX_WAKE_OP_PRIVATE, 0, NULL, pages.data + at,
			    FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 0)) < 0)
			return errno;
	return 0;
}

/* The kernel compares a word with 0, and wakes and moves no waiter. */
static int read_through_futex(struct ps_pages pages)
{
	uint64_t page = ps_page_size();
	uint32_t unwatched = 0;

	for (uint64_t at = 0; at < pages.bytes; at += page)
		if (syscall(SYS_futex, pages.data + at, FUTEX_CMP_REQUEUE_PRIVATE, 0, NULL,
			    &unwatched, 0) < 0 &&
		    errno != EAGAIN)
			return errno;
	return 0;
}

/* Before Linux 6.9, either advice tries for ever to read a page that gives an I/O error. */
static bool advice_can_hang(void)
{
	struct utsname kernel;

	return uname(&kernel) || strverscmp(kernel.release, "6.9") < 0;
}

/* Linux knows the advice from 5.14, and refuses it only for a device's memory, without faults. */
static int ask_kernel(struct ps_pages pages, enum ps_touch touch)
{
	bool writing = touch != PS_TOUCH_READ;
	int advice = writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;

	if (touch != PS_TOUCH_WRITE && advice_can_hang())
		return writing ? write_through_futex(pages) : read_through_futex(pages);
	if (madvise(pages.data, pages.bytes, advice) == 0)
		return 0;
	if (errno != EINVAL)
		return errno;
	return writing && madvise(pages.data, 0, advice) ? write_through_futex(pages) : 0;
}

/*
 * A fault locks one mapping. MADV_POPULATE_WRITE holds the lock of the whole address space while
 * it clears pages, so that any thread's mmap() would make the others do so one after another.
 */
int ps_touch(struct ps_pages pages, enum ps_touch touch)
{
	uint64_t page = ps_page_size();
	int errnum = touch == PS_TOUCH_FRESH ? 0 : ask_kernel(pages, touch);

	for (uint64_t at = 0; touch == PS_TOUCH_FRESH && at < pages.bytes; at += page)
		((volatile char *)pages.data)[at] = 0;
	if (errnum == EFAULT)
		return ps_fail(
			EFAULT,
			"some pages at %p cannot be faulted in; check that their file reaches "
			"that far and can be read",
			(void *)pages.data);
	return errnum ? ps_fail_errno(errnum, "cannot fault in the pages at %p", (void *)pages.data)
		      : 0;
}

static void note_failure(struct job *job, int err)
{
	int none = 0;

	if (err && atomic_compare_exchange_strong(&job->err, &none, err))
		ps_error_save(&job->error, err);
}

/* Returns how many of the new bytes lie at or after an offset. New bytes are taken to come last. */
static uint64_t new_from(const struct ps_population *population, uint64_t offset)
{
	uint64_t bytes = population->pages.bytes;

	return ps_min(population->new_bytes, bytes - ps_min(offset, bytes));
}

/* Other processes may be taking the same room, so one thread keeps looking at what is left. */
static void touch_chunks(struct job *job, bool watchful)
{
	const struct ps_population *population = job->population;
	struct ps_pages all = population->pages;
	uint64_t at;

	while ((at = atomic_fetch_add(&job->next, job->chunk)) < all.bytes) {
		struct ps_pages chunk = { all.data + at, ps_min(job->chunk, all.bytes - at) };

		if (!job->err && watchful && at && population->new_bytes == all.bytes)
			note_failure(job, ps_memory_budget_check_remaining(population->placement,
									   &job->remaining));
		job->remaining -= chunk.bytes;
		if (!job->err)
			note_failure(job, ps_touch(chunk, population->touch));
		ps_memory_budget_unclaim(new_from(population, at) -
					 new_from(population, at + chunk.bytes));
	}
}

static void *run_helper(void *argument)
{
	struct job *job = argument;

	pthread_setname_np(pthread_self(), "pinstage-touch");
	if (CPU_COUNT(&job->cpus))
		sched_setaffinity(0, sizeof(job->cpus), &job->cpus);
	touch_chunks(job, false);
	return NULL;
}

/* Without a policy a page comes from the node that touches it, so helpers stay on the caller's. */
static unsigned int count_helpers(struct job *job)
{
	struct ps_placement placement = job->population->placement;
	uint64_t count = ps_min(job->population->pages.bytes / job->chunk, MAX_THREADS);
	unsigned int here;

	if (count < 2 || sched_getaffinity(0, sizeof(job->cpus), &job->cpus))
		return 0;
	if (placement.node == PS_NO_NODE && placement.policy == PINSTAGE_PLACEMENT_NEAR &&
	    getcpu(NULL, &here) == 0)
		placement.node = (int)here;
	ps_node_narrow(placement.node, &job->cpus, 1);
	count = ps_min(count, ps_min((uint64_t)CPU_COUNT(&job->cpus), ps_cpus_usable()));
	return (unsigned int)count - 1;
}

int ps_populate(const struct ps_population *population)
{
	struct job job = {
		.population = population,
		.chunk = ps_max(CHUNK, population->unit),
		.remaining = population->pages.bytes,
	};
	unsigned int wanted = count_helpers(&job), started = 0;
	pthread_t helpers[MAX_THREADS];
	int err = ps_memory_budget_claim(population->placement, population->new_bytes);

	if (err)
		return err;
	while (started < wanted && ps_thread_start(&helpers[started], run_helper, &job) == 0)
		started++;
	touch_chunks(&job, true);
	while (started)
		pthread_join(helpers[--started], NULL);
	return ps_error_raise(&job.error);
}
