/* SPDX-License-Identifier: MIT */
#include "source/http/cache/budget.h"

#include "base/arena.h"
#include "base/arith.h"
#include "base/thread.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* A process that has been stopped may hold the lock. A block is then not kept. */
#define LOCK_PATIENCE (PS_SECOND / 10)

/* Each count of the blocks frees this share of the budget, so that counts are rare. */
#define SPARE_SHARE 10

struct stored_block {
	const char *name; /* This starts with the block's folder. */
	uint64_t bytes, used_at;
};

struct inventory {
	struct stored_block *blocks;
	uint64_t count, bytes;
	struct ps_arena names;
};

static bool add_block(struct inventory *inventory, const char *name, const struct stat *status)
{
	struct stored_block *blocks = ps_grow(inventory->blocks, inventory->count, sizeof(*blocks));

	if (!blocks)
		return false;
	inventory->blocks = blocks;
	blocks[inventory->count] = (struct stored_block){
		ps_arena_copy(&inventory->names, name, strlen(name)), (uint64_t)status->st_size,
		ps_nanoseconds(status->st_mtim.tv_sec, (uint64_t)status->st_mtim.tv_nsec)
	};
	inventory->bytes += (uint64_t)status->st_size;
	return blocks[inventory->count++].name;
}

static bool add_folder(struct inventory *inventory, int top, unsigned int number)
{
	char name[PATH_MAX];
	int length = snprintf(name, sizeof(name), "%02x", number);
	int fd = openat(top, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;
	struct stat status;
	bool complete = true;

	if (fd < 0)
		return errno == ENOENT;
	if (!folder) {
		close(fd);
		return false;
	}
	while (complete && (entry = readdir(folder))) {
		snprintf(name + length, sizeof(name) - (size_t)length, "/%s", entry->d_name);
		if (fstatat(top, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
		    S_ISREG(status.st_mode))
			complete = add_block(inventory, name, &status);
	}
	closedir(folder);
	return complete;
}

static int compare_ages(const void *left, const void *right)
{
	return ps_compare(((const struct stored_block *)left)->used_at,
			  ((const struct stored_block *)right)->used_at);
}

/* Counts the blocks anew, and removes the oldest until they have at most so many bytes. */
static bool evict_blocks(int top, uint64_t most, uint64_t *used)
{
	struct inventory inventory = { 0 };
	bool complete = true;

	for (unsigned int i = 0; complete && i < PS_CACHE_FOLDERS; i++)
		complete = add_folder(&inventory, top, i);
	if (complete && inventory.count)
		qsort(inventory.blocks, inventory.count, sizeof(*inventory.blocks), compare_ages);
	for (uint64_t i = 0; complete && i < inventory.count && inventory.bytes > most; i++)
		if (unlinkat(top, inventory.blocks[i].name, 0) == 0 || errno == ENOENT)
			inventory.bytes -= inventory.blocks[i].bytes;
	*used = inventory.bytes;
	free(inventory.blocks);
	ps_arena_free(&inventory.names);
	return complete && *used <= most;
}

static bool lock_count(int fd)
{
	uint64_t start = ps_now();

	while (flock(fd, LOCK_EX | LOCK_NB)) {
		if (errno != EWOULDBLOCK || ps_now() - start > LOCK_PATIENCE)
			return false;
		ps_take_nap(ps_now() - start);
	}
	return true;
}

/* The count is raised before the file grows, so a crash can only leave it too high. */
static bool grow_locked(int top, int count_fd, uint64_t budget, int fd, uint64_t bytes)
{
	struct stat status;
	uint64_t used;

	if (fstat(fd, &status) || !status.st_nlink)
		return false;
	if ((uint64_t)status.st_size == bytes)
		return true;
	if ((pread(count_fd, &used, sizeof(used), 0) != sizeof(used) || used > budget - bytes) &&
	    !evict_blocks(top, budget - ps_max(bytes, budget / SPARE_SHARE), &used))
		return false;
	used += bytes;
	return pwrite(count_fd, &used, sizeof(used), 0) == sizeof(used) &&
	       ftruncate(fd, (off_t)bytes) == 0;
}

bool ps_cache_budget_grow(const char *directory, uint64_t budget, int fd, uint64_t bytes)
{
	int top = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
	int count_fd =
		top < 0 ? -1 : openat(top, "used", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	bool grown = count_fd >= 0 && lock_count(count_fd) &&
		     grow_locked(top, count_fd, budget, fd, bytes);

	if (count_fd >= 0) {
		flock(count_fd, LOCK_UN);
		close(count_fd);
	}
	if (top >= 0)
		close(top);
	return grown;
}
