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

/* A quarter of vm.max_map_count, which the whole process shares. */
#define MAX_MAPPINGS 16384

static atomic_uint mappings;

static void map(struct pinstage_file *file)
{
	uint64_t bytes = file->bytes;
	int err;

	if (mappings >= MAX_MAPPINGS || ps_file_hold(file, &file->buffered, true))
		return;
	err = ps_pages_map_file(&file->mapped_pages, file->buffered.fd, 0, bytes);
	ps_descriptor_release(&file->buffered);
	if (err)
		return;
	mappings++;
	/* A page that is missing after all should not bring in its neighbours. */
	madvise(file->mapped_pages.data, bytes, MADV_RANDOM);
	madvise(file->mapped_pages.data, bytes, MADV_DONTFORK);
	file->mapped_bytes = bytes;
	file->hides_residency = ps_file_hides_residency(file);
	file->mapping = file->mapped_pages.data;
}

void ps_file_mapping_close(struct pinstage_file *file)
{
	mappings -= file->mapped_pages.data != NULL;
	ps_pages_unmap(&file->mapped_pages);
}

bool ps_file_mapping_covers(const struct ps_request *request)
{
	struct pinstage_file *file = request->file;

	if (ps_file_is_memory(file))
		return true;
	if (!(file->flags & PINSTAGE_FILE_IMMUTABLE) || ps_file_sequential(file) ||
	    request->length > SHORT_READ)
		return false;
	if (!file->mapping && ++file->short_reads == WORTH_MAPPING)
		map(file);
	return file->mapping && request->offset + request->length <= file->mapped_bytes;
}

bool ps_file_mapping_seems_cached(const struct ps_request *request)
{
	struct pinstage_file *file = request->file;
	unsigned char resident = 1;

	if (file->in_memory)
		return true;
	if (file->hides_residency)
		return !ps_file_read_would_wait(file, request->offset);
	mincore(file->mapping + ps_round_down(request->offset, ps_page_size()), 1, &resident);
	return resident & 1;
}

int ps_file_of_memory(void *data, uint64_t bytes, struct pinstage_file **out)
{
	struct pinstage_file *file = ps_file_new(-1, "memory", PINSTAGE_FILE_IMMUTABLE);

	if (!file)
		return ps_fail_memory();
	file->readable = true;
	file->in_memory = true;
	file->bytes = bytes;
	file->mapping = data;
	*out = file;
	return 0;
}
