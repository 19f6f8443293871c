/* SPDX-License-Identifier: MIT */
/* Pipes, and other files that are read or written in order. */
#include "support/engine/setup.h"
#include "support/files/pipe.h"
#include "support/harness/scope.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#define SIZE (MIB + 4099)

static struct pinstage_extent whole_pipe(const struct pipe *pipe, uint64_t size)
{
	return range(pipe->file, 0, make_guarded_buffer(size), 0, size);
}

static void load_a_slow_pipe(const struct setup *setup)
{
	const uint8_t *bytes = make_random(SIZE);
	struct pipe *pipe = make_pipe_to_load();
	struct pinstage_extent extent = whole_pipe(pipe, SIZE);

	pipe_write_in_chunks(pipe, bytes, SIZE, 10007);
	CHECK_EQ(finish(start_load(setup, &extent, 1)).buffered_bytes, SIZE);
	CHECK_BUFFER(extent.buffer, 0, bytes, SIZE);
	CHECK_EQ(file_info(pipe->file).bytes, SIZE);
}

TEST(sequential, a_slow_pipe_loads_exactly_and_counts_as_buffered)
{
	for_each_engine_and_route(SMALL_QUEUE, load_a_slow_pipe);
}

static void load_a_pipe_of(const struct setup *setup, uint64_t size, bool until_end)
{
	const uint8_t *bytes = make_random(size);
	struct pipe *pipe = make_pipe_to_load();
	struct pinstage_extent extent = whole_pipe(pipe, SIZE);
	struct setup lenient = *setup;

	note_case("%zu bytes%s", (size_t)size, until_end ? ", until the end" : "");
	pipe_write_in_chunks(pipe, bytes, size, 100000);
	if (!until_end) {
		FAILS(try_load(setup, &extent, 1), size < SIZE ? ENODATA : 0);
		return;
	}
	lenient.options.flags = PINSTAGE_TRANSFER_UNTIL_END;
	CHECK_EQ(finish(start_load(&lenient, &extent, 1)).total_bytes, size);
	CHECK_BUFFER(extent.buffer, 0, bytes, size);
	CHECK_FILLED(extent.buffer, size, GUARD, SIZE - size);
}

static void load_pipes_that_end_early(const struct setup *setup)
{
	const uint64_t sizes[] = { 0, 1, queue_info(setup->queue).slot_bytes, SIZE - 1, SIZE };

	for (size_t i = 0; i < COUNT(sizes); i++) {
		load_a_pipe_of(setup, sizes[i], false);
		load_a_pipe_of(setup, sizes[i], true);
	}
}

TEST(sequential, an_early_end_is_an_error_unless_the_load_is_until_the_end)
{
	for_each_engine(SMALL_QUEUE, load_pipes_that_end_early);
}

TEST(sequential, until_the_end_is_only_for_one_plain_range_of_a_load)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	struct pinstage_extent plain = whole_pipe(make_pipe_to_load(), 100), extents[2];
	struct pinstage_transfer *transfer;

	setup.options.flags = PINSTAGE_TRANSFER_UNTIL_END;
	plain.length = 8;
	extents[0] = extents[1] = plain;
	extents[1].file_offset = 8;
	FAILS(try_load(&setup, extents, 2), EINVAL);
	extents[0].conversion = PINSTAGE_CONVERT_SWAP16;
	FAILS(try_load(&setup, &extents[0], 1), EINVAL);
	extents[1].rows = 2;
	extents[1].file_row_stride = 16;
	FAILS(try_load(&setup, &extents[1], 1), EINVAL);
	plain.file = open_file(make_sample(8)->path, 0);
	FAILS(try_load(&setup, &plain, 1), EINVAL);
	plain.file = make_pipe_to_save()->file;
	FAILS(pinstage_transfer_save(setup.queue, &plain, 1, &setup.options, &transfer), EINVAL);
}

static void skip_through_a_pipe(const struct setup *setup)
{
	const uint8_t *bytes = make_random(SIZE);
	struct pipe *pipe = make_pipe_to_load();
	struct pinstage_buffer *buffer = make_guarded_buffer(1000);
	struct pinstage_extent extents[] = { range(pipe->file, 82, buffer, 900, 100),
					     range(pipe->file, MIB, buffer, 0, 2) };
	const uint8_t column[] = { bytes[MIB + 1], bytes[MIB], bytes[MIB + 11], bytes[MIB + 10],
				   GUARD };
	struct pinstage_extent rest = range(pipe->file, SIZE - 500, buffer, 100, 500);

	extents[1].rows = 2;
	extents[1].file_row_stride = 10;
	extents[1].conversion = PINSTAGE_CONVERT_SWAP16;
	pipe_write_in_chunks(pipe, bytes, SIZE, 100000);
	CHECK_EQ(finish(start_load(setup, extents, 2)).total_bytes, 104);
	CHECK_BUFFER(buffer, 900, bytes + 82, 100);
	CHECK_BUFFER(buffer, 0, column, sizeof(column));
	CHECK_EQ(file_info(pipe->file).bytes, MIB + 12);

	FAILS(try_load(setup, &extents[0], 1), ESPIPE);
	finish(start_load(setup, &rest, 1));
	CHECK_BUFFER(buffer, 100, bytes + SIZE - 500, 500);
}

