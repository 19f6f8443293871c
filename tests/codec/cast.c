/* SPDX-License-Identifier: MIT */
/* Casts on the way into memory. The expected values come from the compiler's own arithmetic. */
#include "support/device/native.h"
#include "support/device/shaped.h"
#include "support/device/standin.h"
#include "support/files/pipe.h"
#include "support/loader/fixture.h"
#include "support/tensor/catalogue.h"

#include <string.h>

#define CAST(source, ...) SIZED(pinstage_cast, .from = (source), .to = __VA_ARGS__)

/* Longer than several of the smallest slots, and no multiple of any vector. */
#define ELEMENTS UINT64_C(50003)

static const double scales[] = { 1.0 / 58.395, 1.0 / 57.12, 1.0 / 57.375 };
static const double biases[] = { -2.1179, -2.0357, -1.8044 };

/* Volatile keeps the compiler from fusing the two roundings. */
static float normalised(uint8_t value, uint64_t channel)
{
	volatile float product = (float)value * (float)scales[channel];

	return product + (float)biases[channel];
}

static struct pinstage_cast normalising(uint64_t channel_elements)
{
	return CAST("uint8", "F32", .scale = scales, .scale_count = 3, .bias = biases,
		    .bias_count = 3, .channel_elements = channel_elements);
}

/* Finite numbers, few of which a float holds exactly. */
static double *make_doubles(uint64_t count)
{
	const uint8_t *bytes = make_random(count * sizeof(int32_t));
	double *values = own_memory(count * sizeof(*values));

	for (uint64_t i = 0; i < count; i++) {
		int32_t number;

		memcpy(&number, bytes + i * sizeof(number), sizeof(number));
		values[i] = number / 7.0;
	}
	return values;
}

static struct pinstage_file *file_holding(const struct setup *setup, uint64_t offset,
					  const void *bytes, uint64_t size)
{
	struct sample *sample = make_sample(offset + size);

	sample_write(sample, offset, bytes, size);
	return open_file(sample->path, setup->file_flags);
}

/* Rows that are packed in the file, from an odd offset, get a pitch in the buffer. */
static void narrow_into(const struct setup *setup, struct pinstage_buffer *buffer, uint64_t rows)
{
	const uint64_t width = ELEMENTS / rows, pitch = (width + 3) * sizeof(float);
	const struct pinstage_cast cast = CAST("F64", "F32");
	const double *values = make_doubles(ELEMENTS);
	uint8_t *expected = make_filled(GUARD, 2 * ELEMENTS * sizeof(float));
	struct pinstage_extent extent =
		range(file_holding(setup, 83, values, ELEMENTS * sizeof(*values)), 83, buffer,
		      sizeof(float), width * sizeof(*values));

	for (uint64_t i = 0; i < rows * width; i++)
		memcpy(expected + i / width * pitch + (1 + i % width) * sizeof(float),
		       &(float){ (float)values[i] }, sizeof(float));
	fill_buffer(buffer, 0, GUARD, 2 * ELEMENTS * sizeof(float));
	extent.rows = rows;
	extent.buffer_row_stride = pitch;
	extent.cast = &cast;
	CHECK_EQ(finish(start_load(setup, &extent, 1)).total_bytes, rows * extent.length);
	CHECK_BUFFER(buffer, 0, expected, 2 * ELEMENTS * sizeof(float));
}

/* A kernel cannot write a view that is out of line, so the lane casts for that. */
static void narrow_everywhere(const struct setup *setup)
{
	const uint64_t size = 2 * ELEMENTS * sizeof(float);
	struct pinstage_buffer *buffers[] = {
		alloc_buffer(the_device(), size),
		make_view(alloc_buffer(the_device(), size + 1), 1, SHAPE(.width = size),
			  NO_OPTIONS),
		alloc_buffer(open_device("host"), size),
	};

	for (size_t i = 0; i < COUNT(buffers); i++) {
		note_case("buffer %zu", i);
		narrow_into(setup, buffers[i], 1);
		narrow_into(setup, buffers[i], 1001);
	}
}

TEST(cast, a_narrower_type_needs_only_its_own_room_on_any_route_and_budget)
{
	for_each_engine_and_route(SMALLEST_QUEUE, narrow_everywhere);
	for_each_engine(DEFAULT_QUEUE, narrow_everywhere);
}

static float *normalise_all(const uint8_t *bytes, uint64_t count, uint64_t channel_elements)
{
	float *expected = own_memory(count * sizeof(*expected));

	for (uint64_t i = 0; i < count; i++)
		expected[i] = normalised(bytes[i], i / channel_elements % 3);
	return expected;
}

