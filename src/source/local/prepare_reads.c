/* SPDX-License-Identifier: MIT */
#include "source/local/prepare_reads.h"

#include "os/limits.h"
#include "source/local/file_mapping.h"
#include "source/local/residency.h"

/* A lone read no longer than this looks random to the kernel, which then reads nothing ahead. */
#define LONE_READ (128 * PS_KIB)

/* A shorter read is more likely one of many ranges than the start of a run. */
#define LONG_READ PS_MIB

/*
 * So many requests of a batch are checked for cached pages, before all are copied from a mapping.
 */
#define MAPPING_SAMPLES 4

/* A few samples decide for all of a batch. Being wrong costs only time. */
static bool choose_mappings(struct ps_request *requests, unsigned int count)
{
	uint64_t step = ps_divide_up(count, MAPPING_SAMPLES), covered = 0;
	bool cached = true;

	for (unsigned int i = 0; i < count; i++) {
		struct ps_request *request = &requests[i];

		request->from_mapping = !request->direct && ps_file_mapping_covers(request);
		if (request->from_mapping && cached && covered++ % step == 0)
			cached = ps_file_mapping_seems_cached(ps_local(request->file),
							      request->offset);
	}
	for (unsigned int i = 0; !cached && i < count; i++)
		requests[i].from_mapping = false;
	return cached && covered == count;
}

static bool are_neighbours(const struct ps_request *a, const struct ps_request *b)
{
	return a->file == b->file && b->offset - (a->offset + a->needed) < ps_page_size();
}

/* Left to itself, the kernel takes reads of neighbouring pages for the start of a long run. */
static void prefetch_sparse(const struct ps_request *requests, unsigned int count)
{
	const struct ps_request *end = requests + count, *last;

	for (const struct ps_request *first = requests; first < end; first = last + 1) {
		bool lone;

		last = first;
		while (last + 1 < end && are_neighbours(last, last + 1))
			last++;
		/* At either end of the batch, its neighbours may be in another. */
		lone = first == last && first->needed <= LONE_READ && first > requests &&
		       last + 1 < end;
		if (first->sparse && !first->direct && !lone)
			ps_local_prefetch(ps_local(first->file), first->offset,
					  last->offset + last->needed);
	}
}

/*
 * The requests' pages are in no TLB. Prefetched together, their walks of the page tables overlap.
 */
static void touch_mappings(const struct ps_request *requests, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		const struct ps_request *request = &requests[i];

		if (request->from_mapping)
			__builtin_prefetch(ps_local(request->file)->mapping + request->offset);
	}
}

void ps_prepare_reads(struct ps_request *requests, unsigned int count)
{
	if (requests->starts_run && !requests->direct && !requests->sparse &&
	    requests->length >= LONG_READ)
		ps_local_start_run(ps_local(requests->file), requests->offset, requests->length);
	if (choose_mappings(requests, count))
		touch_mappings(requests, count);
	else
		prefetch_sparse(requests, count);
}
