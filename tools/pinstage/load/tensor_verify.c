/* SPDX-License-Identifier: MIT */
#include "load/tensor_verify.h"

#include "common/command.h"
#include "common/units.h"
#include "common/verify/host_copy.h"
#include "common/verify/reference_io.h"
#include "common/verify/url_copy.h"
#include "common/verify/verify.h"
#include "load/decoded_verify.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define WINDOW (MIB / 16)

/* The targets that share a buffer. */
struct group {
	const struct selection *selection;
	uint64_t first, end;
};

/* The reader reads ahead, so that short rows and tiny tensors do not take a system call each. */
struct reader {
	const char *path;
	int fd;
	uint64_t start, length; /* of what the window holds */
	char window[WINDOW];
};

/* A box as runs of contiguous bytes in its file, all of one length. */
struct runs {
	uint64_t bytes;
	uint64_t origin; /* in elements from the tensor's start */
	unsigned int rank;
	struct {
		uint64_t count, stride;
	} steps[PINSTAGE_TENSOR_MAX_RANK]; /* from run to run, the fastest first */
};

static void find_runs(const struct box *box, struct runs *runs)
{
	const struct pinstage_tensor_info *tensor = &box->tensor;
	uint64_t elements = 1;

	runs->origin = 0;
	runs->rank = 0;
	for (uint32_t i = 0; i < tensor->rank; i++) {
		uint64_t number = box->fortran_order ? i : tensor->rank - 1 - i;
		const struct axis *axis = &box->axes[number];
		uint64_t stride = tensor->strides[number];

		runs->origin += axis->start * stride;
		/* Steps along this axis are neighbours if nothing was cut off the faster ones. */
		if (axis->count == 1 || (!runs->rank && elements == stride)) {
			elements *= axis->count;
		} else {
			runs->steps[runs->rank].count = axis->count;
			runs->steps[runs->rank++].stride = stride;
		}
	}
	runs->bytes = elements / tensor->block_elements * tensor->block_bytes;
}

/* Returns the file offset of a byte of the packed box. */
static uint64_t file_offset_of(const struct box *box, const struct runs *runs, uint64_t at)
{
	const struct pinstage_tensor_info *tensor = &box->tensor;
	uint64_t element = runs->origin, run = at / runs->bytes;

	for (unsigned int i = 0; i < runs->rank; i++) {
		element += run % runs->steps[i].count * runs->steps[i].stride;
		run /= runs->steps[i].count;
	}
	return tensor->offset + element / tensor->block_elements * tensor->block_bytes +
	       at % runs->bytes;
}

static bool open_reader(struct reader *reader, const char *path, struct chunk *chunk)
{
	if (reader->path == path)
		return true;
	if (reader->fd >= 0)
		close(reader->fd);
	reader->path = path;
	reader->start = reader->length = 0;
	reader->fd = open_to_verify(path);
	return reader->fd >= 0 ||
	       chunk_fail(chunk, "cannot open %s again to verify it: %s", path, strerror(errno));
}

static bool read_expected(struct reader *reader, uint64_t offset, uint64_t length, char *data,
			  struct chunk *chunk)
{
	if (length >= WINDOW)
		return check_read_length(chunk, read_at(reader->fd, data, length, offset), length,
					 reader->path);
	if (offset < reader->start || offset + length > reader->start + reader->length) {
		int64_t got = read_at(reader->fd, reader->window, WINDOW, offset);

		if (!check_read_length(chunk, got, length, reader->path))
			return false;
		reader->start = offset;
		reader->length = (uint64_t)got;
	}
	memcpy(data, reader->window + (offset - reader->start), length);
	return true;
}

/* Checks the part of a box that lies in the chunk. The box starts before the chunk's end. */
static bool check_box(const struct box *box, struct reader *reader, struct chunk *chunk)
{
	uint64_t start = box->target->offset, unit = tensor_swap_bytes(&box->tensor);
	uint64_t at = chunk->at - smaller(chunk->at, start);
	uint64_t in_chunk = start + at - chunk->at;
	uint64_t length = smaller(box->bytes - at, chunk->length - in_chunk), same;
	struct runs runs;

	/* From here on, both count the file's bytes. */
	at = cast_stored_bytes(&box->cast, at);
	length = cast_stored_bytes(&box->cast, length);
	find_runs(box, &runs);
	for (uint64_t done = 0, run; done < length; done += run) {
		run = smaller(runs.bytes - (at + done) % runs.bytes, length - done);
		if (!read_expected(reader, file_offset_of(box, &runs, at + done), run,
				   chunk->expected + done, chunk))
			return false;
	}
	same = first_cast_difference(&box->cast, chunk->expected, chunk->from_device + in_chunk,
				     length, unit);
	return same == length ||
	       chunk_fail(chunk,
			  "tensor '%.200s' in device memory differs from %s at offset %" PRIu64
			  "; unless the file has changed meanwhile, report this as a bug",
			  box->tensor.name, reader->path, file_offset_of(box, &runs, at + same));
}

/* Returns the last target that starts at or before this offset. */
static uint64_t target_at(const struct group *group, uint64_t offset)
{
	uint64_t low = group->first, high = group->end;

	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2;

		if (group->selection->targets[middle].offset <= offset)
			low = middle;
		else
			high = middle;
	}
	return low;
}

static bool check_chunk(const void *context, struct chunk *chunk)
{
	const struct group *group = context;
	const struct selection *selection = group->selection;
	struct reader reader = { .fd = -1 };
	bool good = true;
	struct box box;

	for (uint64_t n = target_at(group, chunk->at); good && n < group->end; n++) {
		selection_get(selection, n, &box);
		if (box.target->offset >= chunk->at + chunk->length)
			break;
		if (!box.bytes || needs_host_copy(&box.tensor) ||
		    box.target->offset + box.bytes <= chunk->at)
			continue;
		good = open_reader(&reader, selection->catalogue.info.files[box.tensor.file],
				   chunk) &&
		       check_box(&box, &reader, chunk);
	}
	if (reader.fd >= 0)
		close(reader.fd);
	return good;
}

/* Returns how far into their buffer the boxes reach that are compared with their files. */
static uint64_t plain_end(const struct group *group)
{
	struct box box;

	for (uint64_t n = group->end; n-- > group->first;) {
		selection_get(group->selection, n, &box);
		if (!needs_host_copy(&box.tensor))
			return box.target->offset + box.bytes;
	}
	return 0;
}

int verify_tensors(const struct selection *selection, bool quiet)
{
	struct progress progress = progress_start("verifying", selection->device_bytes, quiet);
	struct group group = { .selection = selection };
	int status = STATUS_OK;

	for (; !status && group.first < selection->count; group.first = group.end) {
		struct pinstage_extent plain = { .buffer = selection->targets[group.first].buffer };

		group.end = selection_buffer_end(selection, group.first);
		plain.length = plain_end(&group);
		status = verify_chunks(&plain, check_chunk, &group, &progress);
	}
	if (!status)
		status = verify_decoded_tensors(selection, &progress);
	progress_clear();
	return status;
}
