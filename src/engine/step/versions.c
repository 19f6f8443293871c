/* SPDX-License-Identifier: MIT */
#include "engine/step/versions.h"

/* So many files of a piece can be told apart, and checked once each. */
#define FILES_AT_ONCE 256

/* A piece has read this much of one file. */
struct read_range {
	struct pinstage_file *file;
	uint64_t bytes;
	uint64_t end;
};

static int check_file(struct read_range range, uint64_t launched_at)
{
	return range.file ? ps_file_check_version(range.file, launched_at, range.bytes, range.end)
			  : 0;
}

int ps_step_check_versions(const struct ps_piece *piece, uint64_t launched_at)
{
	struct read_range ranges[FILES_AT_ONCE] = { 0 };
	int err = 0;

	for (unsigned int i = 0; !err && i < piece->request_count; i++) {
		const struct ps_request *request = &piece->requests[i];
		struct read_range *range = &ranges[request->file->id % FILES_AT_ONCE];

		if (range->file != request->file) {
			err = check_file(*range, launched_at);
			*range = (struct read_range){ .file = request->file };
		}
		range->bytes += request->needed;
		range->end = ps_max(range->end, request->offset + request->needed);
	}
	for (unsigned int i = 0; !err && i < FILES_AT_ONCE; i++)
		err = check_file(ranges[i], launched_at);
	return err;
}
