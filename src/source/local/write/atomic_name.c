/* SPDX-License-Identifier: MIT */
#include "source/local/write/atomic_name.h"

#include "base/arith.h"
#include "base/thread.h"
#include "os/path.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#define MAX_NUMBER 100000
#define MAX_LOST_RACES 16

/* Every save looks for so many numbers. A marker file says that higher ones are in use. */
#define LOW_NUMBERS 8
#define MARKER "more"

/* No write reaches this byte. On SMB, a lock keeps other descriptors from writing its range. */
#define LOCKED_BYTE ((off_t)1 << 62)

void ps_atomic_file_format_name(const struct ps_atomic_file *atomic, const char *suffix, char *name)
{
	char tail[64];
	size_t kept, room = atomic->mount.name_max - 1;

	if (atomic->mount.lock_scope)
		snprintf(tail, sizeof(tail), ".pinstage-%016" PRIx64 "-%s",
			 atomic->mount.lock_scope, suffix);
	else
		snprintf(tail, sizeof(tail), ".pinstage-%s", suffix);
	kept = ps_min(strlen(atomic->target), room - ps_min(room, strlen(tail)));
	/* Some filesystems refuse a name that ends inside a character of UTF-8. */
	while (kept && ((unsigned char)atomic->target[kept] & 0xc0) == 0x80)
		kept--;
	name[0] = '.';
	memcpy(name + 1, atomic->target, kept);
	memcpy(name + 1 + kept, tail, strlen(tail) + 1);
}

static void format_numbered(const struct ps_atomic_file *atomic, unsigned int number, char *name)
{
	char suffix[16];

	snprintf(suffix, sizeof(suffix), "%u", number);
	ps_atomic_file_format_name(atomic, suffix, name);
}

/*
 * Both kinds of lock belong to the open file, so they also keep threads apart. FUSE gets the kind
 * that a reader can take, since to some servers a second writer means a second upload. Gives an
 * errno, which is EAGAIN if another writer holds the lock.
 */
static int set_lock(const struct ps_atomic_file *atomic, int fd, bool locked)
{
	struct flock range = { .l_type = locked ? F_WRLCK : F_UNLCK,
			       .l_start = LOCKED_BYTE,
			       .l_len = 1 };

	if (atomic->mount.fuse)
		return flock(fd, locked ? LOCK_EX | LOCK_NB : LOCK_UN) ? errno : 0;
	if (fcntl(fd, F_OFD_SETLK, &range) == 0)
		return 0;
	return errno == EACCES ? EAGAIN : errno;
}

