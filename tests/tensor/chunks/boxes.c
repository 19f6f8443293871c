/* SPDX-License-Identifier: MIT */
/* These tests hold boxes, rows and patches of chunked arrays against a loop over their elements. */
#include "support/device/shaped.h"
#include "tensor/chunks/fixture.h"

#include <stdlib.h>
#include <string.h>

#define RANDOM_VOLUMES 12
#define BOXES_OF_EACH 4
#define MOST_IDS 20

static struct volume random_volume(uint64_t *random)
{
	static const uint64_t longest[] = { 0, 90000, 400, 50, 16 };
	struct volume volume = { .rank = below(random, VOLUME_MAX_RANK + 1),
				 .absent_every = below(random, 2) * 3,
				 .salt = next_random(random),
				 .transposed = below(random, 2),
				 .big_endian = !below(random, 3),
				 .shuffled = !below(random, 3),
				 .uncompressed = !below(random, 3) };

	for (uint64_t axis = 0; axis < volume.rank; axis++) {
		uint64_t other = below(random, axis + 1), size = longest[volume.rank];

		volume.shape[axis] = 1 + below(random, size);
		volume.chunk_shape[axis] =
			below(random, 4) ? size / 8 + below(random, size / 2) : volume.shape[axis];
		volume.order[axis] = volume.order[other];
		volume.order[other] = axis;
	}
	return volume;
}

static void choose_slices(const struct volume *volume, uint64_t *random,
			  struct pinstage_slice *slices)
{
	for (uint64_t axis = 0; axis < volume->rank; axis++) {
		struct pinstage_slice *slice = &slices[axis];
		uint64_t most;

		slice->start = below(random, 2) * below(random, volume->shape[axis]);
		slice->step =
			below(random, 4) ? 1 : 1 + below(random, 2 * volume->chunk_shape[axis]);
		most = (volume->shape[axis] - slice->start - 1) / slice->step + 1;
		slice->count = below(random, 2) ? most : 1 + below(random, most);
	}
}

/* Both ends of the axis are named by negative ids too, and some ids follow each other. */
static void check_gather(const struct setup *setup, const struct pinstage_tensors *tensors,
			 const struct volume *volume, const struct pinstage_slice *slices,
			 uint64_t *random)
{
	uint64_t axis = below(random, volume->rank), rows = slices[axis].count, inner = 1, all;
	const uint16_t *box = own(volume_box(volume, slices, &all), free);
	uint64_t id_count = 1 + below(random, MOST_IDS), count = all / rows * id_count;
	uint32_t *expected = own_memory(count * sizeof(*expected));
	int64_t ids[MOST_IDS];
	struct pinstage_tensor_target target =
		TARGET(.slices = slices, .cast = "U32", .ids = ids, .id_count = id_count,
		       .id_axis = axis, .buffer = make_guarded_buffer(count * sizeof(*expected)));

	for (uint64_t i = 0; i < id_count; i++)
		ids[i] = i && ids[i - 1] + 1 < (int64_t)rows && below(random, 2)
				 ? ids[i - 1] + 1
				 : (int64_t)below(random, 2 * rows) - (int64_t)rows;
	for (uint64_t later = axis + 1; later < volume->rank; later++)
		inner *= slices[later].count;
	for (uint64_t i = 0; i < count; i++) {
		uint64_t row = (uint64_t)(ids[i / inner % id_count] + (int64_t)rows) % rows;

		expected[i] = box[(i / inner / id_count * rows + row) * inner + i % inner];
	}
	OK(try_tensor_load(setup, tensors, &target, 1));
	CHECK_BUFFER(target.buffer, 0, expected, count * sizeof(*expected));
}

static void load_random_boxes(const struct setup *setup)
{
	for (unsigned int i = 0; i < RANDOM_VOLUMES; i++) {
		size_t scope = scope_open();
		uint64_t random = next_seed();
		struct volume volume = random_volume(&random);
		struct pinstage_tensors *tensors = open_table(store_table(&volume));
		struct pinstage_slice slices[VOLUME_MAX_RANK];

		pinstage_chunk_cache_resize(i % 3 ? 0 : 1 + below(&random, 200 * KIB));
		check_box(setup, tensors, &volume, NULL);
		for (unsigned int box = 0; volume.rank && box < BOXES_OF_EACH; box++) {
			choose_slices(&volume, &random, slices);
			check_box(setup, tensors, &volume, slices);
		}
		if (volume.rank)
			check_gather(setup, tensors, &volume, slices, &random);
		scope_close(scope);
	}
}

TEST(chunks, random_boxes_and_rows_equal_the_volume)
{
	for_each_engine(SMALL_QUEUE, load_random_boxes);
}

TEST(chunks, random_boxes_and_rows_equal_the_volume_in_the_smallest_slots)
{
	struct setup setup = make_setup(SMALLEST_QUEUE);

	load_random_boxes(&setup);
}

static const struct volume brick = {
	.rank = 3, .shape = { 20, 30, 50 }, .chunk_shape = { 8, 16, 16 }, .absent_every = 5
};

