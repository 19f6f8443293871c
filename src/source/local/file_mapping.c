/* SPDX-License-Identifier: MIT */
#include "source/local/file_mapping.h"

#include "base/arith.h"
#include "base/cache.h"
#include "os/limits.h"
#include "source/local/residency.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Beyond this, a system call costs less than the page faults that it spares. */
#define SHORT_READ (64 * PS_KIB)

/* Mapping and unmapping a file costs about as much as so many reads. */
#define WORTH_MAPPING 64

/* This is a quarter of vm.max_map_count, which the whole process shares. */
#define MAX_MAPPINGS 16384

/* From this length on, a read is as fast as the kernel's copy out of a mapping. */
#define SHORT_CHECKED_COPY (8 * PS_KIB)

/* A gather asks whether one of so many of its ranges is cached. */
#define RANGES_PER_SAMPLE 128

/* The CPU is asked for so much of each range ahead of the copy, and finds the rest by itself. */
#define PREFETCHED_BYTES 512

static atomic_uint mappings;

/* This is set once the kernel or a sandbox has refused process_vm_writev(). */
static atomic_bool checked_copies_refused;

static void map_file(struct ps_local_file *file)
{
	uint64_t bytes = file->base.bytes;

	if (mappings >= MAX_MAPPINGS || ps_file_map(&file->base, 0, bytes, &file->mapped_pages))
		return;
	mappings++;
	/* A page that is missing after all should not bring in its neighbours. */
	madvise(file->mapped_pages.data, bytes, MADV_RANDOM);
	madvise(file->mapped_pages.data, bytes, MADV_DONTFORK);
	file->mapped_bytes = bytes;
	file->hides_residency = ps_local_hides_residency(file);
	file->mapping = file->mapped_pages.data;
}

void ps_file_mapping_close(struct ps_local_file *file)
{
	mappings -= file->mapped_pages.data != NULL;
	ps_pages_unmap(&file->mapped_pages);
}

/* Counts short reads, of which the last ends here, and says whether the mapping can serve them. */
static bool reaches(struct ps_local_file *file, uint64_t reads, uint64_t end)
{
	if (!file->mapping) {
		uint64_t before = atomic_fetch_add(&file->short_reads, reads);

		if (before < WORTH_MAPPING && before + reads >= WORTH_MAPPING)
			map_file(file);
	}
	return file->mapping && end <= file->mapped_bytes;
}

bool ps_file_mapping_covers(const struct ps_request *request)
{
	return (request->file->flags & PINSTAGE_FILE_IMMUTABLE) && request->length <= SHORT_READ &&
	       reaches(ps_local(request->file), 1, request->offset + request->length);
}

bool ps_file_mapping_seems_cached(struct ps_local_file *file, uint64_t offset)
{
	unsigned char resident = 1;

	if (file->in_memory)
		return true;
	if (file->hides_residency)
		return !ps_local_read_would_wait(file, offset);
	mincore(file->mapping + ps_round_down(offset, ps_page_size()), 1, &resident);
	return resident & 1;
}

/* A few samples decide for all of the ranges, since being wrong costs only time. */
static bool all_seem_cached(struct ps_local_file *file, const struct ps_gathered *ranges,
			    unsigned int count)
{
	for (unsigned int i = count / 2 % RANGES_PER_SAMPLE; i < count; i += RANGES_PER_SAMPLE)
		if (!ps_file_mapping_seems_cached(file, ranges[i].offset))
			return false;
	return true;
}

/*
 * The process writes to itself, so the kernel reads the mapping, and gives EFAULT for a page that a
 * truncation or a failing disk has taken. The ranges are the local side, which the kernel reads
 * without pinning a page for each.
 */
static bool copy_checked(const struct ps_local_file *file, const struct ps_gathered *ranges,
			 unsigned int count, uint64_t bytes)
{
	struct iovec from[PS_MAX_GATHERED], to[PS_MAX_GATHERED];
	char *mapping = file->mapping;
	unsigned int places = 0;
	ssize_t done;

	for (unsigned int i = 0; i < count; i++) {
		from[i] = (struct iovec){ mapping + ranges[i].offset, ranges[i].length };
		if (i && ranges[i - 1].data + ranges[i - 1].length == ranges[i].data)
			to[places - 1].iov_len += ranges[i].length;
		else
			to[places++] = (struct iovec){ ranges[i].data, ranges[i].length };
	}
	/* The process's own id stops working when its first thread exits. */
	done = process_vm_writev((pid_t)syscall(SYS_gettid), from, count, to, places, 0);
	if (done < 0 && (errno == ENOSYS || errno == EPERM))
		checked_copies_refused = true;
	return done == (ssize_t)bytes;
}

static void copy_directly(const struct ps_local_file *file, const struct ps_gathered *ranges,
			  unsigned int count)
{
	const char *mapping = file->mapping;

	for (unsigned int i = 0; i < count; i++)
		memcpy(ranges[i].data, mapping + ranges[i].offset, ranges[i].length);
}

bool ps_local_gather(struct pinstage_file *base, const struct ps_gathered *ranges,
		     unsigned int count, bool wait)
{
	struct ps_local_file *file = ps_local(base);
	bool immutable = base->flags & PINSTAGE_FILE_IMMUTABLE;
	uint64_t bytes = 0, end = 0;

	for (unsigned int i = 0; i < count; i++) {
		bytes += ranges[i].length;
		end = ps_max(end, ranges[i].offset + ranges[i].length);
	}
	if (!reaches(file, count, end))
		return false;
	if (!all_seem_cached(file, ranges, count)) {
		/* The disk then fetches all ranges at once, and the reads that follow only wait. */
		for (unsigned int i = 0; wait && i < count; i++)
			ps_local_prefetch(file, ranges[i].offset,
					  ranges[i].offset + ranges[i].length);
		return false;
	}
	if (bytes > count * (immutable ? SHORT_READ : SHORT_CHECKED_COPY))
		return false;
	/* A copy waits for memory range by range, while these requests overlap. */
	for (unsigned int i = 0; i < count; i++)
		ps_cache_prefetch(file->mapping + ranges[i].offset,
				  ps_min(ranges[i].length, PREFETCHED_BYTES));
	if (!immutable)
		return !checked_copies_refused && copy_checked(file, ranges, count, bytes);
	copy_directly(file, ranges, count);
	return true;
}
