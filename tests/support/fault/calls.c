/* SPDX-License-Identifier: MIT */
/* The one call that is to fail, and the wrappers that have nothing else to do. */
#include "support/fault/inject.h"

#include "support/fault/signature.h"
#include "support/harness/check.h"

#include <dirent.h>
#include <fcntl.h>
#include <jansson.h>
#include <liburing.h>
#include <numaif.h>
#include <poll.h>
#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

static struct {
	const char *_Atomic function;
	atomic_uint nth, calls;
	atomic_bool lasting;
	atomic_int errnum;
} planned;

static const char *_Atomic called[128];

static void note_call(const char *function)
{
	for (size_t i = 0; i < COUNT(called); i++) {
		const char *found = NULL;

		if (atomic_compare_exchange_strong(&called[i], &found, function) ||
		    strcmp(found, function) == 0)
			return;
	}
	CHECK(!"too many functions");
}

const char *function_called(size_t index)
{
	return index < COUNT(called) ? called[index] : NULL;
}

void plan_fault(struct fault fault)
{
	for (size_t i = 0; !fault.nth && i < COUNT(called); i++)
		called[i] = NULL;
	json_set_alloc_funcs(malloc, free); /* which here is the wrapper */
	planned.calls = 0;
	planned.errnum = 0;
	planned.nth = fault.nth;
	planned.lasting = fault.lasting;
	planned.function = fault.function;
}

int withdraw_fault(void)
{
	planned.function = NULL;
	return planned.errnum;
}

void fail_allocation(unsigned nth)
{
	plan_fault((struct fault){ ALLOCATION, nth, false });
}

bool allocation_failed(void)
{
	return withdraw_fault() || !planned.nth;
}

bool call_fails(const char *function, int errnum)
{
	const char *wanted = planned.function;
	unsigned number;

	if (wanted && !planned.nth)
		note_call(function);
	if (!wanted || !planned.nth || strcmp(wanted, function) != 0)
		return false;
	number = ++planned.calls;
	if (number < planned.nth || (number > planned.nth && (!planned.lasting || errnum == EINTR)))
		return false;
	planned.errnum = errno = errnum;
	return true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): declarators */
#define DECLARE(name) __typeof__(name) __real_##name, __wrap_##name