static const struct pinstage_slice crop[] = { { 3, 15, 1 }, { 0, 30, 1 }, { 7, 42, 1 } };

static void check_shaped_load(struct pinstage_buffer *buffer)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	struct pinstage_grid grid = buffer_info(buffer).grid;
	uint64_t count;
	const uint16_t *expected = own(volume_box(&brick, crop, &count), free);
	uint16_t *actual = own_memory(2 * count);

	OK(try_tensor_load(&setup, open_table(store_table(&brick)),
			   &TARGET(.slices = crop, .buffer = buffer,
				   .strides = NUMBERS(grid.plane_pitch / 2, grid.row_pitch / 2, 1)),
			   1));
	OK(pinstage_buffer_read_box(buffer, NULL, actual, NULL, NULL));
	CHECK_BYTES(actual, expected, 2 * count);
}

TEST(chunks, a_box_loads_into_pitched_memory)
{
	check_shaped_load(create_buffer(
		SHAPE(.element_bytes = 2, .width = 42, .height = 30, .depth = 15, .row_pitch = 128),
		NO_OPTIONS));
}

TEST(chunks, a_box_loads_into_an_image)
{
	const struct pinstage_format format = { PINSTAGE_ORDER_R, PINSTAGE_CHANNEL_UINT16 };

	require_images();
	check_shaped_load(
		create_pixels(shape_of_image(PINSTAGE_IMAGE_3D, format, 42, 30, 15), NO_OPTIONS));
}

static void check_batch_of_patches(const struct pinstage_batch *batch,
				   const struct pinstage_patches *patches,
				   const struct volume *volume, const struct pinstage_slice *slices,
				   const uint64_t *shape)
{
	struct pinstage_batch_info info = batch_info(batch);

	for (uint64_t i = 0; i < info.count; i++) {
		struct pinstage_slice box[VOLUME_MAX_RANK];
		uint64_t array, corner[VOLUME_MAX_RANK], count;
		const uint16_t *expected;

		OK(pinstage_patches_locate(patches, 0, info.epoch, info.records[i], &array,
					   corner));
		for (uint64_t axis = 0; axis < volume->rank; axis++)
			box[axis] =
				(struct pinstage_slice){ slices[axis].start +
								 corner[axis] * slices[axis].step,
							 shape[axis], slices[axis].step };
		expected = own(volume_box(volume, box, &count), free);
		CHECK_BUFFER(field_info(batch, 0).buffer, 2 * count * i, expected, 2 * count);
	}
}

/* Returns the loader's state after its epoch. */
static const uint8_t *check_patches(const struct setup *setup, const struct volume *volume,
				    const struct pinstage_slice *slices, const uint64_t *shape,
				    uint64_t batches)
{
	struct pinstage_patch_array array = SIZED(
		pinstage_patch_array, .tensors = open_table(store_table(volume)), .slices = slices);
	struct loader_fixture fixture = { 0 };
	struct pinstage_patches *patches;

	OK(pinstage_patches_create(&array, 1, shape, volume->rank, 4 * batches, &patches));
	OK(pinstage_loader_create(setup->queue, &SIZED(pinstage_field, .patches = patches), 1,
				  &LOADER(.batch_size = 4), &fixture.loader));
	own_loader(fixture.loader);
	for (uint64_t i = 0; i < batches; i++) {
		struct pinstage_batch *batch = take(&fixture);

		check_batch_of_patches(batch, patches, volume, slices, shape);
		OK(pinstage_batch_put(batch, NULL));
	}
	pinstage_patches_release(patches);
	return saved_state(&fixture);
}

TEST(chunks, random_patches_equal_the_volume)
{
	struct setup setup = make_setup(SMALL_QUEUE);

	for (unsigned int i = 0; i < RANDOM_VOLUMES; i++) {
		size_t scope = scope_open();
		uint64_t random = next_seed(), shape[VOLUME_MAX_RANK];
		struct volume volume = random_volume(&random);
		struct pinstage_slice slices[VOLUME_MAX_RANK];

		choose_slices(&volume, &random, slices);
		for (uint64_t axis = 0; axis < volume.rank; axis++)
			shape[axis] = 1 + below(&random, slices[axis].count);
		pinstage_chunk_cache_resize(i % 2 ? 0 : 1 + below(&random, 50 * KIB));
		if (volume.rank)
			check_patches(&setup, &volume, slices, shape, 2);
		scope_close(scope);
	}
}

TEST(chunks, overlapping_patches_decode_each_chunk_once)
{
	const struct volume volume = { .rank = 2, .shape = { 64, 64 }, .chunk_shape = { 8, 8 } };
	struct setup setup = make_setup(SMALL_QUEUE);

	check_patches(&setup, &volume, SLICES({ 0, 64, 1 }, { 0, 64, 1 }), NUMBERS(40, 40), 10);
	CHECK_LE(cache_info().decodes, volume_chunk_count(&volume));
	CHECK_LE(500, cache_info().hits);
}

