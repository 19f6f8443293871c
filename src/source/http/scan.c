/* SPDX-License-Identifier: MIT */
#include "source/http/scan.h"

#include <stdlib.h>
#include <string.h>

/* A header takes fewer reads than this, so nothing is read ahead of one. */
#define STEPS_OF_A_WALK 4

#define FIRST_WINDOW (64 * PS_KIB)
#define LARGEST_WINDOW (8 * PS_MIB)

/* Reading through a longer step would cost more than a request does, in cheap gaps. */
#define LONGEST_STEP 4

struct ps_scan {
	uint64_t reached;   /* The last read ended here. */
	unsigned int steps; /* So many reads in a row have each gone a little further. */
	char *window;
	uint64_t offset, bytes;
};

static void free_scan(struct ps_scan *scan)
{
	if (scan)
		free(scan->window);
	free(scan);
}

void ps_scan_forget(struct ps_http_file *file)
{
	if (file->scan)
		free_scan(atomic_exchange(&file->scan, NULL));
}

static int read_exactly(struct pinstage_file *file, char *data, uint64_t offset, uint64_t length)
{
	struct ps_request request = {
		.file = file, .offset = offset, .length = length, .needed = length
	};

	request.data = data;
	return length ? ps_http_complete(&request, 1) : 0;
}

static bool window_has(const struct ps_scan *scan, uint64_t offset, uint64_t length)
{
	return scan->bytes && offset >= scan->offset &&
	       ps_range_within(offset - scan->offset, length, scan->bytes);
}

static int move_window(struct ps_scan *scan, struct pinstage_file *file, uint64_t offset)
{
	uint64_t bytes = ps_min(ps_clamp(2 * scan->bytes, FIRST_WINDOW, LARGEST_WINDOW),
				file->bytes - offset);
	int err;

	free(scan->window);
	scan->window = malloc(bytes);
	err = scan->window ? read_exactly(file, scan->window, offset, bytes) : ps_fail_memory();
	scan->offset = offset;
	scan->bytes = err ? 0 : bytes;
	return err;
}

static int read_step(struct ps_scan *scan, struct pinstage_file *file, char *data, uint64_t offset,
		     uint64_t length)
{
	bool follows = offset >= scan->reached &&
		       offset - scan->reached <= (uint64_t)LONGEST_STEP * file->cheap_gap;
	int err = 0;

	scan->steps = follows ? scan->steps + 1 : 0;
	scan->reached = offset + length;
	if (!window_has(scan, offset, length) && scan->steps > STEPS_OF_A_WALK)
		err = move_window(scan, file, offset);
	if (!err && window_has(scan, offset, length)) {
		memcpy(data, scan->window + (offset - scan->offset), length);
		return 0;
	}
	scan->bytes = 0;
	return err ? err : read_exactly(file, data, offset, length);
}

int ps_scan_read(struct pinstage_file *file, char *data, uint64_t offset, uint64_t length)
{
	struct ps_scan *scan;
	int err;

	if (!length || length > FIRST_WINDOW || !ps_range_within(offset, length, file->bytes))
		return read_exactly(file, data, offset, length);
	scan = atomic_exchange(&ps_http(file)->scan, NULL);
	if (!scan)
		scan = calloc(1, sizeof(*scan));
	if (!scan)
		return ps_fail_memory();
	err = read_step(scan, file, data, offset, length);
	free_scan(atomic_exchange(&ps_http(file)->scan, scan));
	return err;
}
