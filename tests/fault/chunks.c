/* SPDX-License-Identifier: MIT */
/* These tests load chunked arrays whichever call fails. No failure may turn into a fill value. */
#include "fault/sweep.h"
#include "tensor/chunks/fixture.h"

#include <stdlib.h>

/* The box takes one chunk whole, one in part, and parts of two more, of which one is absent. */
static const struct volume square = {
	.rank = 2, .shape = { 8, 8 }, .chunk_shape = { 4, 4 }, .absent_every = 4
};
static const struct pinstage_slice box[] = { { 0, 6, 1 }, { 0, 7, 1 } };

/* Takes over a catalogue, or else opens the table while calls fail. */
static void load_box(const struct variant *variant, struct pinstage_tensors *tensors,
		     struct stored_table stored)
{
	uint64_t count;
	const uint16_t *expected = own(volume_box(&square, box, &count), free);
	struct pinstage_tensor_target target =
		TARGET(.slices = box, .buffer = make_guarded_buffer(2 * count));
	struct setup setup = make_setup(SMALLEST_QUEUE);
	struct pinstage_transfer *transfer = NULL;
	int err;

	begin_faults();
	err = tensors ? 0 : try_open_table(stored, &tensors);
	if (!err)
		err = pinstage_tensors_load(setup.queue, tensors, &target, 1, &variant->options,
					    &transfer);
	if (!err)
		err = pinstage_transfer_wait(transfer, WAIT_LIMIT);
	pinstage_transfer_release(transfer);
	pinstage_tensors_release(tensors);
	drop(setup.queue);
	if (!end_faults(err))
		CHECK_BUFFER(target.buffer, 0, expected, 2 * count);
	CHECK_EQ(cache_info().bytes, 0);
}

static void load_from_a_table(const struct variant *variant)
{
	load_box(variant, NULL, store_table(&square));
}

TEST(fault, a_box_of_a_table_of_chunks_is_right_or_an_error)
{
	on_the_host_only();
	sweep(load_from_a_table, BUT_LIMITS);
}

static void load_from_a_folder(const struct variant *variant, struct volume volume)
{
	const char *path = make_named_path("volume.zarr");
	struct pinstage_tensors *tensors;

	volume_write_zarr(&volume, path);
	OK(pinstage_tensors_open(&path, 1, NULL, &tensors));
	load_box(variant, tensors, (struct stored_table){ 0 });
}

static void load_from_plain_files(const struct variant *variant)
{
	struct volume volume = square;

	volume.uncompressed = true;
	load_from_a_folder(variant, volume);
}

static void load_from_a_shard(const struct variant *variant)
{
	struct volume volume = square;

	volume.shard_chunks = 2;
	load_from_a_folder(variant, volume);
}

TEST(fault, a_box_of_a_folder_of_chunks_is_right_or_an_error)
{
	on_the_host_only();
	sweep(load_from_plain_files, BUT_LIMITS);
	sweep(load_from_a_shard, BUT_LIMITS);
}

static void take_a_patch(const struct variant *variant)
{
	struct pinstage_tensors *tensors = open_table(store_table(&square));
	struct setup setup = make_setup(SMALLEST_QUEUE);
	struct pinstage_patches *patches = NULL;
	struct pinstage_loader *loader = NULL;
	struct pinstage_batch *batch = NULL;
	uint64_t count;
	int err;

	(void)variant;
	begin_faults();
	err = pinstage_patches_create(
		&SIZED(pinstage_patch_array, .tensors = tensors, .slices = box), 1, NUMBERS(6, 7),
		2, 1, &patches);
	if (!err)
		err = pinstage_loader_create(setup.queue,
					     &SIZED(pinstage_field, .patches = patches), 1,
					     &LOADER(.prefetch = 1), &loader);
	if (!err)
		err = pinstage_loader_next(loader, WAIT_LIMIT, &batch);
	pinstage_loader_release(loader);
	pinstage_patches_release(patches);
	own_batch(batch);
	if (!end_faults(err))
		CHECK_BUFFER(field_info(batch, 0).buffer, 0,
			     own(volume_box(&square, box, &count), free), sizeof(uint16_t[6][7]));
}

TEST(fault, a_patch_of_chunks_is_right_or_an_error)
{
	on_the_host_only();
	sweep(take_a_patch, BUT_LIMITS);
}
