/* SPDX-License-Identifier: MIT */
/* Waiting, polling, progress, groups and cancellation. */
#include "support/engine/setup.h"
#include "support/files/pipe.h"
#include "support/harness/scope.h"

#include <fcntl.h>
#include <poll.h>

#define SIZE (4 * MIB)

static bool is_readable(int fd, int64_t timeout_ns)
{
	struct pollfd watched = { .fd = fd, .events = POLLIN };

	return poll(&watched, 1, (int)(timeout_ns / MILLISECOND)) == 1 && watched.revents == POLLIN;
}

static int descriptor_of(struct pinstage_transfer *transfer)
{
	int fd;

	OK(pinstage_transfer_get_fd(transfer, &fd));
	return fd;
}

/* A load of one byte that ends when the test writes it, or hangs up. */
static struct pinstage_transfer *start_stalled(const struct setup *setup, struct pipe *pipe)
{
	struct pinstage_extent extent = range(pipe->file, 0, make_guarded_buffer(1), 0, 1);

	return start_load(setup, &extent, 1);
}

TEST(transfer, a_timeout_means_only_that_it_still_runs)
{
	const int64_t timeouts[] = { PINSTAGE_FOREVER, INT64_MIN, INT64_MAX };
	struct setup setup = make_setup(SMALL_QUEUE);

	for (size_t i = 0; i < COUNT(timeouts); i++) {
		struct pipe *pipe = make_pipe_to_load();
		struct pinstage_transfer *transfer = start_stalled(&setup, pipe);
		int64_t start = now_ns();

		FAILS(pinstage_transfer_wait(transfer, 0), ETIMEDOUT);
		FAILS(pinstage_transfer_wait(transfer, A_WHILE), ETIMEDOUT);
		CHECK_LE(A_WHILE, now_ns() - start);
		CHECK_LE(A_WHILE, transfer_info(transfer).elapsed_ns);
		pipe_write_in_chunks(pipe, "x", 1, 1);
		OK(pinstage_transfer_wait(transfer, timeouts[i]));
		OK(pinstage_transfer_wait(transfer, 0));
	}
}

TEST(transfer, its_result_and_message_are_given_as_often_as_asked)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	struct pipe *pipe = make_pipe_to_load();
	struct pinstage_extent extent =
		range(open_file(pipe->path, 0), 0, make_guarded_buffer(1), 0, 1);
	struct pinstage_transfer *transfer = start_load(&setup, &extent, 1);

	pipe_hang_up(pipe);
	for (int round = 0; round < 3; round++) {
		FAILS(pinstage_transfer_wait(transfer, round ? 0 : WAIT_LIMIT), ENODATA);
		MENTIONS(pipe->path);
		FAILS(pinstage_transfer_wait(NULL, 0), EINVAL);
		pinstage_transfer_cancel(transfer);
	}
}

static void poll_for_the_end(const struct setup *setup)
{
	static const int results[] = { 0, ENODATA, ECANCELED };
	struct job job = make_load(setup, SIZE);
	struct pinstage_transfer *transfer = start_load(setup, &job.extent, 1);

	finish(transfer);
	CHECK(is_readable(descriptor_of(transfer), 0));
	for (size_t i = 0; i < COUNT(results); i++) {
		struct pipe *pipe = make_pipe_to_load();
		int fd;

		transfer = start_stalled(setup, pipe);
		fd = descriptor_of(transfer);
		CHECK_EQ(descriptor_of(transfer), fd);
		CHECK(!is_readable(fd, A_WHILE));
		if (results[i] == ECANCELED)
			pinstage_transfer_cancel(transfer);
		else
			pipe_write_in_chunks(pipe, "x", results[i] == 0, 1);
		CHECK(is_readable(fd, WAIT_LIMIT));
		FAILS(pinstage_transfer_wait(transfer, 0), results[i]);
		CHECK(is_readable(fd, 0));
		drop(transfer);
		CHECK_EQ(fcntl(fd, F_GETFD), -1);
	}
}

TEST(transfer, its_descriptor_becomes_readable_however_it_ends_and_stays_so)
{
	for_each_engine(SMALL_QUEUE, poll_for_the_end);
}

static void watch_progress(const struct setup *setup)
{
	struct job job = make_load(setup, 2 * SIZE);
	int64_t start = now_ns();
	struct pinstage_transfer *transfer = start_load(setup, &job.extent, 1);
	struct pinstage_transfer_info last = transfer_info(transfer), now;

	while (pinstage_transfer_wait(transfer, MILLISECOND / 10) == -ETIMEDOUT) {
		now = transfer_info(transfer);
		CHECK_EQ(now.total_bytes, 2 * SIZE);
		CHECK_LE(last.done_bytes, now.done_bytes);
		CHECK_LE(last.elapsed_ns, now.elapsed_ns);
		last = now;
	}
	last = finish(transfer);
	CHECK(last.elapsed_ns > 0);
	CHECK_LE(last.elapsed_ns, now_ns() - start);
	pinstage_transfer_cancel(transfer);
	CHECK_LOADED(job);
	CHECK_EQ(finish(transfer).elapsed_ns, last.elapsed_ns);
}

TEST(transfer, progress_only_grows_and_stands_still_at_the_end)
{
	for_each_engine_and_route(SMALL_QUEUE, watch_progress);
}