static void normalise_channels(const struct setup *setup)
{
	for (uint64_t channel_elements = 1; channel_elements < 2000; channel_elements *= 41) {
		const struct pinstage_cast cast = normalising(channel_elements);
		struct job job = make_load(setup, ELEMENTS);

		job.extent.buffer = alloc_buffer(the_device(), ELEMENTS * sizeof(float));
		job.extent.cast = &cast;
		finish(start_load(setup, &job.extent, 1));
		CHECK_BUFFER(job.extent.buffer, 0,
			     normalise_all(job.bytes, ELEMENTS, channel_elements),
			     ELEMENTS * sizeof(float));
	}
}

TEST(cast, each_channel_keeps_its_scale_and_bias_wherever_a_piece_ends)
{
	for_each_engine_and_route(SMALLEST_QUEUE, normalise_channels);
}

/* Every third range is plain, and the others take turns between two casts. */
static void mix_casts(const struct setup *setup)
{
	const struct pinstage_cast casts[] = { CAST("I16", "F32"), CAST("U16", "F32") };
	const uint64_t count = 3000, each = 6;
	struct job job = make_load(setup, count * each * sizeof(int16_t));
	struct pinstage_buffer *buffer = make_guarded_buffer(count * each * sizeof(float));
	struct pinstage_extent *extents = own_memory(count * sizeof(*extents));
	float *expected = (float *)make_filled(GUARD, count * each * sizeof(float));

	for (uint64_t i = 0; i < count; i++) {
		uint64_t place = (count - 1 - i) * each, kind = i / 50 % 2;
		const uint8_t *stored = job.bytes + i * each * sizeof(int16_t);
		int16_t numbers[6];

		extents[i] = range(job.extent.file, i * sizeof(numbers), buffer,
				   place * sizeof(float), sizeof(numbers));
		extents[i].cast = i % 3 ? &casts[kind] : NULL;
		memcpy(numbers, stored, sizeof(numbers));
		memcpy(expected + place, stored, sizeof(numbers));
		for (uint64_t k = 0; extents[i].cast && k < each; k++)
			expected[place + k] =
				kind ? (float)(uint16_t)numbers[k] : (float)numbers[k];
	}
	finish(start_load(setup, extents, count));
	CHECK_BUFFER(buffer, 0, expected, count * each * sizeof(float));
}

TEST(cast, one_load_can_mix_several_casts_with_plain_ranges)
{
	for_each_engine_and_route(SMALL_QUEUE, mix_casts);
}

static void swap_from_a_pipe(const struct setup *setup)
{
	const struct pinstage_cast cast = CAST("U16", "F64");
	const uint64_t count = 3000;
	const uint8_t *bytes = make_random(2 * count);
	double *expected = own_memory(count * sizeof(*expected));
	struct pipe *pipe = make_pipe_to_load();
	struct pinstage_extent extent =
		range(pipe->file, 0, make_guarded_buffer(count * sizeof(*expected)), 0, 2 * count);

	for (uint64_t i = 0; i < count; i++)
		expected[i] = bytes[2 * i] << 8 | bytes[2 * i + 1];
	extent.conversion = PINSTAGE_CONVERT_SWAP16;
	extent.cast = &cast;
	pipe_write_in_chunks(pipe, bytes, 2 * count, 1001);
	finish(start_load(setup, &extent, 1));
	CHECK_BUFFER(extent.buffer, 0, expected, count * sizeof(*expected));
}

TEST(cast, big_endian_numbers_can_come_from_a_pipe_that_stalls)
{
	for_each_engine(ONE_LANE, swap_from_a_pipe);
}

TEST(cast, a_box_of_an_array_arrives_in_a_buffer_or_an_image_of_the_new_type)
{
	const struct pinstage_format floats = { PINSTAGE_ORDER_R, PINSTAGE_CHANNEL_FLOAT };
	const struct pinstage_shape array = SHAPE(.element_bytes = 1, .width = 40, .height = 30);
	const struct pinstage_box box =
		SIZED(pinstage_box, .width = 16, .height = 8, .source_x = 3, .source_y = 5);
	const struct pinstage_cast cast = CAST("U8", "F32");
	struct setup setup = make_setup(SMALL_QUEUE);
	struct job job = make_load(&setup, array.width * array.height);
	struct pinstage_extent extent = SIZED(pinstage_extent, .file = job.extent.file,
					      .file_shape = &array, .box = &box, .cast = &cast);
	float expected[8 * 16], found[8 * 16];

	for (size_t i = 0; i < COUNT(expected); i++) {
		size_t row = 5 + i / 16, column = 3 + i % 16;

		expected[i] = job.bytes[row * 40 + column];
	}
	for (int image = 0; image <= has_image_type(PINSTAGE_IMAGE_2D); image++) {
		extent.buffer =
			image ? create_pixels(shape_of_image(PINSTAGE_IMAGE_2D, floats, 16, 8, 1),
					      NO_OPTIONS)
			      : alloc_buffer(the_device(), sizeof(expected));
		finish(start_load(&setup, &extent, 1));
		OK(pinstage_buffer_read(extent.buffer, 0, found, sizeof(found), NULL));
		CHECK_BYTES(found, expected, sizeof(expected));
	}
}

