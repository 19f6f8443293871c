/* SPDX-License-Identifier: MIT */
#include "doctor/probe.h"

#include <errno.h>
#include <liburing.h>
#include <numaif.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/*
 * A probe returns 0 or an errno. One that needs memory maps the bytes, and touches at most a page.
 */
typedef int probe(uint64_t bytes);

/* Tries what a lane needs: all three system calls, and IORING_OP_READ. */
static int use_ring(struct io_uring *ring)
{
	struct io_uring_probe *operations;
	bool reads;
	int taken;

	/* Kernels before 5.6 have neither that operation nor the means to ask for it. */
	operations = io_uring_get_probe_ring(ring);
	reads = operations && io_uring_opcode_supported(operations, IORING_OP_READ);
	io_uring_free_probe(operations);
	if (!reads)
		return ENOSYS;
	io_uring_prep_nop(io_uring_get_sqe(ring));
	taken = io_uring_submit(ring);
	return taken < 0 ? -taken : 0;
}

static int try_uring(uint64_t bytes)
{
	struct io_uring ring;
	int errnum = -io_uring_queue_init(1, &ring, 0);

	(void)bytes;
	if (errnum)
		return errnum;
	errnum = use_ring(&ring);
	io_uring_queue_exit(&ring);
	return errnum;
}

/* A call that reaches the kernel is told that its descriptor is bad. */
static int try_uring_enter(uint64_t bytes)
{
	(void)bytes;
	return syscall(__NR_io_uring_enter, -1, 0, 0, 0, NULL, 0) && errno != EBADF ? errno : 0;
}

static void *map_untouched(uint64_t bytes)
{
	return mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

/* Locking on fault counts against the limit and takes no memory. Sanitizers replace mlock(). */
static int try_mlock(uint64_t bytes)
{
	void *data = map_untouched(bytes);
	int errnum = 0;

	if (data == MAP_FAILED)
		return errno;
	if (syscall(SYS_mlock, data, 1) || mlock2(data, bytes, MLOCK_ONFAULT))
		errnum = errno;
	munmap(data, bytes);
	return errnum;
}

static int try_mbind(uint64_t bytes)
{
	void *data = map_untouched(bytes);
	int errnum;

	if (data == MAP_FAILED)
		return errno;
	errnum = mbind(data, bytes, MPOL_PREFERRED, NULL, 0, 0) ? errno : 0;
	munmap(data, bytes);
	return errnum;
}

/* A probe runs in a child, since a seccomp filter may kill the caller, as systemd's do. */
static int run_in_child(probe *attempt, uint64_t bytes)
{
	pid_t child = fork();
	int status = 0;

	if (child < 0)
		return attempt(bytes);
	if (child == 0) {
		prctl(PR_SET_DUMPABLE, 0);
		_exit(attempt(bytes));
	}
	while (waitpid(child, &status, 0) < 0)
		if (errno != EINTR)
			return errno;
	return WIFEXITED(status) ? WEXITSTATUS(status) : PROBE_KILLED;
}

static bool in_group(int64_t group)
{
	return group >= 0 && (getegid() == group || group_member((gid_t)group));
}

struct probe_facts probe_system(const struct kernel_facts *kernel, uint64_t bytes_to_lock)
{
	struct probe_facts probes = { .in_uring_group = in_group(kernel->uring_group),
				      .online_cpus = (unsigned int)sysconf(_SC_NPROCESSORS_ONLN) };
	struct rlimit memlock = { 0 };

	getrlimit(RLIMIT_MEMLOCK, &memlock);
	probes.memlock_soft = memlock.rlim_cur == RLIM_INFINITY ? NO_LIMIT : memlock.rlim_cur;
	probes.memlock_hard = memlock.rlim_max == RLIM_INFINITY ? NO_LIMIT : memlock.rlim_max;

	/* If SIGCHLD was inherited as ignored, children would leave no status. */
	signal(SIGCHLD, SIG_DFL);
	probes.uring = run_in_child(try_uring, 0);
	probes.uring_enter = run_in_child(try_uring_enter, 0);
	probes.mlock = run_in_child(try_mlock, bytes_to_lock);
	probes.mbind = run_in_child(try_mbind, 1);
	return probes;
}

const char *probe_error(int result)
{
	return result == PROBE_KILLED ? "Fatal to the process" : strerror(result);
}
