/* SPDX-License-Identifier: MIT */
/* Reads and writes that come back short, are interrupted or fail, and files that shrink. */
#include "support/engine/setup.h"
#include "support/fault/inject.h"
#include "support/harness/scope.h"
#include "support/harness/usage.h"

#include <sys/resource.h>
#include <unistd.h>

#define SIZE (2 * MIB + 4099)

static void shorten_by_blocks(struct io_request *request)
{
	if (request->length > 20 * KIB)
		request->length = 4 * KIB * (1 + request->number % 5);
}

static void shorten_to_any_length(struct io_request *request)
{
	uint64_t most = request->number % 3 ? 30011 : 1;

	if (request->length > most)
		request->length = most;
}

static void interrupt(struct io_request *request)
{
	static const int errors[] = { 0, EINTR, EAGAIN };

	request->error = errors[request->number % COUNT(errors)];
	shorten_by_blocks(request);
}

static void move_despite_faults(const struct setup *setup)
{
	void (*const faults[])(struct io_request *) = { shorten_by_blocks, shorten_to_any_length,
							interrupt };

	for (size_t i = 0; i < COUNT(faults); i++) {
		note_case("fault %zu", i);
		intercept_io(faults[i]);
		load_and_check(setup, SIZE);
		CHECK(setup_maps(setup) || io_requests_seen() > 3);
		if (setup->options.route == PINSTAGE_ROUTE_AUTO) {
			intercept_io(faults[i]);
			save_and_check(setup, SIZE);
			CHECK(io_requests_seen() > SIZE / (32 * KIB));
		}
	}
}

TEST(faults, short_and_interrupted_reads_and_writes_give_exact_bytes)
{
	for_each_engine_and_route(SMALL_QUEUE, move_despite_faults);
}

static _Atomic int shrinking_fd;

static void shrink_at_second_read(struct io_request *request)
{
	if (request->number == 2)
		CHECK_EQ(ftruncate(shrinking_fd, MIB + 5), 0);
}

static void cut_before_and_during_a_load(const struct setup *setup, uint64_t size_left)
{
	struct job job = make_load(setup, SIZE);
	struct pinstage_transfer *transfer = start_endless_load(setup, &job);
	int err;

	note_case("cut to %zu bytes", (size_t)size_left);
	EVENTUALLY(transfer_info(transfer).done_bytes > 0);
	CHECK_EQ(ftruncate(job.sample->fd, (off_t)size_left), 0);
	FAILS(pinstage_transfer_wait(transfer, WAIT_LIMIT), ENODATA);
	MENTIONS(job.sample->path);

	/* Which of the two depends on when the library next looks at the size. */
	err = try_load(setup, &job.extent, 1);
	FAILS(err, err == -ERANGE ? ERANGE : ENODATA);
}

static void load_shrinking_files(const struct setup *setup)
{
	struct job job;

	/* Whoever shrinks an immutable file has broken a promise. */
	if (setup->file_flags & PINSTAGE_FILE_IMMUTABLE)
		return;
	cut_before_and_during_a_load(setup, 0);
	cut_before_and_during_a_load(setup, MIB + 5);
	cut_before_and_during_a_load(setup, SIZE - 1);
	if (setup_maps(setup))
		return;
	note_case("cut between two reads");
	job = make_load(setup, SIZE);
	shrinking_fd = job.sample->fd;
	intercept_io(shrink_at_second_read);
	FAILS(try_load(setup, &job.extent, 1), ENODATA);
}

TEST(faults, a_file_that_shrinks_during_a_load_is_an_error)
{
	for_each_engine_and_route(ONE_LANE, load_shrinking_files);
}

static void fail_third_piece(struct io_request *request)
{
	if (request->number == 3)
		request->error = EIO;
}

static void fail_a_load(const struct setup *setup, const struct job *job)
{
	size_t scope = scope_open();
	struct pinstage_transfer *transfer;

	intercept_io(fail_third_piece);
	transfer = start_load(setup, &job->extent, 1);
	OK(pinstage_transfer_get_fd(transfer, &(int){ 0 }));
	FAILS(pinstage_transfer_wait(transfer, WAIT_LIMIT), EIO);
	MENTIONS(job->sample->path);
	CHECK(transfer_info(transfer).done_bytes < job->extent.length);
	scope_close(scope);
}

static void fail_often_on_one_queue(const struct setup *setup)
{
	struct job job = make_load(setup, SIZE);
	struct usage before;

	if (setup_maps(setup))
		return;
	finish(start_load(setup, &job.extent, 1));
	fill_buffer(job.extent.buffer, 0, GUARD, SIZE);
	before = usage_now();
	for (int round = 0; round < 100; round++)
		fail_a_load(setup, &job);
	check_usage_returns(before);
	finish(start_load(setup, &job.extent, 1));
	CHECK_LOADED(job);
}

TEST(faults, a_queue_is_as_it_was_after_a_hundred_loads_fail_at_their_third_piece)
{
	for_each_engine_and_route(ONE_LANE, fail_often_on_one_queue);
}

TEST(faults, memory_threads_and_descriptors_return_after_a_hundred_failures_on_new_queues)
{
	struct sample *sample = make_sample(SIZE);
	struct usage before = { 0 };

	/* The first rounds let drivers start what they keep. */
	for (uint32_t round = 0; round < 110; round++) {
		struct pinstage_queue_options options = SMALL_QUEUE;
		size_t scope = scope_open();
		struct job job = { .sample = sample };
		struct setup setup;

		if (round == 10)
			before = usage_now();
		options.engine = round % 2 ? PINSTAGE_ENGINE_URING : PINSTAGE_ENGINE_THREADS;
		setup = make_setup(options);
		setup.options.route =
			round % 4 < 2 ? PINSTAGE_ROUTE_BUFFERED : PINSTAGE_ROUTE_DIRECT;
		job.extent = range(open_file(sample->path, 0), 0, alloc_buffer(the_device(), SIZE),
				   0, SIZE);
		fail_a_load(&setup, &job);
		scope_close(scope);
	}
	check_usage_returns(before);
}

static void fill_the_disk(struct io_request *request)
{
	if (request->offset + request->length > MIB)
		request->error = ENOSPC;
}

static void save_without_room(const struct setup *setup)
{
	struct job job = make_save(SIZE);
	struct rlimit before, tight;
	size_t scope = scope_open();
	int err;

	intercept_io(fill_the_disk);
	FAILS(pinstage_transfer_wait(start_save(setup, &job.extent, 1), WAIT_LIMIT), ENOSPC);
	MENTIONS(job.sample->path);
	scope_close(scope);

	CHECK(getrlimit(RLIMIT_FSIZE, &before) == 0);
	tight = (struct rlimit){ MIB + 5, before.rlim_max };
	CHECK_EQ(setrlimit(RLIMIT_FSIZE, &tight), 0);
	err = pinstage_transfer_wait(start_save(setup, &job.extent, 1), WAIT_LIMIT);
	CHECK_EQ(setrlimit(RLIMIT_FSIZE, &before), 0);
	FAILS(err, EFBIG);

	job.extent.file = open_file("/dev/full", PINSTAGE_FILE_WRITE);
	FAILS(pinstage_transfer_wait(start_save(setup, &job.extent, 1), WAIT_LIMIT), ENOSPC);
	MENTIONS("/dev/full");
}

TEST(faults, a_save_without_room_gives_the_error_of_the_write_and_no_signal)
{
	for_each_engine(SMALL_QUEUE, save_without_room);
}
