/* SPDX-License-Identifier: MIT */
#include "source/local/descriptor.h"

#include "base/arith.h"
#include "base/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define CLOSED (-1)

/*
 * This holds however high the limit is. Each open file takes kernel memory, and slows every fork.
 */
#define MAX_OPEN UINT64_C(32768)

/*
 * Beyond this many, descriptors move up to numbers above the program's half. The limit is one on
 * numbers, so a program that lowers it has its half at once, and select(2) goes on working.
 */
#define FEW_OPEN 16

/* The budget's lock guards its other members. No other lock is taken under it. */
static struct {
	pthread_mutex_t lock;
	TAILQ_HEAD(, ps_descriptor) open; /* These are the cached ones, oldest first. */
	atomic_ulong places;		  /* This also counts descriptors that are being opened. */
	atomic_int fixed;
	/*
	 * The ceiling is what fitted when the program proved to need more than its half. It holds
	 * while the limit stays the same.
	 */
	uint64_t ceiling;
	uint64_t ceiling_limit;
} budget = { .lock = PTHREAD_MUTEX_INITIALIZER, .open = TAILQ_HEAD_INITIALIZER(budget.open) };

static void lock_for_fork(void)
{
	pthread_mutex_lock(&budget.lock);
}

static void unlock_budget(void)
{
	pthread_mutex_unlock(&budget.lock);
}

/* The threads that held descriptors, or were opening them, do not exist in the child. */
static void reset_in_child(void)
{
	struct ps_descriptor *descriptor;

	budget.places = 0;
	TAILQ_FOREACH(descriptor, &budget.open, link) {
		descriptor->holds = 0;
		descriptor->inherited = true;
		budget.places++;
	}
	unlock_budget();
}

static void install_fork_handlers(void)
{
	pthread_atfork(lock_for_fork, unlock_budget, reset_in_child);
}

static void lock_budget(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install_fork_handlers);
	pthread_mutex_lock(&budget.lock);
}

static uint64_t half_of_limit(void)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	return ps_min(limit.rlim_cur / 2, MAX_OPEN);
}

static uint64_t places_allowed_locked(uint64_t half)
{
	uint64_t allowed = half - ps_min(half, (uint64_t)budget.fixed);

	if (budget.ceiling_limit != half || !budget.places)
		budget.ceiling = UINT64_MAX;
	return ps_max(ps_min(allowed, budget.ceiling), 1);
}

/* A child may have closed what it inherited, and have another file at that number by now. */
static bool is_still_ours(const struct ps_descriptor *descriptor)
{
	struct stat status;

	return !descriptor->inherited ||
	       (fstat(descriptor->fd, &status) == 0 && status.st_ino == descriptor->inode);
}

/* Lets go of the lock meanwhile, since closing can wait for a file server. */
static void close_locked(struct ps_descriptor *descriptor)
{
	int fd = is_still_ours(descriptor) ? descriptor->fd : -1;

	TAILQ_REMOVE(&budget.open, descriptor, link);
	unlock_budget();
	if (fd >= 0)
		close(fd);
	lock_budget();
	budget.places--;
}

/* Returns false if every descriptor is held. */
static bool close_oldest_locked(void)
{
	struct ps_descriptor *descriptor;

	TAILQ_FOREACH(descriptor, &budget.open, link) {
		int idle = 0;

		if (atomic_compare_exchange_strong(&descriptor->holds, &idle, CLOSED)) {
			close_locked(descriptor);
			return true;
		}
	}
	return false;
}

static bool take_place(uint64_t half)
{
	bool room = true;

	lock_budget();
	while (room && budget.places >= places_allowed_locked(half))
		room = close_oldest_locked();
	budget.places += room;
	unlock_budget();
	return room;
}

/*
 * Gives the place back, and leaves the program half of the cache's descriptors. Returns false if
 * the cache had none.
 */
static bool yield_to_program(uint64_t half)
{
	bool had_some;

	lock_budget();
	had_some = --budget.places > 0;
	budget.ceiling = budget.places / 2;
	budget.ceiling_limit = half;
	unlock_budget();
	return had_some;
}

static int move_up(int fd, uint64_t half)
{
	int moved = budget.places > FEW_OPEN ? fcntl(fd, F_DUPFD_CLOEXEC, (int)half) : -1;

	if (moved < 0)
		return fd;
	close(fd);
	return moved;
}

int ps_fd_budget_open(const char *path, int flags, bool wait)
{
	for (uint64_t since = ps_now();;) {
		uint64_t half = half_of_limit();
		int fd, errnum;

		if (!take_place(half)) {
			if (!wait)
				return -EBUSY;
			ps_take_nap(ps_now() - since);
			continue;
		}
		fd = open(path, flags | O_CLOEXEC | O_NOCTTY);
		if (fd >= 0)
			return move_up(fd, half);
		errnum = errno;
		if (errnum != EMFILE && errnum != ENFILE)
			ps_fd_budget_give_back();
		else if (yield_to_program(half))
			continue;
		return -errnum;
	}
}

void ps_fd_budget_give_back(void)
{
	budget.places--;
}

void ps_fd_budget_count_fixed(int count)
{
	budget.fixed += count;
}

void ps_fd_budget_trim(void)
{
	uint64_t half;

	if (budget.places <= 1)
		return;
	half = half_of_limit();
	if (budget.places + (uint64_t)budget.fixed <= half)
		return;
	lock_budget();
	while (budget.places > places_allowed_locked(half) && close_oldest_locked())
		;
	unlock_budget();
}

void ps_descriptor_init(struct ps_descriptor *descriptor, int fd, bool cached)
{
	static _Atomic uint64_t last_id;

	descriptor->id = ++last_id;
	descriptor->fd = fd;
	descriptor->cached = cached;
	descriptor->holds = CLOSED;
}

bool ps_descriptor_try_hold(struct ps_descriptor *descriptor)
{
	int holds;

	if (!descriptor->cached)
		return true;
	holds = atomic_load_explicit(&descriptor->holds, memory_order_relaxed);
	while (holds != CLOSED)
		if (atomic_compare_exchange_weak(&descriptor->holds, &holds, holds + 1))
			return true;
	return false;
}

void ps_descriptor_install(struct ps_descriptor *descriptor, int fd, uint64_t inode)
{
	bool beaten;

	lock_budget();
	beaten = ps_descriptor_try_hold(descriptor);
	if (!beaten) {
		descriptor->fd = fd;
		descriptor->inode = inode;
		descriptor->inherited = false;
		descriptor->holds = 1;
		TAILQ_INSERT_TAIL(&budget.open, descriptor, link);
	}
	unlock_budget();
	if (beaten) {
		close(fd);
		ps_fd_budget_give_back();
	}
}

void ps_descriptor_close(struct ps_descriptor *descriptor)
{
	if (!descriptor->cached) {
		if (descriptor->fd >= 0)
			close(descriptor->fd);
		return;
	}
	lock_budget();
	if (atomic_exchange(&descriptor->holds, CLOSED) != CLOSED)
		close_locked(descriptor);
	unlock_budget();
}
