/* SPDX-License-Identifier: MIT */
/* Descriptors and results that look like something that they are not. */
#include "support/engine/setup.h"
#include "support/fault/inject.h"
#include "support/files/save_target.h"
#include "support/harness/scope.h"

#include <pthread.h>
#include <sched.h>
#include <sys/socket.h>

TEST(hazards, a_socket_of_messages_is_refused_because_short_reads_would_lose_bytes)
{
	const int types[] = { SOCK_SEQPACKET, SOCK_DGRAM };
	struct pinstage_file *file;
	int ends[2];

	for (size_t i = 0; i < COUNT(types); i++) {
		CHECK_EQ(socketpair(AF_UNIX, types[i] | SOCK_CLOEXEC, 0, ends), 0);
		own_descriptor(ends[1]);
		FAILS(pinstage_file_wrap(own_descriptor(ends[0]), NULL, &file), EINVAL);
		MENTIONS("SOCK_STREAM");
	}
}

static void report_a_bad_sector(struct io_request *request)
{
	request->error = ENODATA;
}

TEST(hazards, a_bad_sector_is_not_taken_for_the_end_of_the_file)
{
	struct pinstage_queue_options options = ONE_LANE;
	struct setup setup;
	struct job job;

	options.engine = PINSTAGE_ENGINE_THREADS;
	setup = make_setup(options);
	job = make_load(&setup, MIB);
	intercept_io(report_a_bad_sector);
	FAILS(try_load(&setup, &job.extent, 1), EIO);
}

static void give_up_the_first(struct io_request *request)
{
	if (request->number == 1)
		request->error = ECANCELED;
}

TEST(hazards, a_request_that_the_ring_gives_up_is_done_without_it)
{
	struct setup setup;

	require_io_uring();
	require_direct();
	setup = make_setup(ONE_LANE);
	setup.options.route = PINSTAGE_ROUTE_DIRECT;
	intercept_io(give_up_the_first);
	load_and_check(&setup, 2 * MIB);
	CHECK_LE(2, io_requests_seen());
}

static void say_try_again(struct io_request *request)
{
	request->error = EAGAIN;
}

static void fail_an_endless_load(const struct setup *setup)
{
	struct job job = make_load(setup, 5000);

	intercept_io(say_try_again);
	FAILS(try_load(setup, &job.extent, 1), EAGAIN);
}

TEST(hazards, a_read_that_always_says_to_try_again_is_an_error)
{
	for_each_engine(ONE_LANE, fail_an_endless_load);
}

static void *commit_with_own_descriptors(void *path)
{
	if (unshare(CLONE_FILES))
		return NULL;
	intercept_steps(NULL);
	OK(pinstage_file_commit(create_file(path), PINSTAGE_FOREVER));
	scope_close(0);
	return path;
}

TEST(hazards, a_descriptor_is_not_looked_up_among_those_of_the_first_thread)
{
	const char *path = make_target();
	pthread_t thread;
	void *done;

	CHECK_EQ(pthread_create(&thread, NULL, commit_with_own_descriptors, (void *)path), 0);
	CHECK_EQ(pthread_join(thread, &done), 0);
	if (!done)
		skip("needs unshare(2), which is refused here");
	CHECK_FILE(path, NULL, 0);
	CHECK_EQ(steps_seen()[1], STEP_SYNC);
}

/* A ring has taken 64 by then. */
static void cancel_many_slow_reads(const struct setup *setup)
{
	const uint64_t rows = 200, stride = MIB;
	struct pinstage_extent extent = range(open_file(make_sparse_sample(rows * stride)->path, 0),
					      0, make_guarded_buffer(rows * 100), 0, 100);
	struct pinstage_transfer *transfer;

	extent.rows = rows;
	extent.file_row_stride = stride;
	hold_io();
	transfer = start_load(setup, &extent, 1);
	EVENTUALLY(io_requests_seen());
	pinstage_transfer_cancel(transfer);
	resume_io();
	FAILS(pinstage_transfer_wait(transfer, WAIT_LIMIT), ECANCELED);
	CHECK_LE(io_requests_seen(), 64);
}

TEST(hazards, a_load_that_is_cancelled_starts_no_more_of_the_reads_of_its_piece)
{
	for_each_engine(ONE_LANE, cancel_many_slow_reads);
}