static bool leads_to(const struct ps_atomic_file *atomic, const char *name, int fd)
{
	struct stat named, opened;

	return fstatat(atomic->directory, name, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
	       fstatat(fd, "", &opened, AT_EMPTY_PATH) == 0 && named.st_dev == opened.st_dev &&
	       named.st_ino == opened.st_ino;
}

bool ps_atomic_file_owns_name(const struct ps_atomic_file *atomic, int fd)
{
	return atomic->name[0] && leads_to(atomic, atomic->name, fd);
}

static int open_existing(const struct ps_atomic_file *atomic, const char *name, int access)
{
	return openat(atomic->directory, name,
		      access | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

/* Returns true if something still has the name. */
static bool remove_if_dead(const struct ps_atomic_file *atomic, const char *name)
{
	struct stat status;
	bool removed;
	int fd;

	if (fstatat(atomic->directory, name, &status, AT_SYMLINK_NOFOLLOW) ||
	    !S_ISREG(status.st_mode))
		return false;
	fd = open_existing(atomic, name, atomic->mount.fuse ? O_RDONLY : O_WRONLY);
	if (fd < 0)
		return errno != ENOENT;
	removed = set_lock(atomic, fd, true) == 0 && leads_to(atomic, name, fd) &&
		  unlinkat(atomic->directory, name, 0) == 0;
	close(fd);
	return !removed;
}

static bool has_high_number(const struct ps_atomic_file *atomic, const char *name)
{
	const char *dash = strrchr(name, '-');
	unsigned long number = dash ? strtoul(dash + 1, NULL, 10) : 0;
	char expected[NAME_MAX + 1];

	if (number < LOW_NUMBERS || number >= MAX_NUMBER)
		return false;
	format_numbered(atomic, (unsigned int)number, expected);
	return strcmp(name, expected) == 0;
}

/* Lists the directory, and returns true if an atomic file with a high number is left. */
static bool remove_dead_high(const struct ps_atomic_file *atomic)
{
	int fd = openat(atomic->directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	bool left = false;

	if (!listing) {
		if (fd >= 0)
			close(fd);
		return false;
	}
	for (const struct dirent *entry; (entry = readdir(listing));)
		if (has_high_number(atomic, entry->d_name))
			left |= remove_if_dead(atomic, entry->d_name);
	closedir(listing);
	return left;
}

static void set_marker(const struct ps_atomic_file *atomic)
{
	char marker[NAME_MAX + 1];
	int fd;

	ps_atomic_file_format_name(atomic, MARKER, marker);
	fd = openat(atomic->directory, marker, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd >= 0)
		close(fd);
}

/*
 * The marker goes before the listing, so an atomic file that the listing misses sets it again. The
 * second listing is for an atomic file that ended while the marker was gone, and so left it to this
 * call.
 */
static void follow_marker(const struct ps_atomic_file *atomic)
{
	char marker[NAME_MAX + 1];

	ps_atomic_file_format_name(atomic, MARKER, marker);
	while (unlinkat(atomic->directory, marker, 0) == 0 && remove_dead_high(atomic)) {
		set_marker(atomic);
		if (remove_dead_high(atomic))
			return;
	}
}

void ps_atomic_file_remove_dead(const struct ps_atomic_file *atomic)
{
	for (unsigned int number = 0; number < LOW_NUMBERS; number++) {
		char name[NAME_MAX + 1];

		format_numbered(atomic, number, name);
		remove_if_dead(atomic, name);
	}
	follow_marker(atomic);
}

/*
 * A child of fork() shares the locks of the descriptors that it inherits, and would make the atomic
 * file of a dead parent look alive. So the lock is taken on a second open file, which only a
 * mapping that is not inherited keeps open.
 */
static bool lock_through_mapping(struct ps_atomic_file *atomic, int fd)
{
	int second = atomic->mount.fuse ? -1 : open_existing(atomic, atomic->name, O_RDWR);
	void *mapping = MAP_FAILED;

	if (second < 0)
		return false;
	if (leads_to(atomic, atomic->name, second) && leads_to(atomic, atomic->name, fd))
		mapping = mmap(NULL, 1, PROT_NONE, MAP_SHARED, second, 0);
	if (mapping != MAP_FAILED && madvise(mapping, 1, MADV_DONTFORK) == 0 &&
	    set_lock(atomic, second, true) == 0)
		atomic->lock_mapping = mapping;
	else if (mapping != MAP_FAILED)
		munmap(mapping, 1);
	close(second);
	return atomic->lock_mapping;
}

void ps_atomic_file_forget_name(struct ps_atomic_file *atomic, int fd)
{
	if (atomic->lock_mapping)
		munmap(atomic->lock_mapping, 1);
	else if (atomic->name[0])
		set_lock(atomic, fd, false);
	if (has_high_number(atomic, atomic->name))
		follow_marker(atomic);
	atomic->lock_mapping = NULL;
	atomic->name[0] = '\0';
}

/* An atomic file that cannot be locked would look dead, so it gets a scope that nobody else has. */
static void choose_private_scope(struct ps_atomic_file *atomic)
{
	uint64_t *scope = &atomic->mount.lock_scope;

	if (getrandom(scope, sizeof(*scope), GRND_NONBLOCK) != sizeof(*scope))
		*scope = ps_now();
}

/* Another save may take a new file for a dead atomic file, and remove it before it is locked. */
int ps_atomic_file_lock_named(struct ps_atomic_file *atomic, int fd)
{
	int errnum = lock_through_mapping(atomic, fd) ? 0 : set_lock(atomic, fd, true);

	return ps_atomic_file_owns_name(atomic, fd) ? errnum : EAGAIN;
}

int ps_atomic_file_create_named(struct ps_atomic_file *atomic, mode_t mode)
{
	unsigned int lost_races = 0;
	bool locking = true;

	for (unsigned int number = 0; number < MAX_NUMBER; number++) {
		int fd, errnum;

		format_numbered(atomic, number, atomic->name);
		fd = openat(atomic->directory, atomic->name,
			    O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
		if (fd < 0 && errno != EEXIST)
			break;
		if (fd < 0)
			continue;
		errnum = locking ? ps_atomic_file_lock_named(atomic, fd) : 0;
		if (!errnum && number >= LOW_NUMBERS)
			set_marker(atomic);
		if (!errnum)
			return fd;
		if (errnum != EAGAIN)
			unlinkat(atomic->directory, atomic->name, 0);
		ps_atomic_file_forget_name(atomic, fd);
		close(fd);
		if (errnum != EAGAIN || ++lost_races == MAX_LOST_RACES) {
			choose_private_scope(atomic);
			locking = false;
		}
	}
	atomic->name[0] = '\0';
	return -1;
}

int ps_atomic_file_link_named(struct ps_atomic_file *atomic, int fd)
{
	if (set_lock(atomic, fd, true))
		choose_private_scope(atomic);
	for (unsigned int number = 0; number < MAX_NUMBER; number++) {
		format_numbered(atomic, number, atomic->name);
		if (linkat(AT_FDCWD, PS_FD_PATH(fd), atomic->directory, atomic->name,
			   AT_SYMLINK_FOLLOW) == 0) {
			if (number >= LOW_NUMBERS)
				set_marker(atomic);
			return 0;
		}
		if (errno != EEXIST)
			break;
	}
	atomic->name[0] = '\0';
	return -1;
}
