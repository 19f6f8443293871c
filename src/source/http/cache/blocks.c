/* SPDX-License-Identifier: MIT */
/*
 * A block is a file with a table of checksums and then its bytes. It is written in place, since
 * readers take no page whose checksum is wrong, and all writers write the same bytes.
 */
#include "source/http/cache/blocks.h"

#include "base/error.h"
#include "source/http/cache/budget.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define PAGE (4 * PS_KIB)
#define PAGES (PS_CACHE_BLOCK / PAGE)
#define TABLE_BYTES (PAGES * sizeof(uint64_t))
#define DEFAULT_BUDGET (10 * PS_GIB)
#define OPEN_FLAGS (O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)

/* Only this folder is ever emptied, so the cache may be put among other files. */
#define FOLDER "pinstage-blocks-1"

struct block {
	char path[PATH_MAX];
	uint64_t offset, bytes;
	uint64_t seed;
};

static int read_budget(uint64_t *budget)
{
	static const char units[] = "KMGT";
	const char *value = ps_setting("PINSTAGE_URL_CACHE_BYTES"), *unit;
	char *end;

	*budget = DEFAULT_BUDGET;
	if (!value)
		return 0;
	*budget = strtoull(value, &end, 10);
	unit = *end ? strchr(units, *end) : NULL;
	if (unit && (!end[1] || strcmp(end + 1, "iB") == 0) &&
	    ps_multiply(*budget, PS_KIB << 10 * (unit - units), budget))
		end += strlen(end);
	if (*end || *value < '0' || *value > '9' || *budget < 2 * PS_CACHE_BLOCK)
		return ps_fail(
			EINVAL,
			"PINSTAGE_URL_CACHE_BYTES is '%.40s'; set it to a size of at least 4M, "
			"such as 200G",
			value);
	return 0;
}

/* A folder that is made here is private, as what it will hold may be. */
static int make_folders(const char *top, const char *directory)
{
	char meaning[128];

	if (access(directory, W_OK | X_OK) == 0)
		return 0;
	if ((mkdir(top, 0700) == 0 || errno == EEXIST) &&
	    (mkdir(directory, 0700) == 0 || errno == EEXIST) && access(directory, W_OK | X_OK) == 0)
		return 0;
	return ps_fail(EINVAL,
		       "cannot keep a cache in %s (%s); correct or unset PINSTAGE_URL_CACHE", top,
		       strerror_r(errno, meaning, sizeof(meaning)));
}

int ps_url_cache_open(struct ps_url_cache *cache, struct ps_resource *resource, uint64_t version,
		      uint64_t file_bytes)
{
	const char *top = ps_setting("PINSTAGE_URL_CACHE"), *directory;
	char version_text[24];
	int err;

	if (!top)
		return 0;
	if (*top != '/' || strlen(top) > PATH_MAX / 2)
		return ps_fail(EINVAL, "PINSTAGE_URL_CACHE is '%.200s'; set it to an absolute path",
			       top);
	directory = ps_resource_keep(resource, "%s/" FOLDER, top);
	err = resource->lost ? ps_fail_memory() : read_budget(&cache->budget);
	if (!err)
		err = make_folders(top, directory);
	if (err)
		return err;
	snprintf(version_text, sizeof(version_text), "%" PRIx64, version);
	cache->key = ps_sha256_hmac(resource->identity, strlen(resource->identity), version_text);
	cache->directory = directory;
	cache->file_bytes = file_bytes;
	return 0;
}

/* A checksum depends on the page's place, so a block under another's name is no hit. */
static void locate_block(const struct ps_url_cache *cache, uint64_t offset, struct block *block)
{
	uint64_t key[2], number = offset / PS_CACHE_BLOCK;

	memcpy(key, cache->key.bytes, sizeof(key));
	block->offset = number * PS_CACHE_BLOCK;
	block->bytes = ps_min(cache->file_bytes - block->offset, PS_CACHE_BLOCK);
	block->seed = key[1] + block->offset;
	snprintf(block->path, sizeof(block->path), "%s/%02x/%016" PRIx64 "%016" PRIx64 "-%" PRIu64,
		 cache->directory, (unsigned int)((key[0] + number) % PS_CACHE_FOLDERS), key[0],
		 key[1], number);
}