static void meet_a_bad_bool(const struct setup *setup)
{
	const struct pinstage_cast cast = CAST("BOOL", "I32");
	uint8_t *bytes = make_filled(1, ELEMENTS);
	struct pinstage_extent extent =
		range(file_holding(setup, 0, bytes, ELEMENTS), 0,
		      alloc_buffer(the_device(), 4 * ELEMENTS), 0, ELEMENTS);

	extent.cast = &cast;
	OK(try_load(setup, &extent, 1));
	CHECK_BUFFER(extent.buffer, 4 * (ELEMENTS - 1), &(int32_t){ 1 }, 4);
	bytes[ELEMENTS - 2] = 2;
	extent.file = file_holding(setup, 0, bytes, ELEMENTS);
	FAILS(try_load(setup, &extent, 1), EBADMSG);
	MENTIONS("/proc/self/fd/");
	MENTIONS("neither 0 nor 1");
}

TEST(cast, bad_input_that_a_kernel_finds_is_the_error_of_the_transfer)
{
	for_each_engine_and_route(SMALLEST_QUEUE, meet_a_bad_bool);
}

TEST(cast, what_is_not_offered_is_refused_with_both_types_before_any_reading)
{
	const struct pinstage_cast refused[] = { CAST("F32", "I32"), CAST("I32", "I16"),
						 CAST("C64", "F32"), CAST("Q4_K", "F16"),
						 CAST("F32", "half a float") };
	struct setup setup = make_setup(SMALL_QUEUE);
	struct job load = make_load(&setup, 1152), save = make_save(1152);

	for (size_t i = 0; i < COUNT(refused); i++) {
		load.extent.cast = &refused[i];
		FAILS(try_load(&setup, &load.extent, 1), ENOTSUP);
		MENTIONS(formatted("from %s to %s", refused[i].from, refused[i].to));
		FAILS(pinstage_cast_prepare(&refused[i], NULL), ENOTSUP);
	}
	load.extent.cast = save.extent.cast = &CAST("F16", "F32");
	FAILS(try_save(&setup, &save.extent, 1), EINVAL);
	FAILS(try_load(&setup, &load.extent, 1), ERANGE);
	load.extent.conversion = PINSTAGE_CONVERT_SWAP32;
	FAILS(try_load(&setup, &load.extent, 1), EINVAL);
	load.extent.conversion = PINSTAGE_CONVERT_U16_TO_32;
	FAILS(try_load(&setup, &load.extent, 1), EINVAL);
	CHECK_FILLED(load.extent.buffer, 0, GUARD, 1152);
}

TEST(cast, it_runs_on_the_device_and_on_the_lanes_only_if_its_kernel_is_refused)
{
	const struct standin_hooks *hooks = require_standin();
	const struct pinstage_cast cast = normalising(1);

	for (int refused = 1; refused >= 0; refused--) {
		size_t scope = scope_open();
		struct setup setup = make_setup(SMALL_QUEUE);
		struct job job = make_load(&setup, ELEMENTS);
		uint64_t launches = hooks->calls_of("cuLaunchKernel");

		job.extent.buffer = alloc_buffer(the_device(), ELEMENTS * sizeof(float));
		job.extent.cast = &cast;
		if (refused)
			hooks->fail("cuStreamCreateWithPriority", 1, STANDIN_FAIL_ONCE);
		CHECK_EQ(finish(start_load(&setup, &job.extent, 1)).fallbacks,
			 refused ? PINSTAGE_FALLBACK_KERNEL : 0);
		CHECK_EQ(hooks->calls_of("cuLaunchKernel") == launches, refused);
		CHECK_BUFFER(job.extent.buffer, 0, normalise_all(job.bytes, ELEMENTS, 1),
			     ELEMENTS * sizeof(float));
		scope_close(scope);
	}
}

TEST(cast, a_load_loads_no_kernel_once_its_cast_has_been_prepared)
{
	const struct standin_hooks *hooks = require_standin();
	const struct pinstage_cast cast = CAST("U8", "I16");
	struct setup setup = make_setup(SMALL_QUEUE);
	struct job job = make_load(&setup, 100);
	uint64_t before = hooks->calls_of("cuModuleLoadData");

	OK(pinstage_cast_prepare(&cast, the_device()));
	CHECK_EQ(hooks->calls_of("cuModuleLoadData"), before + 1);
	job.extent.length = 50;
	job.extent.cast = &cast;
	finish(start_load(&setup, &job.extent, 1));
	CHECK_EQ(hooks->calls_of("cuModuleLoadData"), before + 1);
}

