/* SPDX-License-Identifier: MIT */
#include "source/local/write/set_lock.h"

#include "os/path.h"
#include "source/local/write/atomic_name.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A sweep holds another writer's lock for a moment, and must not make that writer fail. */
#define ATTEMPTS 50
#define PAUSE_US 5000

int ps_set_lock_open(struct ps_set_lock *lock, const char *path)
{
	struct ps_atomic_file *file = &lock->file;
	char directory[PATH_MAX];

	*lock = (struct ps_set_lock){ .file.directory = -1 };
	file->target = strdup(ps_path_last(path));
	if (!file->target)
		return ENOMEM;
	if (ps_path_beside(directory, path, "."))
		file->directory = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return file->directory < 0 || !ps_mount_examine(&file->mount, file->directory) ? errno : 0;
}

static void let_go(struct ps_set_lock *lock, bool remove)
{
	if (remove && ps_atomic_file_owns_name(&lock->file, lock->fd))
		unlinkat(lock->file.directory, lock->file.name, 0);
	ps_atomic_file_forget_name(&lock->file, lock->fd);
	close(lock->fd);
}

int ps_set_lock_try(struct ps_set_lock *lock)
{
	struct ps_atomic_file *file = &lock->file;
	int access = file->mount.fuse ? O_RDONLY : O_WRONLY, errnum;

	ps_atomic_file_format_name(file, PS_SET_LOCK_SUFFIX, file->name);
	lock->fd = openat(file->directory, file->name,
			  access | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0666);
	if (lock->fd < 0) {
		file->name[0] = '\0';
		return errno;
	}
	errnum = ps_atomic_file_lock_named(file, lock->fd);
	if (!errnum)
		return 0;
	let_go(lock, errnum != EAGAIN);
	return errnum == EAGAIN ? EAGAIN : ENOLCK;
}

int ps_set_lock_take(struct ps_set_lock *lock)
{
	int errnum = ps_set_lock_try(lock);

	for (int attempt = 1; errnum == EAGAIN && attempt < ATTEMPTS; attempt++) {
		usleep(PAUSE_US);
		errnum = ps_set_lock_try(lock);
	}
	return errnum == ENOLCK ? 0 : errnum;
}

void ps_set_lock_close(struct ps_set_lock *lock)
{
	if (lock->file.name[0])
		let_go(lock, true);
	if (lock->file.target && lock->file.directory >= 0)
		close(lock->file.directory);
	free(lock->file.target);
	*lock = (struct ps_set_lock){ 0 };
}
