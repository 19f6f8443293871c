/* SPDX-License-Identifier: MIT */
#include "support/files/sample.h"

#include "support/harness/scope.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

uint8_t *make_random(uint64_t size)
{
	static _Atomic uint64_t calls;
	uint64_t state = ++calls, words = (size + 7) / 8;
	uint64_t *memory = own_memory(8 * words);

	for (uint64_t i = 0; i < words; i++)
		memory[i] = next_random(&state);
	return (uint8_t *)memory;
}

static char *make_template(void)
{
	const char *directory = getenv("TMPDIR");
	char *template = own_memory(PATH_MAX);

	snprintf(template, PATH_MAX, "%s/pinstage-XXXXXX",
		 directory && *directory ? directory : "/var/tmp");
	return template;
}

struct sample *make_sparse_sample(uint64_t size)
{
	struct sample *sample = own_memory(sizeof(*sample));
	char *name = make_template();

	sample->fd = own_descriptor(mkostemp(name, O_CLOEXEC));
	sample->size = size;
	snprintf(sample->path, sizeof(sample->path), "/proc/self/fd/%d", sample->fd);
	CHECK_EQ(unlink(name), 0);
	CHECK_EQ(ftruncate(sample->fd, (off_t)size), 0);
	return sample;
}

struct sample *make_sample(uint64_t size)
{
	struct sample *sample = make_sparse_sample(size);

	sample->bytes = make_random(size);
	sample_write(sample, 0, sample->bytes, size);
	return sample;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status;
	(void)type;
	(void)walk;
	return remove(path);
}

static void remove_directory(void *path)
{
	(void)nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

const char *make_scratch_path(void)
{
	char *directory = make_template(), *path = own_memory(PATH_MAX + 8);

	CHECK(mkdtemp(directory));
	snprintf(path, PATH_MAX + 8, "%s/scratch", (char *)own(directory, remove_directory));
	return path;
}

static bool probe_direct(void)
{
	static _Alignas(4096) uint8_t block[4096];
	struct iovec whole = { block, sizeof(block) }, odd = { block, sizeof(block) - 1 };
	size_t scope = scope_open();
	int fd = open(make_sample(2 * sizeof(block))->path, O_RDONLY | O_DIRECT | O_CLOEXEC);
	bool works = fd >= 0 && preadv(own_descriptor(fd), &whole, 1, 0) == sizeof(block) &&
		     preadv(fd, &odd, 1, 0) < 0 && errno == EINVAL;

	scope_close(scope);
	return works;
}

bool scratch_has_direct(void)
{
	static int known = -1;

	if (known < 0)
		known = probe_direct();
	return known;
}

void require_direct(void)
{
	if (!scratch_has_direct())
		skip("needs O_DIRECT, which the filesystem of $TMPDIR lacks");
}

struct pinstage_file *open_file(const char *path, uint64_t flags)
{
	struct pinstage_file *file;

	OK(pinstage_file_open(path, &SIZED(pinstage_file_options, .flags = flags), &file));
	return own_file(file);
}

struct pinstage_file *wrap_file(int fd, uint64_t flags)
{
	struct pinstage_file *file;

	OK(pinstage_file_wrap(fd, &SIZED(pinstage_file_options, .flags = flags), &file));
	return own_file(file);
}

void sample_write(const struct sample *sample, uint64_t offset, const void *bytes, uint64_t length)
{
	struct iovec from = { (void *)bytes, length };

	CHECK_EQ(pwritev(sample->fd, &from, 1, (off_t)offset), length);
}

uint8_t *sample_read(const struct sample *sample, uint64_t offset, uint64_t length)
{
	struct iovec to = { own_memory(length), length };

	CHECK_EQ(preadv(sample->fd, &to, 1, (off_t)offset), length);
	return to.iov_base;
}

void check_sample(struct place place, const struct sample *sample, uint64_t offset,
		  const void *expected, uint64_t length)
{
	size_t scope = scope_open();

	if (length)
		check_at_most(place, (int64_t)(offset + length), (int64_t)sample_size_now(sample));
	check_bytes(place, sample_read(sample, offset, length), expected, length);
	scope_close(scope);
}

uint64_t sample_size_now(const struct sample *sample)
{
	struct stat status;

	CHECK(fstat(sample->fd, &status) == 0);
	return (uint64_t)status.st_size;
}

void sample_evict(const struct sample *sample)
{
	CHECK_EQ(fdatasync(sample->fd), 0);
	CHECK_EQ(posix_fadvise(sample->fd, 0, 0, POSIX_FADV_DONTNEED), 0);
}

uint64_t sample_cached_bytes(const struct sample *sample)
{
	uint64_t page = (uint64_t)getpagesize(), pages = (sample->size + page - 1) / page,
		 cached = 0;
	void *mapping = mmap(NULL, sample->size, PROT_READ, MAP_SHARED, sample->fd, 0);
	unsigned char *resident = own_memory(pages);

	CHECK(mapping != MAP_FAILED);
	CHECK_EQ(mincore(mapping, sample->size, resident), 0);
	munmap(mapping, sample->size);
	for (uint64_t i = 0; i < pages; i++)
		cached += resident[i] & 1;
	return cached * page;
}