TEST(sequential, a_load_skips_gaps_and_the_next_goes_on_from_where_it_stopped)
{
	for_each_engine(SMALL_QUEUE, skip_through_a_pipe);
}

TEST(sequential, offsets_that_descend_and_gaps_in_a_save_are_refused)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	struct pinstage_buffer *buffer = make_guarded_buffer(100);
	struct pinstage_file *in = make_pipe_to_load()->file, *out = make_pipe_to_save()->file;
	struct pinstage_extent overlapping[] = { range(in, 0, buffer, 0, 10),
						 range(in, 9, buffer, 10, 10) };
	struct pinstage_extent gapped[] = { range(out, 0, buffer, 0, 10),
					    range(out, 11, buffer, 10, 10) };
	struct pinstage_transfer *transfer;

	FAILS(try_load(&setup, overlapping, 2), ESPIPE);
	overlapping[0].rows = 2;
	overlapping[0].file_row_stride = 9;
	FAILS(try_load(&setup, overlapping, 1), ESPIPE);
	FAILS(pinstage_transfer_save(setup.queue, gapped, 2, NULL, &transfer), ESPIPE);
	FAILS(pinstage_transfer_save(setup.queue, &gapped[1], 1, NULL, &transfer), ESPIPE);
	gapped[0].rows = 2;
	gapped[0].file_row_stride = 11;
	FAILS(pinstage_transfer_save(setup.queue, gapped, 1, NULL, &transfer), ESPIPE);

	/* No refusal has left the files in use. */
	gapped[0].rows = 1;
	finish(start_save(&setup, gapped, 1));
	start_load(&setup, &overlapping[1], 1);
}

static struct pinstage_transfer *stall(const struct setup *setup, bool saving)
{
	struct pipe *pipe = saving ? make_pipe_to_save() : make_pipe_to_load();
	struct pinstage_extent extent = whole_pipe(pipe, 2 * SIZE);
	struct pinstage_transfer *transfer = (saving ? start_save : start_load)(setup, &extent, 1);

	if (saving)
		pipe_read(pipe, 5);
	else
		pipe_write(pipe, "start", 5);
	return transfer;
}

static void work_beside(const struct setup *setup, struct pinstage_transfer *stalled)
{
	load_and_check(setup, SIZE);
	save_and_check(setup, SIZE);
	FAILS(pinstage_transfer_wait(stalled, 0), ETIMEDOUT);
	pinstage_transfer_cancel(stalled);
	FAILS(pinstage_transfer_wait(stalled, WAIT_LIMIT), ECANCELED);
}

static void work_beside_one_stalled_pipe(const struct setup *setup)
{
	work_beside(setup, stall(setup, false));
	work_beside(setup, stall(setup, true));
}

TEST(sequential, a_stalled_pipe_holds_up_nobody_on_one_lane_and_can_be_cancelled)
{
	for_each_engine(ONE_LANE, work_beside_one_stalled_pipe);
}

static void work_beside_many_stalled_pipes(const struct setup *setup)
{
	for (uint32_t i = 0; i < queue_info(setup->queue).slots_per_lane; i++)
		stall(setup, false);
	work_beside(setup, stall(setup, false));
}

TEST(sequential, more_stalled_pipes_than_there_are_slots_hold_up_nobody)
{
	for_each_engine(ONE_LANE, work_beside_many_stalled_pipes);
}

TEST(sequential, a_pipe_is_busy_until_its_transfer_has_ended)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	struct pipe *pipe = make_pipe_to_load();
	struct pinstage_extent extent = whole_pipe(pipe, 5);
	struct pinstage_transfer *first = start_load(&setup, &extent, 1);
	struct setup other = make_setup(SMALL_QUEUE);

	FAILS(try_load(&setup, &extent, 1), EBUSY);
	FAILS(try_load(&other, &extent, 1), EBUSY);
	pinstage_transfer_cancel(first);
	FAILS(pinstage_transfer_wait(first, WAIT_LIMIT), ECANCELED);
	pipe_write(pipe, "later", 5);
	OK(try_load(&other, &extent, 1));
	CHECK_BUFFER(extent.buffer, 0, "later", 5);
}

static void save_into_a_pipe(const struct setup *setup)
{
	struct pipe *pipe = make_pipe_to_save();
	const uint8_t *bytes = make_random(SIZE);
	struct pinstage_buffer *buffer = make_buffer_holding(bytes, SIZE);
	struct pinstage_extent halves[] = { range(pipe->file, 0, buffer, 4099, MIB),
					    range(pipe->file, MIB, buffer, 0, 4099) };
	struct pinstage_transfer *transfer = start_save(setup, halves, 2);

	CHECK_BYTES(pipe_read(pipe, MIB), bytes + 4099, MIB);
	CHECK_BYTES(pipe_read(pipe, 4099), bytes, 4099);
	CHECK_EQ(finish(transfer).buffered_bytes, SIZE);
	CHECK_EQ(file_info(pipe->file).bytes, SIZE);
}