TEST(cast, work_that_follows_a_load_comes_after_its_kernels)
{
	const struct standin_hooks *hooks = require_standin();
	const struct pinstage_cast cast = normalising(1);
	struct side_stream side = native()->make_stream(the_device());
	struct setup setup = make_setup(SMALL_QUEUE);

	/* The pieces of successive loads go to different streams. */
	for (int round = 0; round < 2; round++) {
		struct job job = make_load(&setup, ELEMENTS);
		struct pinstage_transfer *transfer;

		job.extent.buffer = alloc_buffer(the_device(), ELEMENTS * sizeof(float));
		job.extent.cast = &cast;
		finish(start_load(&setup, &job.extent, 1));
		finish(start_load(&setup, &job.extent, 1));
		hooks->hold_copies(true);
		transfer = start_load(&setup, &job.extent, 1);
		OK(pinstage_transfer_precede(transfer, side.stream, PINSTAGE_FOREVER));
		native()->fill(&side, job.extent.buffer, 7);
		hooks->hold_copies(false);
		native()->finish(&side);
		finish(transfer);
		CHECK_FILLED(job.extent.buffer, 0, 7, ELEMENTS * sizeof(float));
	}
}

TEST(cast, a_slice_of_a_tensor_gets_room_and_values_of_the_new_type)
{
	const struct pinstage_slice slices[] = { { 1, 20, 2 }, { 5, 7, 1 } };
	struct setup setup = make_setup(SMALL_QUEUE);
	struct tensor tensor = TENSOR("w", "I16", 50, 30);
	struct pinstage_tensors *tensors =
		open_tensors(write_safetensors(make_scratch_path(), &tensor, 1, NULL));
	struct pinstage_tensor_target target = TARGET(.slices = slices, .cast = "float64");
	struct pinstage_buffer *buffer;
	double expected[20 * 7];

	for (size_t i = 0; i < COUNT(expected); i++) {
		int16_t number;

		memcpy(&number, tensor.bytes + 2 * ((1 + i / 7 * 2) * 30 + 5 + i % 7), 2);
		expected[i] = number;
	}
	OK(pinstage_tensors_alloc(the_device(), tensors, &target, 1, 0, &buffer));
	CHECK_EQ(pinstage_buffer_size(own_buffer(buffer)), sizeof(expected));
	OK(try_tensor_load(&setup, tensors, &target, 1));
	CHECK_BUFFER(buffer, 0, expected, sizeof(expected));
	target.cast = "U8";
	FAILS(try_tensor_load(&setup, tensors, &target, 1), ENOTSUP);
	MENTIONS("from I16 to U8");
}

#define PIXELS UINT64_C(35)

static void take_normalised_images(const struct setup *setup)
{
	struct tensor images = TENSOR("", "U8", 40, 3, PIXELS);
	const char *path = write_npy(make_scratch_path(), &images);
	struct pinstage_cast cast = normalising(PIXELS);
	struct pinstage_field fields[] = {
		FIELD(.paths = &path, .path_count = 1, .cast = &cast),
		FIELD(.flags = PINSTAGE_FIELD_HOST_COPY, .paths = &path, .path_count = 1,
		      .cast = &cast),
	};
	struct pinstage_loader_options options =
		SHUFFLED(.batch_size = 16, .route = setup->options.route);
	struct pinstage_loader *loader;
	struct pinstage_batch *batch;
	uint64_t taken = 0;

	cast.from = NULL;
	OK(pinstage_loader_create(setup->queue, fields, 2, &options, &loader));
	own_loader(loader);
	while (pinstage_loader_next(loader, PINSTAGE_FOREVER, &batch) == 0 && batch) {
		struct pinstage_batch_info info = batch_info(own_batch(batch));
		const uint64_t bytes = 3 * PIXELS * sizeof(float);

		for (uint64_t i = 0; i < info.count; i++, taken++) {
			const float *expected = normalise_all(
				images.bytes + info.records[i] * 3 * PIXELS, 3 * PIXELS, PIXELS);

			CHECK_BUFFER(field_info(batch, 0).buffer, i * bytes, expected, bytes);
			CHECK_BYTES((const char *)field_info(batch, 1).host + i * bytes, expected,
				    bytes);
		}
		drop(batch);
	}
	CHECK_EQ(taken, 40);

	cast.channel_elements = PIXELS - 1;
	FAILS(pinstage_loader_create(setup->queue, fields, 1, &options, &loader), EINVAL);
	MENTIONS("for each channel");
	cast = CAST("I8", "F32");
	FAILS(pinstage_loader_create(setup->queue, fields, 1, &options, &loader), EINVAL);
	MENTIONS("holds U8, but is to be cast from I8");
}

TEST(cast, a_loader_delivers_images_as_normalised_floats)
{
	for_each_loader_route(take_normalised_images);
}
