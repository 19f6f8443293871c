/* SPDX-License-Identifier: MIT */
/* Loads onto the device under test, and those that are refused. */
#include "support/device/native.h"
#include "support/device/standin.h"
#include "support/fault/inject.h"
#include "support/tensor/catalogue.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

static void load_every_header_length(const struct setup *setup)
{
	struct tensor two[] = { TENSOR("bytes", "U8", 3), TENSOR("floats", "F32", 5) };
	const char *path = make_scratch_path();

	for (int length = 0; length < 16; length++) {
		size_t scope = scope_open();

		note_case("%d bytes more of header", length);
		write_safetensors(path, two, 2, formatted("{`a`:`%*s`}", length, ""));
		check_loads(setup, open_tensors_for(setup, path), two, 2);
		scope_close(scope);
	}
}

#define TINY 5000

static void load_tiny_tensors(const struct setup *setup)
{
	struct tensor *all = make_tiny_tensors("U8", TINY);
	const char *path = write_safetensors(make_scratch_path(), all, TINY, NULL);
	struct pinstage_tensors *tensors = open_tensors_for(setup, path);
	const uint64_t calls = standin() ? standin()->calls() : 0;

	note_case("tiny tensors");
	intercept_io(NULL);
	check_loads(setup, tensors, all, TINY);
	CHECK_LE(io_requests_seen(), TINY / 50);
	if (standin())
		CHECK_LE(standin()->calls() - calls, TINY / 5);
}

static void load_whole_files(const struct setup *setup)
{
	load_every_header_length(setup);
	load_tiny_tensors(setup);
}

TEST(tensor_load, tensors_arrive_aligned_whatever_the_header_and_tiny_ones_share_reads_and_copies)
{
	for_each_engine_and_route(SMALL_QUEUE, load_whole_files);
}

static void await_each_tensor(const struct setup *setup)
{
	struct tensor all[] = { TENSOR("large", "F32", 700, 501), TENSOR("empty", "F32", 0),
				SCALAR("scalar", "I16"), TENSOR("medium", "U8", 300001) };
	static const uint64_t indices[] = { 3, 1, 0, 2, 3 };
	struct pinstage_tensors *tensors = open_tensors_for(
		setup, write_safetensors(make_scratch_path(), all, COUNT(all), NULL));
	struct pinstage_tensor_target targets[COUNT(indices)];
	struct pinstage_transfer *transfer;

	for (size_t i = 0; i < COUNT(targets); i++)
		targets[i] = TARGET(.index = indices[i],
				    .buffer = make_guarded_buffer(all[indices[i]].size));
	transfer = start_tensor_load(setup, tensors, targets, COUNT(targets));
	for (uint32_t i = 0; i < COUNT(targets); i++) {
		note_case("target %u", i);
		OK(pinstage_transfer_wait_group(transfer, i + 1, WAIT_LIMIT));
		CHECK_BUFFER(targets[i].buffer, 0, all[indices[i]].bytes, all[indices[i]].size);
	}
	FAILS(pinstage_transfer_wait_group(transfer, COUNT(targets) + 1, 0), ERANGE);
	finish(transfer);
}

static _Atomic uint64_t held_from;

static void hold_the_end(struct io_request *request)
{
	while (request->offset + request->length > held_from)
		pause_briefly();
}

static void use_the_first_before_the_last_lands(const struct setup *setup)
{
	struct tensor two[] = { TENSOR("first", "U8", 1000), TENSOR("last", "U8", 8 * MIB) };
	struct pinstage_tensors *tensors =
		open_tensors(write_safetensors(make_scratch_path(), two, 2, NULL));
	struct pinstage_tensor_target targets[] = {
		TARGET(.buffer = make_guarded_buffer(two[0].size)),
		TARGET(.index = 1, .buffer = make_guarded_buffer(two[1].size)),
	};
	struct pinstage_transfer *transfer;

	held_from = two[1].offset + two[1].size - 1;
	intercept_io(hold_the_end);
	transfer = start_tensor_load(setup, tensors, targets, 2);
	OK(pinstage_transfer_wait_group(transfer, 1, WAIT_LIMIT));
	CHECK_BUFFER(targets[0].buffer, 0, two[0].bytes, two[0].size);
	FAILS(pinstage_transfer_wait_group(transfer, 2, A_WHILE), ETIMEDOUT);
	/* Nothing that was passed is needed any longer. */
	drop(tensors);
	held_from = UINT64_MAX;
	OK(pinstage_transfer_wait_group(transfer, 2, WAIT_LIMIT));
	CHECK_BUFFER(targets[1].buffer, 0, two[1].bytes, two[1].size);
}

