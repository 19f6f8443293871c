/* SPDX-License-Identifier: MIT */
#include "source/local/file_times.h"

#include "base/thread.h"
#include "os/path.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <unistd.h>

/* The kernel stamps files by a clock that moves in ticks of up to this length. */
#define LONGEST_TICK (10000 * PS_MICROSECOND)

/* Some filesystems keep whole seconds, and FAT only even ones. */
#define COARSEST_STAMP (2 * PS_SECOND)

/* The kernel writes a dirty page back within about half of this time. */
#define LONGEST_DIRTY (70 * PS_SECOND)

static uint64_t stamping_clock(void)
{
	return ps_read_clock(CLOCK_REALTIME_COARSE);
}

/*
 * Returns whether a tick has come after this time of ps_now(). Ticks can be late, as in a virtual
 * machine on a busy host, so the time that has passed does not tell.
 */
static bool has_ticked_after(uint64_t time)
{
	return ps_read_clock(CLOCK_MONOTONIC_COARSE) > time;
}

bool ps_times_too_coarse(const struct ps_file_status *status)
{
	return status->changed_ns % PS_SECOND == 0 &&
	       stamping_clock() - status->changed_ns < COARSEST_STAMP;
}

/*
 * Returns how far this kernel's clock may be past a stamp while a write still gets it. A server, or
 * the host of a sandbox, has ticks of its own, and exFAT rounds times down to 10 ms.
 */
static uint64_t stamp_lag(int64_t filesystem)
{
	switch (filesystem) {
	case BTRFS_SUPER_MAGIC:
	case EXT4_SUPER_MAGIC:
	case OVERLAYFS_SUPER_MAGIC:
	case RAMFS_MAGIC:
	case TMPFS_MAGIC:
	case XFS_SUPER_MAGIC:
		return 0;
	default:
		return LONGEST_TICK;
	}
}

/* A stamp that is far in the future says nothing of when it was made, and is not waited for. */
static void outwait_tick(int64_t filesystem, uint64_t changed_ns, uint64_t since)
{
	while (stamping_clock() <= changed_ns + stamp_lag(filesystem) &&
	       changed_ns <= ps_read_clock(CLOCK_REALTIME) + LONGEST_TICK &&
	       !has_ticked_after(since + LONGEST_TICK))
		ps_take_nap(ps_now() - since);
}

void ps_outwait_stamp(const struct ps_file_stamp *stamp, uint64_t since)
{
	const struct ps_file_status status = { .changed_ns = stamp->changed_ns };

	outwait_tick(stamp->filesystem, stamp->changed_ns, since);
	while (ps_times_too_coarse(&status) && !has_ticked_after(since + COARSEST_STAMP))
		ps_take_nap(ps_now() - since);
}

/*
 * Two kinds of write would not move the times: one within the same tick as the last write, and one
 * that has moved them already and is still copying. Seeking data takes the inode's lock on local
 * filesystems, and so waits for the second kind. A seek past the end leaves the descriptor's
 * position alone.
 */
void ps_outwait_writes(const struct ps_local_file *file, int fd, uint64_t changed_ns)
{
	outwait_tick(file->filesystem, changed_ns, ps_now());
	if (!file->on_fuse)
		lseek(fd, INT64_MAX, SEEK_DATA);
}

/*
 * Only a file that nobody has open for writing can be leased. A writer who comes in that moment
 * raises a signal, so one is chosen that is ignored by default.
 */
static bool may_have_writer(int file_fd)
{
	int fd = open(PS_FD_PATH(file_fd), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	bool written;

	if (fd < 0)
		return false;
	written = fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) &&
		  errno == EAGAIN;
	fcntl(fd, F_SETLEASE, F_UNLCK); /* a child of fork() may share the descriptor by now */
	close(fd);
	return written;
}

/*
 * A store through a shared mapping moves the times only if its page was clean. Starting to write
 * the dirty pages back makes them so.
 */
void ps_expose_writes(const struct ps_local_file *file, int fd, uint64_t changed_ns)
{
	ps_outwait_writes(file, fd, changed_ns);
	if (!file->in_memory && !file->on_fuse && stamping_clock() - changed_ns < LONGEST_DIRTY &&
	    may_have_writer(fd))
		sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE);
}
