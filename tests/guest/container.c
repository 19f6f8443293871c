/* SPDX-License-Identifier: MIT */
/* What a container's runtime takes away: system calls, memory and CPUs. */
#include "guest/memory.h"
#include "guest/storage.h"
#include "support/fault/inject.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* Docker's default profile allows all of these, and many more. */
/* clang-format off */
static const unsigned allowed_calls[] = {
	SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_mincore, SYS_mlock,
	SYS_munlock, SYS_msync, SYS_process_vm_readv,

	SYS_openat, SYS_close, SYS_fcntl, SYS_ioctl, SYS_lseek, SYS_read, SYS_write, SYS_writev,
	SYS_pread64, SYS_pwrite64, SYS_preadv, SYS_pwritev, SYS_preadv2, SYS_pwritev2, SYS_fadvise64,
	SYS_fallocate, SYS_ftruncate, SYS_fsync, SYS_syncfs,

	SYS_fstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs, SYS_faccessat, SYS_faccessat2,
	SYS_readlinkat, SYS_getdents64, SYS_getcwd, SYS_mkdirat, SYS_linkat, SYS_renameat2,
	SYS_unlinkat, SYS_fchmod, SYS_fchown, SYS_getxattr, SYS_listxattr, SYS_fsetxattr,
	SYS_fgetxattr, SYS_fremovexattr,

	SYS_clone, SYS_exit, SYS_exit_group, SYS_futex, SYS_set_robust_list, SYS_rseq, SYS_prctl,
	SYS_getpid, SYS_gettid, SYS_tgkill, SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn,
	SYS_sched_getaffinity, SYS_sched_setaffinity, SYS_sched_yield, SYS_getcpu, SYS_prlimit64,
	SYS_uname, SYS_sysinfo, SYS_getrandom, SYS_eventfd2, SYS_ppoll, SYS_clock_gettime, SYS_clock_nanosleep,
#ifdef __x86_64__
	SYS_access, SYS_mkdir, SYS_poll, SYS_readlink, SYS_renameat, SYS_rmdir, SYS_unlink,
#endif
};
/* clang-format on */

static struct sock_filter *add_rule(struct sock_filter *next, unsigned call, unsigned answer)
{
	*next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1);
	*next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, answer);
	return next;
}

/* Any other call gives EPERM; but clone3 gives ENOSYS, so that the C library uses clone. */
static void filter_like_docker(void)
{
	struct sock_filter filter[2 * COUNT(allowed_calls) + 4] = { BPF_STMT(
		BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)) };
	struct sock_filter *next = add_rule(filter + 1, SYS_clone3, SECCOMP_RET_ERRNO | ENOSYS);

	for (size_t i = 0; i < COUNT(allowed_calls); i++)
		next = add_rule(next, allowed_calls[i], SECCOMP_RET_ALLOW);
	*next = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM);
	CHECK_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		       &(struct sock_fprog){ COUNT(filter), filter }),
		 0);
}

static void *work_under_the_filter(void *workload)
{
	const uint64_t lost =
		PINSTAGE_FALLBACK_URING | PINSTAGE_FALLBACK_PLACEMENT | PINSTAGE_FALLBACK_LOCK;
	struct pinstage_queue_info info;

	limit_locking(64 * KIB);
	filter_like_docker();
	info = queue_info(make_setup_on(open_device_on(1), ONE_LANE).queue);
	CHECK_EQ(info.engine, PINSTAGE_ENGINE_THREADS);
	CHECK_EQ(info.fallbacks, lost);
	FAILS(try_alloc(MIB, REGION_OPTIONS(BOUND_TO(1), STRICT)), EPERM);
	MENTIONS("mbind");
	check_workload(ONE_LANE, workload, DIRECT_OPEN | MAPPED_OPEN);
	scope_close(0);
	return NULL;
}

/* On a thread of its own, since the filter stays and the disk has yet to be unmounted. */
STORAGE_TEST(container, all_works_under_a_filter_like_dockers_and_what_is_lost_is_reported)
{
	pthread_t thread;

	work_on_ext4(16 * MIB);
	CHECK_EQ(pthread_create(&thread, NULL, work_under_the_filter, make_workload()), 0);
	CHECK_EQ(pthread_join(thread, NULL), 0);
}

#define LIMIT (32 * MIB)
#define PART (4 * MIB)

static void stream_the_disk(struct setup setup, uint32_t route, uint64_t fallbacks)
{
	struct pinstage_extent extents[LIMIT / PART + 2];
	struct pinstage_buffer *buffer = make_guarded_buffer(PART);
	struct pinstage_file *file = open_file(DISK, 0);
	struct pinstage_transfer_info info;

	note_case("the disk on route %u", route);
	for (size_t i = 0; i < COUNT(extents); i++)
		extents[i] = range(file, i * PART, buffer, 0, PART);
	setup.options.route = route;
	info = finish(start_load(&setup, extents, COUNT(extents)));
	CHECK_EQ(info.direct_bytes, route == PINSTAGE_ROUTE_AUTO ? info.total_bytes : 0);
	CHECK_EQ(info.fallbacks & ~fallbacks, 0);
	CHECK_LE(queue_info(setup.queue).peak_mapped_bytes, LIMIT / 2);
	CHECK_FILLED(buffer, PART - PAGE, 0, PAGE);
}

GUEST_TEST(container, all_works_on_one_cpu_with_less_memory_than_a_load_has_bytes)
{
	struct setup setup;
	size_t scope;

	work_on_ext4(16 * MIB);
	set_cgroup("cpuset.cpus", "0");
	set_cgroup("memory.max", "32M");
	check_workload(ONE_LANE, make_workload(), DIRECT_OPEN | MAPPED_OPEN);

	setup = make_setup(DEFAULT_QUEUE);
	CHECK_EQ(queue_info(setup.queue).max_lanes, 1);
	scope = scope_open();
	stream_the_disk(setup, PINSTAGE_ROUTE_AUTO, 0);
	scope_close(scope);
	stream_the_disk(setup, PINSTAGE_ROUTE_MAPPED, PINSTAGE_FALLBACK_MAPPED);
}
