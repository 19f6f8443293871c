/* SPDX-License-Identifier: MIT */
/* Every back end packs to the very bytes that the format's specification gives. */
#include "support/files/pipe.h"
#include "support/harness/random.h"
#include "support/memory/pool.h"
#include "support/tensor/packed_file.h"

#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

/* Each tensor gets a buffer of its own, which it starts in at any byte. */
static struct pinstage_tensor_source *place_tensors(const struct model *model,
						    struct pinstage_device *device, uint64_t flags,
						    uint64_t *state)
{
	struct pinstage_tensor_source *sources = own_memory((model->count + 1) * sizeof(*sources));

	for (uint64_t i = 0; i < model->count; i++) {
		const struct tensor *tensor = &model->tensors[i];
		uint64_t offset = below(state, 2) * below(state, 17);
		struct pinstage_buffer *buffer;

		OK(pinstage_buffer_create(
			device, &SIZED(pinstage_shape, .width = offset + tensor->size + 1),
			&SIZED(pinstage_memory_options, .flags = flags), &buffer));
		OK(pinstage_buffer_write(own_buffer(buffer), offset, tensor->bytes, tensor->size,
					 NULL));
		sources[i] =
			SOURCE(.name = tensor->name, .dtype = tensor->dtype, .rank = tensor->rank,
			       .shape = tensor->shape, .buffer = buffer, .offset = offset);
	}
	return sources;
}

static int start_packing(struct setup setup, struct pinstage_file *file,
			 const struct pinstage_tensor_source *sources, uint64_t count,
			 struct pinstage_transfer **transfer)
{
	setup.options.flags |= PINSTAGE_TRANSFER_PACK;
	return pinstage_tensors_save(setup.queue, file, sources, count, NULL, &setup.options,
				     transfer);
}

static struct pinstage_transfer_info check_packs(const struct setup *setup,
						 const struct model *model,
						 const struct pinstage_tensor_source *sources)
{
	const char *path = make_target();
	struct pinstage_file *file = create_file(path);
	struct pinstage_transfer_info info;
	struct pinstage_transfer *transfer;

	OK(start_packing(*setup, file, sources, model->count, &transfer));
	info = finish(own_transfer(transfer));
	CHECK_EQ(info.total_bytes, model->packed->size);
	OK(pinstage_file_commit(file, WAIT_LIMIT));
	CHECK_FILE(path, model->packed->bytes, model->packed->size);
	return info;
}

static void pack_a_random_model(const struct setup *setup)
{
	uint64_t state = next_seed();
	struct model model = make_random_model(&state, 150);
	struct pinstage_transfer_info info =
		check_packs(setup, &model, place_tensors(&model, the_device(), 0, &state));

	CHECK_EQ(info.fallbacks & PINSTAGE_FALLBACK_KERNEL, 0);
}

TEST(pack_save, random_models_are_packed_as_specified)
{
	for_each_engine_and_route(SMALL_QUEUE, pack_a_random_model);
}

TEST(pack_save, memory_that_no_kernel_may_read_is_packed_by_the_lanes)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	uint64_t state = next_seed();
	struct model model = make_random_model(&state, 60);

	check_packs(&setup, &model, place_tensors(&model, open_device("host"), 0, &state));
	if (on_backend(PINSTAGE_BACKEND_OPENCL))
		check_packs(&setup, &model,
			    place_tensors(&model, the_device(), PINSTAGE_MEMORY_DEVICE_WRITE_ONLY,
					  &state));
}

TEST(pack_save, a_pool_of_any_size_takes_packed_blocks)
{
	uint64_t state = next_seed();
	struct model model = make_random_model(&state, 150);
	struct pinstage_tensor_source *sources = place_tensors(&model, the_device(), 0, &state);

	for (uint64_t size = 64 * KIB; size <= 16 * MIB; size *= 4) {
		struct setup setup = make_setup(SMALL_QUEUE);

		note_case("a pool of %" PRIu64, size);
		setup.options.pool = make_pool(size, 0);
		check_packs(&setup, &model, sources);
	}
}

TEST(pack_save, a_pipe_that_stalls_gets_the_same_file)
{
	uint64_t state = next_seed();
	struct model model = make_random_model(&state, 60);
	struct pipe *pipe = make_pipe_to_save();
	struct pinstage_transfer *transfer;

	OK(start_packing(make_setup(SMALL_QUEUE), pipe->file,
			 place_tensors(&model, the_device(), 0, &state), model.count, &transfer));
	own_transfer(transfer);
	for (uint64_t at = 0, step = 100001; at < model.packed->size; at += step) {
		step = step < model.packed->size - at ? step : model.packed->size - at;
		pause_a_while();
		CHECK_BYTES(pipe_read(pipe, step), model.packed->bytes + at, step);
	}
	finish(transfer);
}

