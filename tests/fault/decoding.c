/* SPDX-License-Identifier: MIT */
/* These tests open and write Zarr, and load compressed files, whichever call fails. */
#include "fault/sweep.h"
#include "support/tensor/catalogue.h"
#include "support/tensor/compressed.h"

#include <unistd.h>

static void open_an_image(const struct variant *variant)
{
	const char *folder = write_key(make_scratch_path(), ".zgroup", "{`zarr_format`:2}");
	const struct pinstage_tensors_options options =
		SIZED(pinstage_tensors_options, .flags = PINSTAGE_TENSORS_IMMUTABLE);
	struct pinstage_tensors *tensors;
	uint64_t index;

	(void)variant;
	write_key(folder, ".zattrs", "{`multiscales`:[{`datasets`:[{`path`:`b`}]}]}");
	write_key(folder, "a/.zarray", ZARR2("`|O`", "0", ""));
	write_key(folder, "b/.zarray", ZARR2("`<f2`", "NaN", ""));
	begin_faults();
	if (end_faults(pinstage_tensors_open(&folder, 1, &options, &tensors)))
		return;
	OK(pinstage_tensors_find_level(own_tensors(tensors), 0, &index));
	CHECK_EQ(index, 1);
	CHECK_EQ(tensors_info(tensors).metadata_count, 1);
}

TEST(fault, a_zarr_group_is_listed_whole_or_an_error)
{
	on_the_host_only();
	sweep(open_an_image, BUT_LIMITS);
}

static void write_an_array(const struct variant *variant)
{
	const struct pinstage_zarr_array array =
		SIZED(pinstage_zarr_array, .dtype = "U8", .rank = 1, .shape = NUMBERS(3),
		      .chunk_shape = NUMBERS(4), .compression = PINSTAGE_ZARR_UNCOMPRESSED);
	struct pinstage_tensor_source source = SOURCE(.dtype = "U8", .rank = 1, .shape = NUMBERS(3),
						      .buffer = make_buffer_holding("abc", 3));
	struct pinstage_tensor_target target = TARGET(.buffer = make_guarded_buffer(3));
	struct setup setup = make_setup(SMALLEST_QUEUE);
	struct pinstage_zarr_writer *writer = NULL;
	struct pinstage_transfer *transfer = NULL;
	const char *path = make_scratch_path();
	int err;

	begin_faults();
	err = pinstage_zarr_create(path, &array, &writer);
	if (!err)
		err = pinstage_zarr_save(setup.queue, writer, &source, NULL, &variant->options,
					 &transfer);
	if (!err)
		err = pinstage_zarr_commit(writer);
	pinstage_transfer_release(transfer);
	pinstage_zarr_release(writer);
	if (end_faults(err) && access(formatted("%s/zarr.json", path), F_OK))
		return;
	OK(try_tensor_load(&setup, open_tensors(path), &target, 1));
	CHECK_BUFFER(target.buffer, 0, "abc", 3);
}

TEST(fault, a_zarr_array_is_written_whole_or_not_at_all)
{
	on_the_host_only();
	sweep(write_an_array, BUT_LIMITS);
}

static void load_a_compressed_archive(const struct variant *variant)
{
	struct pinstage_tensor_target target = TARGET(.buffer = make_guarded_buffer(5));
	struct setup setup = make_setup(SMALLEST_QUEUE);
	struct tensor array = TENSOR("a", "U8", 5);
	struct pinstage_transfer *transfer = NULL;
	struct pinstage_tensors *tensors = NULL;
	const char *path = make_scratch_path();
	struct zip *zip = begin_zip(false);
	int err;

	zip_deflated_member(zip, "a.npy", read_blob(write_npy(path, &array)));
	write_blob(path, compress_blob(put_zstd, end_zip(zip)));
	begin_faults();
	err = pinstage_tensors_open(&path, 1, NULL, &tensors);
	if (!err)
		err = pinstage_tensors_load(setup.queue, tensors, &target, 1, &variant->options,
					    &transfer);
	if (!err)
		err = pinstage_transfer_wait(transfer, WAIT_LIMIT);
	pinstage_transfer_release(transfer);
	pinstage_tensors_release(tensors);
	if (!end_faults(err))
		CHECK_BUFFER(target.buffer, 0, array.bytes, 5);
}

TEST(fault, a_compressed_archive_in_a_compressed_file_is_right_or_an_error)
{
	on_the_host_only();
	sweep(load_a_compressed_archive, BUT_LIMITS);
}