static uint64_t sum_page(const struct block *block, const char *data, uint64_t at)
{
	return XXH3_64bits_withSeed(data, ps_min(PAGE, block->bytes - at), block->seed + at);
}

bool ps_url_cache_has(const struct ps_url_cache *cache, uint64_t offset)
{
	struct block block;
	struct stat status;

	locate_block(cache, offset, &block);
	return stat(block.path, &status) == 0 && status.st_size;
}

/* The range starts with a page, and ends with a page or with the block. */
static bool read_pages(int fd, const struct block *block, char *data, uint64_t at, uint64_t end)
{
	uint64_t sums[PAGES], count = ps_divide_up(end - at, PAGE), bytes = count * sizeof(*sums);

	if (pread(fd, sums, bytes, (off_t)(at / PAGE * sizeof(*sums))) != (ssize_t)bytes ||
	    pread(fd, data, end - at, (off_t)(TABLE_BYTES + at)) != (ssize_t)(end - at))
		return false;
	for (uint64_t i = 0; i < count; i++)
		if (sums[i] != sum_page(block, data + i * PAGE, at + i * PAGE))
			return false;
	return true;
}

static bool read_block(int fd, const struct block *block, char *data, uint64_t at, uint64_t end)
{
	while (at < end) {
		uint64_t start = ps_round_down(at, PAGE), stop = ps_round_down(end, PAGE);
		char page[PAGE];

		if (start == at && stop > at) {
			if (!read_pages(fd, block, data, at, stop))
				return false;
		} else {
			stop = ps_min(start + PAGE, end);
			if (!read_pages(fd, block, page, start, ps_min(start + PAGE, block->bytes)))
				return false;
			memcpy(data, page + (at - start), stop - at);
		}
		data += stop - at;
		at = stop;
	}
	return true;
}

bool ps_url_cache_read(const struct ps_url_cache *cache, char *data, uint64_t offset, uint64_t end)
{
	struct block block;
	bool hit;
	int fd;

	locate_block(cache, offset, &block);
	fd = open(block.path, O_RDONLY | OPEN_FLAGS);
	if (fd < 0)
		return false;
	hit = read_block(fd, &block, data, offset - block.offset, end - block.offset);
	/* The oldest blocks go first. A time for each page that is read would cost too much. */
	if (hit && offset - block.offset < PAGE)
		futimens(fd, NULL);
	close(fd);
	return hit;
}

int ps_url_cache_claim(const struct ps_url_cache *cache, uint64_t offset)
{
	struct block block;
	int fd, errnum;

	locate_block(cache, offset, &block);
	fd = open(block.path, O_RDWR | O_CREAT | OPEN_FLAGS, 0600);
	if (fd < 0 && errno == ENOENT) {
		char *slash = strrchr(block.path, '/');

		*slash = '\0';
		mkdir(block.path, 0700);
		*slash = '/';
		fd = open(block.path, O_RDWR | O_CREAT | OPEN_FLAGS, 0600);
	}
	if (fd < 0)
		return -errno;
	if (flock(fd, LOCK_EX | LOCK_NB) == 0)
		return fd;
	errnum = errno;
	close(fd);
	return -errnum;
}

static bool write_block(const struct ps_url_cache *cache, int fd, const struct block *block,
			const char *data)
{
	uint64_t sums[PAGES] = { 0 };

	if (!ps_cache_budget_grow(cache->directory, cache->budget, fd, TABLE_BYTES + block->bytes))
		return false;
	for (uint64_t at = 0; at < block->bytes; at += PAGE)
		sums[at / PAGE] = sum_page(block, data + at, at);
	return pwrite(fd, data, block->bytes, TABLE_BYTES) == (ssize_t)block->bytes &&
	       pwrite(fd, sums, sizeof(sums), 0) == sizeof(sums);
}

/* Closing would not end the claim while a child of fork() has the descriptor too. */
void ps_url_cache_settle(const struct ps_url_cache *cache, int claim, uint64_t offset,
			 const char *data)
{
	struct block block;
	struct stat status;

	locate_block(cache, offset, &block);
	if (data ? !write_block(cache, claim, &block, data)
		 : fstat(claim, &status) == 0 && !status.st_size)
		unlink(block.path);
	flock(claim, LOCK_UN);
	close(claim);
}
