/* SPDX-License-Identifier: MIT */
#include "source/local/file_mapping.h"

#include "base/arith.h"
#include "os/limits.h"
#include "source/local/residency.h"

#include <sys/mman.h>

/* Beyond this, a system call costs less than the page faults that it spares. */
#define SHORT_READ (64 * PS_KIB)

/* Mapping and unmapping a file costs about as much as so many reads. */
#define WORTH_MAPPING 64

/* This is a quarter of vm.max_map_count, which the whole process shares. */
#define MAX_MAPPINGS 16384

static atomic_uint mappings;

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

bool ps_file_mapping_covers(const struct ps_request *request)
{
	struct ps_local_file *file = ps_local(request->file);

	if (!(file->base.flags & PINSTAGE_FILE_IMMUTABLE) || request->length > SHORT_READ)
		return false;
	if (!file->mapping && ++file->short_reads == WORTH_MAPPING)
		map_file(file);
	return file->mapping && request->offset + request->length <= file->mapped_bytes;
}

bool ps_file_mapping_seems_cached(const struct ps_request *request)
{
	struct ps_local_file *file = ps_local(request->file);
	unsigned char resident = 1;

	if (file->in_memory)
		return true;
	if (file->hides_residency)
		return !ps_local_read_would_wait(file, request->offset);
	mincore(file->mapping + ps_round_down(request->offset, ps_page_size()), 1, &resident);
	return resident & 1;
}