static void load_after_a_fill(void)
{
	struct side_stream side = native()->make_stream(the_device());
	struct tensor tensor = TENSOR("w", "F32", 1000);
	struct pinstage_tensors *tensors =
		open_tensors(write_safetensors(make_scratch_path(), &tensor, 1, NULL));
	struct pinstage_tensor_target target = TARGET(.buffer = make_guarded_buffer(tensor.size));
	struct setup setup = make_setup(ONE_LANE);
	struct pinstage_transfer *transfer;

	setup.options.after = side.stream;
	block_stream(&side);
	native()->fill(&side, target.buffer, 0);
	transfer = start_tensor_load(&setup, tensors, &target, 1);
	FAILS(pinstage_transfer_wait_group(transfer, 1, A_WHILE), ETIMEDOUT);
	unblock_stream();
	finish(transfer);
	CHECK_BUFFER(target.buffer, 0, tensor.bytes, tensor.size);
}

TEST(tensor_load, each_tensor_is_awaited_by_itself_and_the_first_before_the_last_lands)
{
	for_each_engine_and_route(SMALL_QUEUE, await_each_tensor);
	for_each_engine(ONE_LANE, use_the_first_before_the_last_lands);
	if (!on_backend(PINSTAGE_BACKEND_HOST))
		load_after_a_fill();
}

#define ROWS 1024
#define COLUMNS 2048
#define QUARTER ((uint64_t)ROWS * COLUMNS)

static void load_quarter(const struct setup *setup, const struct tensor *matrix,
			 const struct pinstage_slice *slices)
{
	size_t scope = scope_open();
	struct pinstage_tensors *tensors = open_tensors(matrix->path);
	struct pinstage_tensor_target target = TARGET(.slices = slices);
	const uint64_t length = 4 * slices[1].count;
	uint8_t *wanted = own_memory(QUARTER);
	struct pinstage_buffer *buffer;

	OK(pinstage_tensors_alloc(the_device(), tensors, &target, 1, 0, &buffer));
	CHECK_EQ(pinstage_buffer_size(own_buffer(buffer)), QUARTER);
	CHECK_EQ(finish(start_tensor_load(setup, tensors, &target, 1)).total_bytes, QUARTER);
	for (uint64_t row = 0; row < slices[0].count; row++)
		copy_in_order(matrix, wanted + row * length,
			      matrix->bytes +
				      4 * ((slices[0].start + row) * COLUMNS + slices[1].start),
			      length);
	CHECK_BUFFER(buffer, 0, wanted, QUARTER);
	scope_close(scope);
}

TEST(tensor_load, a_quarter_of_a_tensor_loads_with_device_memory_for_that_quarter_alone)
{
	struct tensor matrix = TENSOR("w", "F32", ROWS, COLUMNS);
	struct setup setup = make_setup(SMALL_QUEUE);

	write_safetensors(make_scratch_path(), &matrix, 1, NULL);
	if (standin())
		standin()->set_memory(QUARTER);
	for (uint64_t rank = 0; rank < 4; rank++) {
		note_case("rank %" PRIu64, rank);
		load_quarter(&setup, &matrix,
			     SLICES({ rank * ROWS / 4, ROWS / 4, 1 }, { 0, COLUMNS, 1 }));
		load_quarter(&setup, &matrix,
			     SLICES({ 0, ROWS, 1 }, { rank * COLUMNS / 4, COLUMNS / 4, 1 }));
	}
}