/* Whatever a lane still had to do for the buffer, it does while it serves another load. */
static void check_nothing_more_arrives(const struct setup *setup, const struct job *job)
{
	fill_buffer(job->extent.buffer, 0, GUARD, SIZE);
	load_and_check(setup, SIZE);
	CHECK_FILLED(job->extent.buffer, 0, GUARD, SIZE);
}

static void stop_a_running_load(const struct setup *setup)
{
	struct job job = make_load(setup, SIZE);
	struct pinstage_transfer *transfer = start_endless_load(setup, &job);
	uint64_t done;

	EVENTUALLY(transfer_info(transfer).done_bytes > 0);
	pinstage_transfer_cancel(transfer);
	pinstage_transfer_cancel(transfer);
	FAILS(pinstage_transfer_wait(transfer, WAIT_LIMIT), ECANCELED);
	done = transfer_info(transfer).done_bytes;
	CHECK(done < transfer_info(transfer).total_bytes);
	check_nothing_more_arrives(setup, &job);
	CHECK_EQ(transfer_info(transfer).done_bytes, done);

	note_case("released while it runs");
	transfer = start_endless_load(setup, &job);
	EVENTUALLY(transfer_info(transfer).done_bytes > 0);
	drop(transfer);
	check_nothing_more_arrives(setup, &job);
}

TEST(transfer, after_cancel_or_release_nothing_touches_its_memory)
{
	for_each_engine_and_route(SMALL_QUEUE, stop_a_running_load);
}

static void cancel_at_random_moments(const struct setup *setup)
{
	struct job job = make_load(setup, 600 * KIB);
	uint64_t random = 1;

	for (int round = 0; round < 40; round++) {
		struct pinstage_transfer *transfer;
		int err;

		fill_buffer(job.extent.buffer, 0, GUARD, job.extent.length);
		transfer = start_load(setup, &job.extent, 1);
		pinstage_transfer_wait(transfer,
				       (int64_t)(next_random(&random) % MILLISECOND) * (round % 3));
		pinstage_transfer_cancel(transfer);
		err = pinstage_transfer_wait(transfer, WAIT_LIMIT);
		if (err)
			FAILS(err, ECANCELED);
		else
			CHECK_LOADED(job);
		drop(transfer);
	}
}

TEST(transfer, a_cancel_that_races_with_the_end_gives_ecanceled_or_all_the_bytes)
{
	for_each_engine_and_route(SMALL_QUEUE, cancel_at_random_moments);
}

#define GROUPS 6
#define PART (SIZE / 16)

/* Sixteen parts, dealt out in turn to no group and to groups 1 to GROUPS. */
static void await_groups(const struct setup *setup)
{
	struct job job = make_load(setup, SIZE);
	struct pinstage_extent extents[SIZE / PART];
	struct pinstage_transfer *transfer;

	for (uint32_t i = 0; i < COUNT(extents); i++) {
		extents[i] = range(job.extent.file, i * PART, make_guarded_buffer(PART), 0, PART);
		extents[i].group = i % (GROUPS + 1);
	}
	transfer = start_load(setup, extents, COUNT(extents));
	for (uint32_t group = 1; group <= GROUPS; group++) {
		note_case("group %u", group);
		OK(pinstage_transfer_wait_group(transfer, group, WAIT_LIMIT));
		for (uint32_t i = group; i < COUNT(extents); i += GROUPS + 1)
			CHECK_BUFFER(extents[i].buffer, 0, job.bytes + i * PART, PART);
	}
	FAILS(pinstage_transfer_wait_group(transfer, 0, 0), ERANGE);
	FAILS(pinstage_transfer_wait_group(transfer, GROUPS + 1, 0), ERANGE);
	FAILS(pinstage_transfer_wait_group(transfer, UINT32_MAX, 0), ERANGE);
	finish(transfer);
}

TEST(transfer, the_bytes_of_a_group_are_there_when_it_has_been_awaited)
{
	for_each_engine_and_route(SMALL_QUEUE, await_groups);
}

static void lose_the_second_group(const struct setup *setup)
{
	struct pipe *pipe = make_pipe_to_load();
	struct pinstage_buffer *buffer = make_guarded_buffer(2000);
	struct pinstage_extent extents[] = { range(pipe->file, 0, buffer, 0, 1000),
					     range(pipe->file, 1000, buffer, 1000, 1000) };
	const uint8_t *bytes = make_random(1500);
	struct pinstage_transfer *transfer;

	extents[0].group = 1;
	extents[1].group = 2;
	transfer = start_load(setup, extents, 2);
	FAILS(pinstage_transfer_wait_group(transfer, 1, 0), ETIMEDOUT);
	pipe_write(pipe, bytes, 1500);
	OK(pinstage_transfer_wait_group(transfer, 1, WAIT_LIMIT));
	CHECK_BUFFER(buffer, 0, bytes, 1000);
	FAILS(pinstage_transfer_wait_group(transfer, 2, A_WHILE), ETIMEDOUT);
	pipe_hang_up(pipe);
	FAILS(pinstage_transfer_wait_group(transfer, 2, WAIT_LIMIT), ENODATA);
	OK(pinstage_transfer_wait_group(transfer, 1, 0));
}

TEST(transfer, a_group_arrives_whatever_becomes_of_the_rest)
{
	for_each_engine(SMALL_QUEUE, lose_the_second_group);
}
