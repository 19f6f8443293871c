/* SPDX-License-Identifier: MIT */
/* Memory, threads and system calls that are refused. */
#include "support/fault/inject.h"

#include "support/harness/check.h"
#include "support/harness/scope.h"
#include "support/harness/usage.h"

#include <liburing.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

void *__real_mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset);
int __real_munmap(void *address, size_t length);
int __real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
			  void *argument);
FILE *__real_fopen(const char *path, const char *mode);
__typeof__(__real_fopen) __wrap_fopen;
__typeof__(__real_mmap) __wrap_mmap;
__typeof__(__real_munmap) __wrap_munmap;
__typeof__(__real_pthread_create) __wrap_pthread_create;

static _Atomic int64_t mapping_limit; /* 0 for none */
static atomic_bool threads_refused;
static atomic_uint threads_wanted;
static _Thread_local void (*reading_hook)(void);

static void stop_limiting(void *unused)
{
	(void)unused;
	mapping_limit = 0;
}

void limit_mappings(uint64_t bytes)
{
	mapping_limit = usage_now().mapped_bytes + (int64_t)bytes;
	own(NULL, stop_limiting);
}

static bool over_the_limit(size_t length)
{
	if (!mapping_limit || usage_now().mapped_bytes + (int64_t)length <= mapping_limit)
		return false;
	errno = ENOMEM;
	return true;
}

void *__wrap_mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	void *mapping = call_fails(ALLOCATION, ENOMEM) || over_the_limit(length)
				? MAP_FAILED
				: __real_mmap(address, length, protection, flags, fd, offset);

	if (mapping != MAP_FAILED && !(flags & MAP_FIXED))
		usage_count_mapping(length, 1);
	return mapping;
}

int __wrap_munmap(void *address, size_t length)
{
	int result = __real_munmap(address, length);

	if (result == 0)
		usage_count_mapping(length, -1);
	return result;
}

static void remove_reading_hook(void *unused)
{
	(void)unused;
	reading_hook = NULL;
}

void intercept_memory_readings(void (*hook)(void))
{
	reading_hook = hook;
	own(NULL, remove_reading_hook);
}

/* A reading starts with the machine's memory, and goes on to the cgroups and the nodes. */
FILE *__wrap_fopen(const char *path, const char *mode)
{
	void (*hook)(void) = reading_hook;

	if (hook && strcmp(path, "/proc/meminfo") == 0) {
		reading_hook = NULL;
		hook();
		reading_hook = hook;
	}
	return call_fails("fopen", EMFILE) ? NULL : __real_fopen(path, mode);
}

void refuse_threads(bool refuse)
{
	threads_refused = refuse;
}

unsigned threads_asked_for(void)
{
	return threads_wanted;
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
			  void *argument)
{
	threads_wanted++;
	if (threads_refused || call_fails("pthread_create", EAGAIN))
		return EAGAIN;
	return __real_pthread_create(thread, attributes, run, argument);
}

void drop_capability(unsigned capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct capabilities[_LINUX_CAPABILITY_U32S_3];

	CHECK_EQ(syscall(SYS_capget, &header, capabilities), 0);
	capabilities[CAP_TO_INDEX(capability)].effective &= ~CAP_TO_MASK(capability);
	CHECK_EQ(syscall(SYS_capset, &header, capabilities), 0);
}

void limit_locking(uint64_t bytes)
{
	if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ bytes, bytes }))
		skip("needs a higher RLIMIT_MEMLOCK");
	drop_capability(CAP_IPC_LOCK);
}

static void install_filter(int number, int errnum, bool sparing, unsigned spared_second_argument)
{
	const unsigned low_half = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 4 : 0;
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)number, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, args[1]) + low_half),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, spared_second_argument, sparing, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (unsigned)errnum),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { COUNT(filter), filter };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
		skip("needs seccomp filters");
}

void refuse_system_call(int number, int errnum)
{
	install_filter(number, errnum, false, 0);
}

void refuse_io_uring_registration(void)
{
	install_filter(SYS_io_uring_register, ENOMEM, true, IORING_REGISTER_PROBE);
}

void require_io_uring(void)
{
	struct io_uring ring;

	if (io_uring_queue_init(1, &ring, 0))
		skip("needs io_uring, which is refused here");
	io_uring_queue_exit(&ring);
}
