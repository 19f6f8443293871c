/* SPDX-License-Identifier: MIT */
/* Extents that are refused, before any byte moves. */
#include "support/device/native.h"
#include "support/engine/setup.h"
#include "support/fault/inject.h"
#include "support/harness/scope.h"

#define SIZE 10000
#define HUGE (UINT64_C(1) << 63)

enum direction {
	LOAD = 1,
	SAVE = 2,
	BOTH = LOAD | SAVE,
};

static const struct bad_extent {
	const char *what;
	enum direction refused_in;
	int errnum;
	struct pinstage_extent extent;
} bad_extents[] = {
	{ "past the file", LOAD, ERANGE, { .file_offset = 1, .length = SIZE } },
	{ "past the buffer", BOTH, ERANGE, { .buffer_offset = 1, .length = SIZE } },
	{ "rows past the file", LOAD, ERANGE, { .length = 1, .rows = 2, .file_row_stride = SIZE } },
	{ "planes past the buffer",
	  BOTH,
	  ERANGE,
	  { .length = 1, .planes = 2, .buffer_plane_stride = SIZE } },
	{ "file offset overflows", BOTH, EOVERFLOW, { .file_offset = UINT64_MAX, .length = 2 } },
	{ "buffer offset overflows",
	  BOTH,
	  EOVERFLOW,
	  { .buffer_offset = UINT64_MAX, .length = 2 } },
	{ "rows overflow", BOTH, EOVERFLOW, { .length = 2, .rows = HUGE } },
	{ "planes overflow", BOTH, EOVERFLOW, { .length = 1, .rows = 4 * GIB, .planes = 4 * GIB } },
	{ "stride overflows",
	  BOTH,
	  EOVERFLOW,
	  { .length = 1, .rows = 3, .file_row_stride = HUGE } },
	{ "beyond off_t", SAVE, EOVERFLOW, { .file_offset = HUGE, .length = 1 } },
	{ "buffer rows overlap", LOAD, EINVAL, { .length = 8, .rows = 2, .buffer_row_stride = 7 } },
	{ "file rows overlap", SAVE, EINVAL, { .length = 8, .rows = 2, .file_row_stride = 7 } },
	{ "buffer planes overlap",
	  LOAD,
	  EINVAL,
	  { .length = 8, .rows = 2, .planes = 2, .buffer_plane_stride = 15 } },
	{ "file planes interleave",
	  SAVE,
	  EINVAL,
	  { .length = 8, .rows = 2, .planes = 2, .file_row_stride = 16, .file_plane_stride = 8 } },
	{ "half an element",
	  BOTH,
	  EINVAL,
	  { .length = 12, .conversion = PINSTAGE_CONVERT_SWAP64 } },
	{ "unknown conversion", BOTH, EINVAL, { .length = 8, .conversion = 99 } },
	{ "group beyond the count", BOTH, EINVAL, { .length = 8, .group = 3 } },
};

/* Submits it after an extent that is good. */
static int submit_second(const struct setup *setup, enum direction direction,
			 const struct pinstage_extent *good, struct pinstage_extent second)
{
	struct pinstage_extent extents[] = { *good, second };
	struct pinstage_transfer *transfer = NULL;
	int err = (direction == LOAD ? pinstage_transfer_load : pinstage_transfer_save)(
		setup->queue, extents, 2, &setup->options, &transfer);

	CHECK(!own_transfer(transfer));
	return err;
}

static void refuse_bad_extents(const struct setup *setup, enum direction direction,
			       const struct pinstage_extent *good)
{
	struct pinstage_extent extent;

	for (size_t i = 0; i < COUNT(bad_extents); i++) {
		if (!(bad_extents[i].refused_in & direction))
			continue;
		note_case("%s: %s", direction == LOAD ? "load" : "save", bad_extents[i].what);
		extent = bad_extents[i].extent;
		extent.struct_size = sizeof(extent);
		extent.file = good->file;
		extent.buffer = good->buffer;
		FAILS(submit_second(setup, direction, good, extent), bad_extents[i].errnum);
	}
	note_case("incomplete extents");
	FAILS(submit_second(setup, direction, good, range(NULL, 0, good->buffer, 0, 1)), EINVAL);
	FAILS(submit_second(setup, direction, good, range(good->file, 0, NULL, 0, 1)), EINVAL);
	extent = *good;
	extent.struct_size -= 8;
	FAILS(submit_second(setup, direction, good, extent), EINVAL);
}

