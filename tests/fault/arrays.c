/* SPDX-License-Identifier: MIT */
/* These tests gather, store, open embedded files and cut patches, whichever call fails. */
#include "fault/sweep.h"
#include "support/tensor/archive.h"
#include "support/tensor/catalogue.h"

#define SIDE UINT64_C(10)

static int open_square(const struct sample *sample, struct pinstage_tensors **tensors)
{
	struct pinstage_raw_array array =
		SIZED(pinstage_raw_array, .dtype = "U8", .rank = 2, .shape = NUMBERS(SIDE, SIDE));

	return pinstage_tensors_open_raw(sample->path, &array, NULL, tensors);
}

static void swap_two_rows(const struct variant *variant)
{
	struct pinstage_tensor_target rows = TARGET(.buffer = make_guarded_buffer(2 * SIDE),
						    .ids = (int64_t[]){ 7, 2 }, .id_count = 2);
	struct setup setup = make_setup(SMALLEST_QUEUE);
	struct sample *sample = make_sample(SIDE * SIDE);
	const int64_t swapped[] = { 2, 7 };
	struct pinstage_transfer *transfer = NULL;
	struct pinstage_tensors *tensors = NULL;
	int err;

	begin_faults();
	err = open_square(sample, &tensors);
	if (!err)
		err = pinstage_tensors_load(setup.queue, tensors, &rows, 1, &variant->options,
					    &transfer);
	if (!err)
		err = pinstage_transfer_wait(transfer, WAIT_LIMIT);
	rows.ids = swapped;
	if (!err)
		err = pinstage_tensors_store(setup.queue, tensors, &rows, &variant->options);
	pinstage_transfer_release(transfer);
	pinstage_tensors_release(tensors);
	if (end_faults(err))
		return;
	CHECK_SAMPLE(sample, 2 * SIDE, sample->bytes + 7 * SIDE, SIDE);
	CHECK_SAMPLE(sample, 7 * SIDE, sample->bytes + 2 * SIDE, SIDE);
}

TEST(fault, a_gather_and_a_store_are_right_or_an_error)
{
	on_the_host_only();
	sweep(swap_two_rows, BUT_LIMITS);
}

static void open_two_embedded_files(const struct variant *variant)
{
	struct tensor tensor = TENSOR("w", "F32", 5);
	const char *path = write_torch(make_named_path("inner.pt"), &tensor);
	struct pinstage_embedded_file file =
		SIZED(pinstage_embedded_file, .path = path, .bytes = read_blob(path)->size);
	const struct pinstage_embedded_file files[] = { file, file };
	struct pinstage_tensors *tensors = NULL;
	int err;

	(void)variant;
	begin_faults();
	err = pinstage_tensors_open_embedded(files, COUNT(files), NULL, &tensors);
	if (!end_faults(err))
		CHECK(tensor_info(own_tensors(tensors), index_of(tensors, "1/w")).offset ==
		      tensor.offset);
}

TEST(fault, embedded_files_are_listed_or_an_error)
{
	on_the_host_only();
	sweep(open_two_embedded_files, BUT_LIMITS);
}

static void take_a_patch(const struct variant *variant)
{
	struct setup setup = make_setup(SMALLEST_QUEUE);
	struct sample *sample = make_sample(SIDE * SIDE);
	struct pinstage_patches *patches = NULL;
	struct pinstage_tensors *tensors = NULL;
	struct pinstage_loader *loader = NULL;
	struct pinstage_batch *batch = NULL;
	uint64_t array, corner[2] = { 0 };
	int err;

	(void)variant;
	begin_faults();
	err = open_square(sample, &tensors);
	if (!err)
		err = pinstage_patches_create(&SIZED(pinstage_patch_array, .tensors = tensors), 1,
					      NUMBERS(2, 3), 2, 1, &patches);
	if (!err)
		err = pinstage_patches_locate(patches, 0, 0, 0, &array, corner);
	if (!err)
		err = pinstage_loader_create(setup.queue,
					     &SIZED(pinstage_field, .patches = patches), 1,
					     &LOADER(.prefetch = 1), &loader);
	if (!err)
		err = pinstage_loader_next(loader, WAIT_LIMIT, &batch);
	pinstage_loader_release(loader);
	pinstage_patches_release(patches);
	pinstage_tensors_release(tensors);
	own_batch(batch);
	if (end_faults(err))
		return;
	for (uint64_t row = 0; row < 2; row++)
		CHECK_BUFFER(field_info(batch, 0).buffer, 3 * row,
			     sample->bytes + (corner[0] + row) * SIDE + corner[1], 3);
}

TEST(fault, a_patch_is_right_or_an_error)
{
	on_the_host_only();
	sweep(take_a_patch, BUT_LIMITS);
}