TEST(sequential, a_save_comes_out_of_a_pipe_in_order)
{
	for_each_engine(SMALL_QUEUE, save_into_a_pipe);
}

static void lose_the_reader(const struct setup *setup)
{
	for (uint64_t taken = 0; taken <= 5000; taken += 5000) {
		struct pipe *pipe = make_pipe_to_save();
		struct pinstage_extent extent = whole_pipe(pipe, 4 * SIZE);
		struct pinstage_transfer *transfer;
		sigset_t pending;

		if (!taken)
			pipe_hang_up(pipe);
		transfer = start_save(setup, &extent, 1);
		pipe_read(pipe, taken);
		pipe_hang_up(pipe);
		FAILS(pinstage_transfer_wait(transfer, WAIT_LIMIT), EPIPE);
		CHECK(sigpending(&pending) == 0 && !sigismember(&pending, SIGPIPE));
	}
}

TEST(sequential, a_reader_that_has_gone_gives_epipe_and_no_signal)
{
	for_each_engine(SMALL_QUEUE, lose_the_reader);
}

static void move_through_a_socket(const struct setup *setup, int socket_flags)
{
	struct job job = make_save(SIZE);
	struct pinstage_extent arriving;
	struct pinstage_transfer *load;
	int ends[2], flags;

	CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | socket_flags, 0, ends) == 0);
	flags = fcntl(ends[0], F_GETFL);
	arriving =
		range(wrap_file(own_descriptor(ends[0]), 0), 0, make_guarded_buffer(SIZE), 0, SIZE);
	job.extent.file = wrap_file(own_descriptor(ends[1]), PINSTAGE_FILE_WRITE);
	load = start_load(setup, &arriving, 1);
	CHECK_EQ(fcntl(ends[0], F_GETFL), flags);
	finish(start_save(setup, &job.extent, 1));
	finish(load);
	CHECK_BUFFER(arriving.buffer, 0, job.bytes, SIZE);
	CHECK(fcntl(ends[0], F_GETFL) == flags && fcntl(ends[1], F_GETFL) == flags);
}

static void move_through_sockets(const struct setup *setup)
{
	move_through_a_socket(setup, 0);
	move_through_a_socket(setup, SOCK_NONBLOCK);
}

TEST(sequential, one_lane_saves_into_a_socket_and_loads_from_its_peer_at_once)
{
	for_each_engine(ONE_LANE, move_through_sockets);
}

static void go_on_from_the_position(const struct setup *setup)
{
	struct job job = make_load(setup, SIZE);
	int fd = job.sample->fd;

	CHECK_EQ(lseek(fd, 100, SEEK_SET), 100);
	job.extent = range(wrap_file(fd, PINSTAGE_FILE_SEQUENTIAL), 10, job.extent.buffer, 0, MIB);
	finish(start_load(setup, &job.extent, 1));
	CHECK_BUFFER(job.extent.buffer, 0, job.bytes + 110, MIB);
	CHECK_EQ(lseek(fd, 0, SEEK_CUR), 110 + MIB);

	fd = own_descriptor(open(job.sample->path, O_WRONLY | O_APPEND | O_CLOEXEC));
	job.extent.file = wrap_file(fd, PINSTAGE_FILE_WRITE | PINSTAGE_FILE_SEQUENTIAL);
	job.extent.file_offset = 0;
	finish(start_save(setup, &job.extent, 1));
	CHECK_SAMPLE(job.sample, 0, job.bytes, SIZE);
	CHECK_SAMPLE(job.sample, SIZE, job.bytes + 110, MIB);
}

TEST(sequential, a_regular_file_is_read_from_its_position_and_appended_to_on_request)
{
	for_each_engine(SMALL_QUEUE, go_on_from_the_position);
}

TEST(sequential, no_byte_is_lost_if_the_writer_is_in_packet_mode)
{
	struct setup setup = make_setup(ONE_LANE);
	struct pinstage_buffer *buffer = make_guarded_buffer(8);
	struct pipe *pipe = make_pipe_to_load();

	CHECK_EQ(fcntl(pipe->far_end, F_SETFL, O_DIRECT), 0);
	pipe_write(pipe, "abcdefgh", 8);
	pipe_write(pipe, "ijklmnop", 8);
	for (uint64_t at = 0; at < 8; at += 4) {
		struct pinstage_extent half = range(pipe->file, at, buffer, at, 4);

		OK(try_load(&setup, &half, 1));
	}
	CHECK_BUFFER(buffer, 0, "abcdefgh", 8);
}