TEST(extents, a_bad_one_fails_the_submission_and_the_good_ones_do_not_move)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	struct job load = make_load(&setup, SIZE), save = make_save(SIZE);

	intercept_io(NULL);
	refuse_bad_extents(&setup, LOAD, &load.extent);
	refuse_bad_extents(&setup, SAVE, &save.extent);
	drop(setup.queue);
	CHECK_EQ(io_requests_seen(), 0);
	CHECK_FILLED(load.extent.buffer, 0, GUARD, SIZE);
	CHECK_EQ(sample_size_now(save.sample), 0);
}

TEST(extents, a_refusal_names_the_file_and_the_size_that_was_exceeded)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	struct job job = make_load(&setup, SIZE);
	struct pinstage_extent extent = job.extent;

	extent.file_offset = 777;
	FAILS(try_load(&setup, &extent, 1), ERANGE);
	MENTIONS(job.sample->path);
	MENTIONS_NUMBER(SIZE);

	extent = range(job.extent.file, 0, make_guarded_buffer(555), 0, 556);
	FAILS(try_load(&setup, &extent, 1), ERANGE);
	MENTIONS("buffer");
	MENTIONS_NUMBER(555);

	FAILS(submit_second(&setup, SAVE, &job.extent, job.extent), EBADF);
	MENTIONS(job.sample->path);
	extent.file = open_file(job.sample->path, PINSTAGE_FILE_WRITE);
	extent.length = 1;
	FAILS(try_load(&setup, &extent, 1), EBADF);
}

TEST(extents, none_at_all_or_only_empty_ones_succeed)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	struct job job = make_load(&setup, 0);
	struct pinstage_transfer *transfer;

	CHECK_EQ(finish(start_load(&setup, &job.extent, 0)).total_bytes, 0);
	CHECK_EQ(finish(start_save(&setup, &job.extent, 0)).total_bytes, 0);
	job.extent.rows = 1000;
	job.extent.group = 1;
	OK(pinstage_transfer_load(setup.queue, &job.extent, 1, NULL, &transfer));
	OK(pinstage_transfer_wait_group(own_transfer(transfer), 1, WAIT_LIMIT));
	CHECK_EQ(finish(transfer).total_bytes, 0);
}

TEST(extents, buffers_and_streams_of_another_context_are_refused)
{
	struct side_stream foreign = native()->make_stream(native()->make_foreign_device());
	struct pinstage_buffer *stranger = alloc_buffer(foreign.device, SIZE);
	struct setup setup = make_setup(SMALL_QUEUE);
	struct job job = make_load(&setup, SIZE);
	struct setup on_host = make_setup_on(open_device("host"), ONE_LANE);
	uint8_t *pinned = make_pinned(1);

	FAILS(submit_second(&setup, LOAD, &job.extent, range(job.extent.file, 0, stranger, 0, 1)),
	      EXDEV);
	FAILS(try_load(&on_host, &job.extent, 1), EXDEV);
	FAILS(pinstage_buffer_write(job.extent.buffer, 0, pinned, 1, foreign.stream), EXDEV);
	FAILS(pinstage_buffer_read(job.extent.buffer, 0, pinned, 1, foreign.stream), EXDEV);
	FAILS(pinstage_transfer_precede(start_load(&setup, &job.extent, 1), foreign.stream,
					WAIT_LIMIT),
	      EXDEV);
	setup.options.after = foreign.stream;
	FAILS(try_load(&setup, &job.extent, 1), EXDEV);
}