#define WRAP(type, name, function, errnum, failure, ...)                                     \
	DECLARE(name);                                                                       \
	type __wrap_##name(PARAMETERS(__VA_ARGS__))                                          \
	{                                                                                    \
		return call_fails(function, errnum) ? (failure)                              \
						    : __real_##name(ARGUMENTS(__VA_ARGS__)); \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

#define ALLOCATES(type, name, ...) WRAP(type, name, ALLOCATION, ENOMEM, NULL, __VA_ARGS__)
#define GIVES_NULL(type, name, errnum, ...) WRAP(type, name, #name, errnum, NULL, __VA_ARGS__)
#define GIVES_MINUS_1(type, name, errnum, ...) WRAP(type, name, #name, errnum, -1, __VA_ARGS__)
#define GIVES_ERRNO(name, errnum, ...) WRAP(int, name, #name, errnum, errnum, __VA_ARGS__)
#define GIVES_MINUS_ERRNO(name, errnum, ...) WRAP(int, name, #name, errnum, -(errnum), __VA_ARGS__)

ALLOCATES(void *, malloc, size_t)
ALLOCATES(void *, calloc, size_t, size_t)
ALLOCATES(void *, realloc, void *, size_t)
ALLOCATES(char *, strdup, const char *)
ALLOCATES(void *, tsearch, const void *, void **, int (*)(const void *, const void *))

GIVES_NULL(char *, fgets, EIO, char *, int, FILE *)
GIVES_NULL(char *, getcwd, ENOMEM, char *, size_t)
GIVES_NULL(DIR *, opendir, EMFILE, const char *)
GIVES_NULL(struct dirent *, readdir, EIO, DIR *)
GIVES_NULL(struct io_uring_probe *, io_uring_get_probe_ring, ENOMEM, struct io_uring *)

GIVES_MINUS_1(int, access, ENOMEM, const char *, int)
GIVES_MINUS_1(int, eventfd, EMFILE, unsigned, int)
GIVES_MINUS_1(int, eventfd_read, EAGAIN, int, eventfd_t *)
GIVES_MINUS_1(int, faccessat, EIO, int, const char *, int, int)
GIVES_MINUS_1(int, fallocate, ENOSPC, int, int, off_t, off_t)
GIVES_MINUS_1(int, fchmod, EIO, int, mode_t)
GIVES_MINUS_1(int, fchown, EIO, int, uid_t, gid_t)
GIVES_MINUS_1(ssize_t, fgetxattr, EIO, int, const char *, void *, size_t)
GIVES_MINUS_1(int, fsetxattr, ENOSPC, int, const char *, const void *, size_t, int)
GIVES_MINUS_1(int, fstat, EIO, int, struct stat *)
GIVES_MINUS_1(int, fstatfs, EIO, int, struct statfs *)
GIVES_MINUS_1(long, get_mempolicy, EPERM, int *, unsigned long *, unsigned long, void *, unsigned)
GIVES_MINUS_1(int, getcpu, EPERM, unsigned *, unsigned *)
GIVES_MINUS_1(ssize_t, getrandom, EAGAIN, void *, size_t, unsigned)
GIVES_MINUS_1(int, getrlimit, EPERM, __rlimit_resource_t, struct rlimit *)
GIVES_MINUS_1(int, getrusage, EPERM, __rusage_who_t, struct rusage *)
GIVES_MINUS_1(ssize_t, getxattr, EIO, const char *, const char *, void *, size_t)
GIVES_MINUS_1(ssize_t, listxattr, EIO, const char *, char *, size_t)
GIVES_MINUS_1(int, madvise, ENOMEM, void *, size_t, int)
GIVES_MINUS_1(long, mbind, ENOMEM, void *, unsigned long, int, const unsigned long *, unsigned long,
	      unsigned)
GIVES_MINUS_1(int, mincore, EAGAIN, void *, size_t, unsigned char *)
GIVES_MINUS_1(int, nanosleep, EINTR, const struct timespec *, struct timespec *)
GIVES_MINUS_1(int, poll, EINTR, struct pollfd *, nfds_t, int)
GIVES_MINUS_1(int, ppoll, ENOMEM, struct pollfd *, nfds_t, const struct timespec *,
	      const sigset_t *)
GIVES_MINUS_1(ssize_t, preadv2, EIO, int, const struct iovec *, int, off_t, int)
GIVES_MINUS_1(ssize_t, pwritev2, EIO, int, const struct iovec *, int, off_t, int)
GIVES_MINUS_1(ssize_t, readlink, EIO, const char *, char *, size_t)
GIVES_MINUS_1(int, sched_getaffinity, EINVAL, pid_t, size_t, cpu_set_t *)
GIVES_MINUS_1(int, sched_setaffinity, EINVAL, pid_t, size_t, const cpu_set_t *)
GIVES_MINUS_1(int, stat, EIO, const char *, struct stat *)
GIVES_MINUS_1(int, statfs, EIO, const char *, struct statfs *)
GIVES_MINUS_1(int, statx, EIO, int, const char *, int, unsigned, struct statx *)
GIVES_MINUS_1(int, uname, EPERM, struct utsname *)

GIVES_ERRNO(posix_fadvise, EINVAL, int, off_t, off_t, int)
GIVES_ERRNO(pthread_setname_np, EPERM, pthread_t, const char *)

GIVES_MINUS_ERRNO(io_uring_get_events, EPERM, struct io_uring *)
GIVES_MINUS_ERRNO(io_uring_queue_init, ENOMEM, unsigned, struct io_uring *, unsigned)
GIVES_MINUS_ERRNO(io_uring_register_buffers, ENOMEM, struct io_uring *, const struct iovec *,
		  unsigned)
GIVES_MINUS_ERRNO(io_uring_register_files, EMFILE, struct io_uring *, const int *, unsigned)
GIVES_MINUS_ERRNO(io_uring_register_files_update, ENOMEM, struct io_uring *, unsigned, const int *,
		  unsigned)
GIVES_MINUS_ERRNO(io_uring_ring_dontfork, ENOMEM, struct io_uring *)
GIVES_MINUS_ERRNO(io_uring_unregister_buffers, EINTR, struct io_uring *)

DECLARE(close);
DECLARE(fcntl);
DECLARE(open);
DECLARE(prctl);
DECLARE(syscall);

/* Linux frees the descriptor whatever the result. */
int __wrap_close(int fd)
{
	return __real_close(fd) || call_fails("close", EINTR) ? -1 : 0;
}

/* Of the commands in use, only this one can fail on a descriptor that is open. */
int __wrap_fcntl(int fd, int command, ...)
{
	va_list list;
	void *argument;

	va_start(list, command);
	argument = va_arg(list, void *);
	va_end(list);
	if (command == F_DUPFD_CLOEXEC && call_fails("fcntl", EMFILE))
		return -1;
	return __real_fcntl(fd, command, argument);
}

int __wrap_open(const char *path, int flags, ...)
{
	bool creates = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
	va_list list;
	mode_t mode;

	va_start(list, flags);
	mode = creates ? va_arg(list, mode_t) : 0;
	va_end(list);
	return call_fails("open", EMFILE) ? -1 : __real_open(path, flags, mode);
}

/* As the C library does, these two pass on as many words as there can be. */
#define TAKE_WORDS(words, last)                           \
	do {                                              \
		va_list list;                             \
                                                          \
		va_start(list, last);                     \
		for (size_t i = 0; i < COUNT(words); i++) \
			(words)[i] = va_arg(list, long);  \
		va_end(list);                             \
	} while (0)

int __wrap_prctl(int option, ...)
{
	long w[4];

	TAKE_WORDS(w, option);
	return call_fails("prctl", EPERM) ? -1 : __real_prctl(option, w[0], w[1], w[2], w[3]);
}

__attribute__((no_sanitize_address)) long __wrap_syscall(long number, ...)
{
	long w[6];

	TAKE_WORDS(w, number);
	if (number == SYS_mlock && call_fails("mlock", ENOMEM))
		return -1;
	return __real_syscall(number, w[0], w[1], w[2], w[3], w[4], w[5]);
}
