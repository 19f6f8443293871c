/* SPDX-License-Identifier: MIT */
#include "engine/step/reads.h"

#include "os/limits.h"
#include "source/local/file_mapping.h"
#include "source/local/residency.h"

/* A lone read no longer than this looks random to the kernel, which then reads nothing ahead. */
#define LONE_READ (128 * PS_KIB)

/* Requests of a piece whose pages are asked after, before all are copied from a mapping. */
#define MAPPING_SAMPLES 4

/* So many files of a piece can be told apart, and checked once each. */
#define FILES_AT_ONCE 256

/* What a piece has read of one file. */
struct reach {
	struct pinstage_file *file;
	uint64_t bytes;
	uint64_t end;
};

static int check_reach(struct reach reach, uint64_t launched_at)
{
	return reach.file ? ps_file_check_version(reach.file, launched_at, reach.bytes, reach.end)
			  : 0;
}

int ps_io_ops_check_versions(const struct ps_piece *piece, uint64_t launched_at)
{
	struct reach reaches[FILES_AT_ONCE] = { 0 };
	int err = 0;

	for (unsigned int i = 0; !err && i < piece->io_op_count; i++) {
		const struct ps_request *request = &piece->io_ops[i].request;
		/* A file takes two ids, one for each of its descriptors. */
		struct reach *reach = &reaches[request->file->buffered.id / 2 % FILES_AT_ONCE];

		if (reach->file != request->file) {
			err = check_reach(*reach, launched_at);
			*reach = (struct reach){ .file = request->file };
		}
		reach->bytes += request->needed;
		reach->end = ps_max(reach->end, request->offset + request->needed);
	}
	for (unsigned int i = 0; !err && i < FILES_AT_ONCE; i++)
		err = check_reach(reaches[i], launched_at);
	ps_fd_budget_trim();
	return err;
}

/* A few samples decide for all of a piece. Being wrong costs only time. */
static bool choose_mappings(struct ps_piece *piece)
{
	uint64_t step = ps_divide_up(piece->io_op_count, MAPPING_SAMPLES), covered = 0;
	bool cached = true;

	for (unsigned int i = 0; i < piece->io_op_count; i++) {
		struct ps_request *request = &piece->io_ops[i].request;

		request->from_mapping = !request->direct && ps_file_mapping_covers(request);
		if (request->from_mapping && cached && covered++ % step == 0)
			cached = ps_file_mapping_seems_cached(request);
	}
	for (unsigned int i = 0; !cached && i < piece->io_op_count; i++)
		piece->io_ops[i].request.from_mapping =
			ps_file_is_memory(piece->io_ops[i].request.file);
	return cached && covered == piece->io_op_count;
}

static bool adjoin(const struct ps_request *a, const struct ps_request *b)
{
	return a->file == b->file && b->offset - (a->offset + a->needed) < ps_page_size();
}

/* Left to itself, the kernel takes reads of neighbouring pages for the start of a long run. */
static void prefetch_sparse(const struct ps_piece *piece)
{
	const struct ps_io_op *end = piece->io_ops + piece->io_op_count, *last;

	for (const struct ps_io_op *first = piece->io_ops; first < end; first = last + 1) {
		bool lone;

		last = first;
		while (last + 1 < end && adjoin(&last->request, &last[1].request))
			last++;
		/* At either end of the piece, its neighbours may be in another. */
		lone = first == last && first->request.needed <= LONE_READ &&
		       first > piece->io_ops && last + 1 < end;
		if (first->sparse && !first->request.direct && !lone)
			ps_file_prefetch(first->request.file, first->request.offset,
					 last->request.offset + last->request.needed);
	}
}

/* Their pages are in no TLB. Asked for together, the walks of the page tables overlap. */
static void touch_mappings(const struct ps_piece *piece)
{
	for (unsigned int i = 0; i < piece->io_op_count; i++) {
		const struct ps_request *request = &piece->io_ops[i].request;

		if (request->from_mapping)
			__builtin_prefetch(request->file->mapping + request->offset);
	}
}

void ps_io_ops_prepare(struct ps_piece *piece)
{
	if (choose_mappings(piece))
		touch_mappings(piece);
	else
		prefetch_sparse(piece);
}