/* A cache that knew only the past would find as many of the chunks as it holds, a quarter. */
TEST(chunks, a_small_cache_keeps_the_chunks_of_the_patches_to_come)
{
	const struct volume volume = { .rank = 2,
				       .shape = { 1024, 1024 },
				       .chunk_shape = { 64, 64 } };
	struct setup setup = make_setup(ONE_LANE);

	on_the_host_only();
	pinstage_chunk_cache_resize(volume_chunk_count(&volume) / 4 *
				    (volume_chunk_bytes(&volume) + KIB));
	check_patches(&setup, &volume, SLICES({ 0, 1024, 1 }, { 0, 1024, 1 }), NUMBERS(24, 24),
		      300);
	CHECK_LE(45, 100 * cache_info().hits / (cache_info().hits + cache_info().decodes));
}

TEST(chunks, a_loaders_state_tells_volumes_apart_by_their_elements)
{
	struct setup setup = make_setup(ONE_LANE);
	struct volume other = brick;
	const uint64_t *shape = NUMBERS(4, 5, 6);
	const uint8_t *state;

	on_the_host_only();
	state = check_patches(&setup, &brick, crop, shape, 1);
	other.shuffled = true;
	CHECK_BYTES(check_patches(&setup, &other, crop, shape, 1), state,
		    PINSTAGE_LOADER_STATE_BYTES);
	other.salt = 1;
	CHECK(memcmp(check_patches(&setup, &other, crop, shape, 1), state,
		     PINSTAGE_LOADER_STATE_BYTES) != 0);
}

TEST(chunks, a_catalogue_describes_its_chunks)
{
	struct pinstage_chunks_info info = { .struct_size = sizeof(info) };
	struct volume volume = brick;
	struct pinstage_tensors *tensors;

	on_the_host_only();
	volume.shuffled = volume.big_endian = true;
	tensors = open_table(store_table(&volume));
	CHECK_EQ(tensors_info(tensors).format, PINSTAGE_TENSORS_FORMAT_CHUNKS);
	CHECK_EQ(tensor_info(tensors, 0).flags,
		 PINSTAGE_TENSOR_CHUNKED | PINSTAGE_TENSOR_BIG_ENDIAN);
	CHECK_EQ(tensor_info(tensors, 0).bytes, 2 * 20 * 30 * 50);
	OK(pinstage_tensors_query_chunks(tensors, 0, &info));
	CHECK_BYTES(info.chunk_shape, brick.chunk_shape, 3 * sizeof(uint64_t));
	CHECK(!info.shard_shape);
	CHECK_EQ(info.chunk_bytes, 2 * 8 * 16 * 16);
	CHECK_EQ(info.chunk_count, 3 * 2 * 4);
	CHECK_BYTES(info.fill, &(uint16_t){ VOLUME_FILL }, 2);
	CHECK_EQ(info.codec_count, 2);
	CHECK_TEXT(info.codecs[0], "shuffle");
	CHECK_TEXT(info.codecs[1], "zstd");
	FAILS(pinstage_tensors_query_chunks(tensors, 1, &info), ERANGE);
}

/* The file has a header and three rows, then a header and the one row that is left. */
TEST(chunks, chunks_may_have_a_header_skip_a_codec_and_end_at_the_edge)
{
	struct setup setup = make_setup(ONE_LANE);
	struct sample *sample = make_sample(5 + 30 + 5 + 10);
	const char *paths[] = { make_sample(1)->path, sample->path };
	struct pinstage_chunked_array array = SIZED(
		pinstage_chunked_array, .flags = PINSTAGE_CHUNKS_SHORT_EDGES, .dtype = "U8",
		.rank = 2, .shape = NUMBERS(4, 10), .chunk_shape = NUMBERS(3, 10),
		.header_bytes = 5, .codecs = &SIZED(pinstage_codec, .name = "zstd"),
		.chunks = (struct pinstage_chunk[]){ { 0, 1, 0, 35, 1 }, { 1, 1, 35, 15, 1 } },
		.chunk_count = 2);
	struct pinstage_tensors *tensors;

	for (; array.codec_count < 2; array.codec_count++) {
		struct pinstage_tensor_target target = TARGET(.buffer = make_guarded_buffer(40));

		array.flags = PINSTAGE_CHUNKS_SHORT_EDGES;
		OK(pinstage_tensors_open_chunks(paths, 2, &array, NULL, &tensors));
		OK(try_tensor_load(&setup, own_tensors(tensors), &target, 1));
		CHECK_BUFFER(target.buffer, 0, sample->bytes + 5, 30);
		CHECK_BUFFER(target.buffer, 30, sample->bytes + 40, 10);

		array.flags = 0;
		OK(pinstage_tensors_open_chunks(paths, 2, &array, NULL, &tensors));
		FAILS(try_tensor_load(&setup, own_tensors(tensors), &target, 1), EBADMSG);
		MENTIONS("chunk (1, 0)");
	}
}