TEST(tensor_load, a_bad_target_is_refused_before_any_byte_moves)
{
	struct tensor all[] = { TENSOR("plain", "F32", 4, 6), TENSOR("blocks", "Q4_0", 2, 64) };
	const struct {
		struct pinstage_tensor_target target;
		int errnum;
	} cases[] = {
		{ TARGET(.index = 2), ERANGE },
		{ TARGET(.slices = SLICES({ 0, 5, 1 }, { 0, 6, 1 })), ERANGE },
		{ TARGET(.slices = SLICES({ 0, 4, 1 }, { 6, 1, 1 })), ERANGE },
		{ TARGET(.slices = SLICES({ 5, 0, 1 }, { 0, 6, 1 })), ERANGE },
		{ TARGET(.slices = SLICES({ 0, 0, 1 }, { 0, 7, 1 })), ERANGE },
		{ TARGET(.slices = SLICES({ UINT64_MAX, 2, 1 }, { 0, 6, 1 })), ERANGE },
		{ TARGET(.slices = SLICES({ 0, 3, 2 }, { 0, 6, 1 })), ERANGE },
		{ TARGET(.slices = SLICES({ 1, 2, UINT64_MAX }, { 0, 6, 1 })), ERANGE },
		{ TARGET(.index = 1, .slices = SLICES({ 0, 2, 1 }, { 0, 32, 2 })), EINVAL },
		{ TARGET(.offset = 1000 - 95), ERANGE },
		{ TARGET(.strides = NUMBERS(82, 1)), ERANGE },
		{ TARGET(.offset = UINT64_MAX), ERANGE },
		{ TARGET(.strides = NUMBERS(UINT64_C(1) << 62, 1)), EOVERFLOW },
		{ TARGET(.strides = NUMBERS(5, 1)), EINVAL },
		{ TARGET(.strides = NUMBERS(1, 3)), EINVAL },
		{ TARGET(.strides = NUMBERS(0, 1)), EINVAL },
		{ TARGET(.strides = NUMBERS(6, 0)), EINVAL },
		{ TARGET(.index = 1, .slices = SLICES({ 0, 2, 1 }, { 16, 32, 1 })), EINVAL },
		{ TARGET(.index = 1, .slices = SLICES({ 0, 2, 1 }, { 0, 48, 1 })), EINVAL },
		{ TARGET(.index = 1, .strides = NUMBERS(80, 1)), EINVAL },
		{ TARGET(.index = 1, .strides = NUMBERS(128, 2)), EINVAL },
	};
	struct pinstage_tensors *tensors;
	struct pinstage_buffer *buffer;
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	buffer = make_guarded_buffer(1000);
	tensors = open_tensors(write_gguf(make_scratch_path(), begin_gguf(3, false), all, 2));
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct pinstage_tensor_target targets[] = { TARGET(.buffer = buffer),
							    cases[i].target };

		note_case("case %zu", i);
		targets[1].buffer = buffer;
		FAILS(try_tensor_load(&setup, tensors, targets, 2), cases[i].errnum);
		if (targets[1].index < COUNT(all))
			MENTIONS(all[targets[1].index].name);
	}
	CHECK_FILLED(buffer, 0, GUARD, 1000);
}

TEST(tensor_load, a_box_of_too_many_separate_parts_is_refused_before_it_takes_the_memory)
{
	const struct pinstage_slice slices[] = {
		{ 0, 4100, 2 }, { 0, 4100, 2 }, { 0, 2, 2 }, { 0, 2, 2 }
	};
	const char *path = write_blob(
		make_scratch_path(),
		frame_npy(1, "{'descr':'u1','fortran_order':False,'shape':(8201,8201,3,3)}", 0));
	struct pinstage_tensor_target target = TARGET(.slices = slices);
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	CHECK_EQ(truncate(path, GIB), 0);
	target.buffer = make_guarded_buffer(4 * UINT64_C(4100) * 4100);
	FAILS(try_tensor_load(&setup, open_tensors(path), &target, 1), EOVERFLOW);
	MENTIONS("separate parts");
}

TEST(tensor_load, a_file_that_was_written_since_is_stale_and_one_that_was_replaced_is_not)
{
	struct tensor tensor = TENSOR("w", "F32", 1000), other = TENSOR("w", "U8", 7);
	const char *path = make_scratch_path();
	struct pinstage_tensor_target target;
	struct pinstage_tensors *tensors;
	struct setup setup;
	int fd;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	target = TARGET(.buffer = make_guarded_buffer(4000));
	for (int shrinks = 0; shrinks < 2; shrinks++) {
		fd = own_descriptor(
			open(write_safetensors(path, &tensor, 1, NULL), O_WRONLY | O_CLOEXEC));
		/* So that the write shows however coarse the filesystem's clock is. */
		CHECK_EQ(futimens(fd, (struct timespec[]){ { 1, 0 }, { 1, 0 } }), 0);
		tensors = open_tensors(path);
		CHECK(shrinks ? ftruncate(fd, 500) == 0 : pwrite(fd, "x", 1, 500) == 1);
		FAILS(try_tensor_load(&setup, tensors, &target, 1), ESTALE);
		MENTIONS(path);
	}
	tensors = open_tensors(write_safetensors(path, &tensor, 1, NULL));
	write_safetensors(path, &other, 1, NULL);
	check_loads(&setup, tensors, &tensor, 1);
}
