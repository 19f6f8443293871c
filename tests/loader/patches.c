/* SPDX-License-Identifier: MIT */
/* These tests hold a loader's patches against a loop over their rows. */
#include "support/tensor/catalogue.h"

#include <string.h>

#define RANK 4
#define SEED 5
#define RECORDS 7

static const uint64_t volume[RANK] = { 2, 20, 40, 900 }, patch[RANK] = { 2, 9, 12, 50 };

static struct pinstage_patches *make_patches(const struct sample *sample)
{
	struct pinstage_raw_array array =
		SIZED(pinstage_raw_array, .dtype = "U8", .rank = RANK, .shape = volume);
	struct pinstage_patches *patches;
	struct pinstage_tensors *tensors;

	OK(pinstage_tensors_open_raw(sample->path, &array, NULL, &tensors));
	OK(pinstage_patches_create(&SIZED(pinstage_patch_array, .tensors = tensors), 1, patch, RANK,
				   RECORDS, &patches));
	pinstage_tensors_release(tensors);
	return patches;
}

static uint8_t *cut_patch(uint8_t *to, const uint8_t *from, const uint64_t *corner)
{
	for (uint64_t row = 0; row < patch[0] * patch[1] * patch[2]; row++, to += patch[3]) {
		uint64_t channel = row / patch[2] / patch[1];
		uint64_t z = corner[1] + row / patch[2] % patch[1], y = corner[2] + row % patch[2];

		memcpy(to,
		       from + ((channel * volume[1] + z) * volume[2] + y) * volume[3] + corner[3],
		       patch[3]);
	}
	return to;
}

/* The first field has the bytes as they are, with a host copy, and the second has them widened. */
static void check_patches(const struct pinstage_batch *batch,
			  const struct pinstage_patches *patches, const struct sample *sample)
{
	struct pinstage_batch_info info = batch_info(batch);
	uint64_t bytes = info.count * patch[0] * patch[1] * patch[2] * patch[3];
	uint8_t *expected = own_memory(bytes), *next = expected;
	uint16_t *wide = own_memory(2 * bytes);

	for (uint64_t i = 0; i < info.count; i++) {
		uint64_t array, corner[RANK];

		OK(pinstage_patches_locate(patches, SEED, info.epoch, info.records[i], &array,
					   corner));
		CHECK_EQ(array, 0);
		next = cut_patch(next, sample->bytes, corner);
	}
	for (uint64_t i = 0; i < bytes; i++)
		wide[i] = expected[i];
	CHECK_EQ(field_info(batch, 0).bytes, bytes);
	CHECK_BUFFER(field_info(batch, 0).buffer, 0, expected, bytes);
	CHECK_BYTES(field_info(batch, 0).host, expected, bytes);
	CHECK_BUFFER(field_info(batch, 1).buffer, 0, wide, 2 * bytes);
}

static void load_patches(const struct setup *setup)
{
	struct sample *sample = make_sample(volume[0] * volume[1] * volume[2] * volume[3]);
	struct pinstage_patches *patches = make_patches(sample);
	const struct pinstage_field fields[] = {
		SIZED(pinstage_field, .patches = patches, .flags = PINSTAGE_FIELD_HOST_COPY),
		SIZED(pinstage_field, .patches = patches,
		      .cast = &SIZED(pinstage_cast, .to = "U16")),
	};
	struct pinstage_loader_options options =
		LOADER(.flags = PINSTAGE_LOADER_ENDLESS, .batch_size = 4, .seed = SEED,
		       .prefetch = 2, .route = setup->options.route);
	struct pinstage_loader_field_info info = { .struct_size = sizeof(info) };
	struct loader_fixture fixture = { 0 };

	OK(pinstage_loader_create(setup->queue, fields, COUNT(fields), &options, &fixture.loader));
	own_loader(fixture.loader);
	OK(pinstage_loader_query_field(fixture.loader, 1, &info));
	CHECK_TEXT(info.dtype, "U16");
	CHECK_EQ(info.rank, RANK);
	CHECK_BYTES(info.shape, patch, sizeof(patch));
	for (unsigned int i = 0; i < 4; i++) {
		struct pinstage_batch *batch = take(&fixture);

		check_patches(batch, patches, sample);
		OK(pinstage_batch_put(batch, NULL));
	}
	pinstage_patches_release(patches);
	own_batch(take(&fixture));
}

TEST(loader_patches, patches_arrive_from_the_corners_that_are_reported)
{
	for_each_loader_route(load_patches);
}

TEST(loader_patches, a_field_of_patches_takes_no_sizes)
{
	struct pinstage_patches *patches =
		make_patches(make_sample(volume[0] * volume[1] * volume[2] * volume[3]));
	struct pinstage_field field = SIZED(pinstage_field, .patches = patches, .record_bytes = 1);
	struct setup setup = make_setup(SMALLEST_QUEUE);
	uint64_t array, corner[RANK];

	FAILS(try_loader(&setup, &field, 1, LOADER(.batch_size = 1)), EINVAL);
	MENTIONS("only flags and a cast");
	FAILS(pinstage_patches_locate(patches, 0, 0, RECORDS, &array, corner), ERANGE);
	pinstage_patches_release(patches);
}
