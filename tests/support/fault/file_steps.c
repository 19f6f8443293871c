/* SPDX-License-Identifier: MIT */
/* The steps by which a file is made, named and synced. */
#include "support/fault/inject.h"

#include "support/harness/check.h"
#include "support/harness/scope.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int __real_openat(int directory, const char *path, int flags, ...);
int __real_fsync(int fd);
int __real_linkat(int from_directory, const char *from, int to_directory, const char *to,
		  int flags);
int __real_renameat(int from_directory, const char *from, int to_directory, const char *to);
__typeof__(__real_openat) __wrap_openat;
__typeof__(__real_fsync) __wrap_fsync;
__typeof__(__real_linkat) __wrap_linkat;
__typeof__(__real_renameat) __wrap_renameat;

static int (*_Atomic installed_hook)(enum file_step step);
static char seen[64];
static atomic_size_t seen_count;

static void remove_hook(void *unused)
{
	(void)unused;
	installed_hook = NULL;
}

void intercept_steps(int (*hook)(enum file_step step))
{
	memset(seen, 0, sizeof(seen));
	seen_count = 0;
	installed_hook = hook;
	own(NULL, remove_hook);
}

const char *steps_seen(void)
{
	return seen;
}

static bool refused(const char *function, enum file_step step)
{
	int (*hook)(enum file_step) = installed_hook;
	size_t place = seen_count++;

	if (place + 1 < sizeof(seen))
		seen[place] = (char)step;
	errno = hook ? hook(step) : 0;
	return errno != 0 || call_fails(function, EIO);
}

int __wrap_openat(int directory, const char *path, int flags, ...)
{
	bool unnamed = (flags & O_TMPFILE) == O_TMPFILE;
	va_list arguments;
	mode_t mode;

	if (!unnamed && !(flags & O_CREAT))
		return call_fails("openat", EIO) ? -1 : __real_openat(directory, path, flags);
	va_start(arguments, flags);
	mode = va_arg(arguments, mode_t);
	va_end(arguments);
	if (refused("openat", unnamed ? STEP_OPEN_UNNAMED : STEP_OPEN_NAMED))
		return -1;
	return __real_openat(directory, path, flags, mode);
}

int __wrap_fsync(int fd)
{
	struct stat status;
	bool directory = fstatat(fd, "", &status, AT_EMPTY_PATH) == 0 && S_ISDIR(status.st_mode);

	if (refused("fsync", directory ? STEP_SYNC_DIRECTORY : STEP_SYNC))
		return -1;
	return __real_fsync(fd);
}

int __wrap_linkat(int from_directory, const char *from, int to_directory, const char *to, int flags)
{
	if (refused("linkat", STEP_LINK))
		return -1;
	return __real_linkat(from_directory, from, to_directory, to, flags);
}

int __wrap_renameat(int from_directory, const char *from, int to_directory, const char *to)
{
	if (refused("renameat", STEP_RENAME))
		return -1;
	return __real_renameat(from_directory, from, to_directory, to);
}
