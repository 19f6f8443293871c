/* SPDX-License-Identifier: MIT */
/* Regions that map a range of a file. */
#include "support/device/native.h"
#include "support/files/pipe.h"
#include "support/memory/region.h"

#define SIZE (MIB + 5)

static void map_range(const struct sample *sample, uint64_t offset, uint64_t size)
{
	struct pinstage_file *file = open_file(sample->path, PINSTAGE_FILE_IMMUTABLE);
	struct pinstage_region *region;
	struct pinstage_buffer *buffer;
	const uint8_t *data;

	sample_evict(sample);
	region = map_region(file, offset, size, ATTACHED);
	drop(file);
	data = pinstage_region_data(region);
	CHECK_EQ(region_info(region).bytes, size);
	CHECK_EQ(region_info(region).flags, PINSTAGE_REGION_READ_ONLY);
	CHECK_EQ(smaps_of(data, size).writable, 0);
	check_locking(region, true);
	page_info(region);
	CHECK_BYTES(data, sample->bytes + offset, size);
	check_device_reads(the_device(), region, sample->bytes + offset, size);
	FAILS(pinstage_buffer_wrap_region(region, &buffer), EACCES);
}

TEST(region_file, a_range_at_any_offset_is_read_in_and_cannot_be_written)
{
	const uint64_t ranges[][2] = { { 0, SIZE },    { 0, 1 },       { 82, 4097 },
				       { 4095, 2 },    { 4096, 4096 }, { 70001, SIZE - 70001 },
				       { SIZE - 1, 1 } };
	struct sample *sample = make_sample(SIZE), *large = make_sparse_sample(0);

	for (size_t i = 0; i < COUNT(ranges); i++) {
		size_t scope = scope_open();

		note_case("range %zu", i);
		map_range(sample, ranges[i][0], ranges[i][1]);
		scope_close(scope);
	}
	note_case("past 4 GiB");
	sample_write(large, 4 * GIB + 82, sample->bytes, 5000);
	CHECK_BYTES(pinstage_region_data(
			    map_region(open_file(large->path, 0), 4 * GIB + 82, 5000, UNATTACHED)),
		    sample->bytes, 5000);
}

static void refuse(struct pinstage_file *file, uint64_t offset, uint64_t size, int errnum)
{
	struct pinstage_region *region = NULL;

	note_case("%zu bytes at %zu", (size_t)size, (size_t)offset);
	FAILS(pinstage_region_map_file(file, offset, size, &REGION_OPTIONS(.label = "embeddings"),
				       &region),
	      errnum);
	MENTIONS("embeddings");
	CHECK(!region);
}

TEST(region_file, ranges_and_files_that_cannot_be_mapped_are_refused)
{
	struct sample *sample = make_sample(SIZE);
	struct pinstage_file *file = open_file(sample->path, 0);
	uint64_t too_much = more_than_the_machine_has();

	refuse(file, 0, SIZE + 1, ERANGE);
	MENTIONS(sample->path);
	refuse(file, SIZE, 1, ERANGE);
	refuse(file, UINT64_MAX, 2, ERANGE);
	refuse(file, 2, UINT64_MAX, ERANGE);
	refuse(open_file(make_sparse_sample(0)->path, 0), 0, 1, ERANGE);
	refuse(make_pipe_to_load()->file, 0, 1, ESPIPE);
	refuse(open_file(sample->path, PINSTAGE_FILE_SEQUENTIAL), 0, 1, ESPIPE);
	refuse(open_file(sample->path, PINSTAGE_FILE_WRITE), 0, 1, EBADF);
	refuse(open_file(make_sparse_sample(too_much)->path, 0), 0, too_much, ENOMEM);
}

/* Whatever arrives, no signal does. */
static void copy_from_what_is_gone(struct pinstage_region *region, uint64_t size)
{
	struct side_stream side = native()->make_stream(the_device());

	OK(pinstage_buffer_write(alloc_buffer(the_device(), size), 0, pinstage_region_data(region),
				 size, side.stream));
	native()->finish(&side);
}

TEST(region_file, a_file_that_may_shrink_is_kept_from_opencl_and_reported_once_it_has)
{
	const uint64_t offset = 82, size = MIB - 2 * offset;
	struct sample *sample = make_sample(SIZE);
	struct pinstage_file *file = open_file(sample->path, 0);
	struct pinstage_region *region =
		map_region(file, offset, size, REGION_OPTIONS(.label = "embeddings"));
	struct pinstage_region_info info = { .struct_size = sizeof(info) };

	if (on_backend(PINSTAGE_BACKEND_OPENCL)) {
		FAILS(pinstage_region_map_file(file, offset, size, &ATTACHED, &region), ENOTSUP);
		FAILS(pinstage_region_attach(region, the_device()), ENOTSUP);
		MENTIONS("immutable");
		CHECK_EQ(region_info(region).devices, 0);
	} else {
		OK(pinstage_region_attach(region, the_device()));
	}
	drop(file);
	OK(pinstage_region_query(region, &info));
	check_device_reads(the_device(), region, sample->bytes + offset, size);
	sample_write(sample, offset + size / 2, make_random(1), 1);
	FAILS(pinstage_region_query(region, &info), ESTALE);
	CHECK_EQ(ftruncate(sample->fd, (off_t)(offset + size - 1)), 0);
	FAILS(pinstage_region_query(region, &info), ENODATA);
	MENTIONS("embeddings");
	CHECK_EQ(ftruncate(sample->fd, 0), 0);
	if (on_backend(PINSTAGE_BACKEND_CUDA))
		copy_from_what_is_gone(region, size);
	FAILS(pinstage_region_query(region, &info), ENODATA);
}