/* Each pattern stands among numbers that make its block shrink, so that it is really coded. */
TEST(pack_save, every_pattern_of_16_bits_and_of_8_comes_back)
{
	struct setup setup = make_setup(DEFAULT_QUEUE);
	uint64_t state = next_seed();

	for (size_t i = 0; i < COUNT(packed_dtypes); i++) {
		uint64_t width = type_named(packed_dtypes[i])->block_bytes, top = width > 1 ? 2 : 1;
		uint64_t patterns = UINT64_C(1) << 8 * top;
		struct tensor tensor = TENSOR("all", packed_dtypes[i], patterns, 12);
		uint8_t *bytes =
			make_weights(tensor.dtype, tensor_size(&tensor), ONE_EXPONENT, &state);
		struct model model;

		note_case("%s", tensor.dtype);
		for (uint64_t pattern = 0; pattern < patterns; pattern++)
			memcpy(bytes + (pattern * 12 + 1) * width - top, &pattern, top);
		tensor.bytes = bytes;
		model = make_model(&tensor, 1);
		CHECK_LE(model.packed->size, model.original->size * 97 / 100);
		check_packs(&setup, &model, place_tensors(&model, the_device(), 0, &state));
		check_loads(&setup, open_tensors(write_model(&model, model.packed)), &tensor, 1);
	}
}

TEST(pack_save, no_tensors_make_a_packed_file_too)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	struct model model = make_model(own_memory(sizeof(struct tensor)), 0);

	check_packs(&setup, &model, NULL);
	CHECK_EQ(tensors_info(open_tensors(write_model(&model, model.packed))).count, 0);
}

/* The save has measured the tensor, and stands at the pipe while the tensor's end is rewritten. */
TEST(pack_save, a_tensor_that_changes_during_the_save_is_an_error)
{
	uint64_t state = next_seed();
	struct tensor tensor = TENSOR("w", "BF16", 2 * MIB);
	struct pinstage_tensor_source *source;
	struct pipe *pipe = make_pipe_to_save();
	struct pinstage_transfer *transfer;
	struct model model;
	char drained[4096];

	tensor.bytes = make_weights("BF16", 4 * MIB, ONE_EXPONENT, &state);
	model = make_model(&tensor, 1);
	source = place_tensors(&model, the_device(), 0, &state);
	OK(start_packing(make_setup(ONE_LANE), pipe->file, source, 1, &transfer));
	own_transfer(transfer);
	OK(pinstage_buffer_write(source->buffer, 3 * MIB, make_random(MIB), MIB, NULL));
	while (pinstage_transfer_wait(transfer, 0) == -ETIMEDOUT)
		if (poll(&(struct pollfd){ .fd = pipe->far_end, .events = POLLIN }, 1, 1) > 0)
			CHECK(read(pipe->far_end, drained, sizeof(drained)) > 0);
	FAILS(pinstage_transfer_wait(transfer, 0), ESTALE);
	MENTIONS("changed while it was being packed");
}

TEST(pack_save, what_cannot_be_packed_is_refused_and_the_old_file_stays)
{
	struct pinstage_tensor_source source =
		SOURCE(.name = "w", .dtype = "F16", .rank = 2, .shape = NUMBERS(30, 20),
		       .buffer = make_guarded_buffer(1200));
	struct pinstage_extent extent = make_save(100).extent;
	struct setup setup = make_setup(SMALL_QUEUE);
	const char *path = make_target();
	struct pinstage_file *file = create_file(path);
	struct pinstage_transfer *transfer;

	FAILS(start_packing(make_setup(SMALLEST_QUEUE), file, &source, 1, &transfer), EINVAL);
	MENTIONS("budget");
	source.strides = NUMBERS(1, 30);
	FAILS(start_packing(setup, file, &source, 1, &transfer), EINVAL);
	MENTIONS("contiguous");
	FAILS(pinstage_file_commit(file, WAIT_LIMIT), EINVAL);
	CHECK_OLD_FILE(path);
	setup.options.flags = PINSTAGE_TRANSFER_PACK;
	FAILS(try_save(&setup, &extent, 1), EINVAL);
}
