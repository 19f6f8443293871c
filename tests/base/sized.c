/* SPDX-License-Identifier: MIT */
/* Structs from programs that were built against newer headers, or got a size wrong. */
#include "support/device/shaped.h"
#include "support/engine/setup.h"
#include "support/harness/scope.h"
#include "support/tensor/catalogue.h"

#include <inttypes.h>
#include <string.h>

#define EXTRA 16

/* A zeroed struct that is EXTRA bytes longer than the header's, but for its very last byte. */
static void *make_newer(size_t size, uint8_t last_byte)
{
	uint64_t *words = own_memory(size + EXTRA);

	words[0] = size + EXTRA;
	((uint8_t *)words)[size + EXTRA - 1] = last_byte;
	return words;
}

static void try_newer_options(uint8_t last_byte, int errnum)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	struct job job = make_load(&setup, 1);
	struct pinstage_shape *shape = make_newer(sizeof(*shape), last_byte);
	struct pinstage_transfer *transfer = NULL;
	struct pinstage_region *region = NULL;
	struct pinstage_queue *queue = NULL;
	struct pinstage_file *file = NULL;

	FAILS(pinstage_file_open(job.sample->path,
				 make_newer(sizeof(struct pinstage_file_options), last_byte),
				 &file),
	      errnum);
	own_file(file);
	FAILS(pinstage_region_alloc(
		      1, make_newer(sizeof(struct pinstage_region_options), last_byte), &region),
	      errnum);
	own_region(region);
	shape->width = 1;
	FAILS(pinstage_region_create(shape, NULL, &region), errnum);
	own_region(region);
	FAILS(pinstage_queue_create(the_device(),
				    make_newer(sizeof(struct pinstage_queue_options), last_byte),
				    &queue),
	      errnum);
	own_queue(queue);
	FAILS(pinstage_transfer_load(setup.queue, &job.extent, 1,
				     make_newer(sizeof(setup.options), last_byte), &transfer),
	      errnum);
	own_transfer(transfer);
}

/* The same for a struct that has values. */
static void *lengthen(const void *value, uint8_t last_byte)
{
	uint64_t size = *(const uint64_t *)value, *words = make_newer(size, last_byte);

	memcpy(words + 1, (const uint64_t *)value + 1, size - sizeof(size));
	return words;
}

static void try_newer_boxes(uint8_t last_byte, int errnum)
{
	struct pinstage_shape *shape = lengthen(&SHAPE(.width = 1), last_byte);
	struct pinstage_box *box = lengthen(&BOX(.width = 1), last_byte);
	struct setup setup = make_setup(ONE_LANE);
	struct job job = make_load(&setup, 1);
	struct pinstage_buffer *buffer = job.extent.buffer;
	char byte = 0;

	FAILS(pinstage_buffer_write_box(buffer, box, &byte, NULL, NULL), errnum);
	FAILS(pinstage_buffer_read_box(buffer, NULL, &byte, shape, NULL), errnum);
	FAILS(pinstage_buffer_copy(buffer, make_guarded_buffer(1), box, NULL), errnum);
	job.extent.length = 0;
	job.extent.box = box;
	FAILS(try_load(&setup, &job.extent, 1), errnum);
	job.extent.box = NULL;
	job.extent.file_shape = shape;
	FAILS(try_load(&setup, &job.extent, 1), errnum);
}

static void try_newer_memory(uint8_t last_byte, int errnum)
{
	struct pinstage_image_shape dot = shape_of_image(PINSTAGE_IMAGE_2D, RGBA8, 1, 1, 1);
	struct pinstage_memory_options *options = lengthen(&NO_OPTIONS, last_byte);
	struct pinstage_shape *shape = lengthen(&SHAPE(.width = 1), last_byte);
	struct pinstage_buffer *parent = alloc_buffer(the_device(), 1), *buffers[4] = { 0 };
	struct pinstage_image *images[2] = { 0 };

	FAILS(pinstage_buffer_create(the_device(), shape, NULL, &buffers[0]), errnum);
	FAILS(pinstage_buffer_create(the_device(), &SHAPE(.width = 1), options, &buffers[1]),
	      errnum);
	FAILS(pinstage_buffer_view(parent, 0, shape, NULL, &buffers[2]), errnum);
	FAILS(pinstage_buffer_view(parent, 0, NULL, options, &buffers[3]), errnum);
	for (size_t i = 0; i < COUNT(buffers); i++)
		own_buffer(buffers[i]);
	if (!has_image_type(dot.type))
		return;
	FAILS(pinstage_image_create(the_device(), lengthen(&dot, last_byte), NULL, &images[0]),
	      errnum);
	FAILS(pinstage_image_create(the_device(), &dot, options, &images[1]), errnum);
	own_image(images[0]);
	own_image(images[1]);
}

TEST(sized, longer_options_are_taken_only_if_the_rest_is_zero)
{
	for (uint8_t last_byte = 0; last_byte < 2; last_byte++) {
		try_newer_options(last_byte, last_byte ? E2BIG : 0);
		try_newer_memory(last_byte, last_byte ? E2BIG : 0);
		try_newer_boxes(last_byte, last_byte ? E2BIG : 0);
	}
}

TEST(sized, an_array_of_extents_is_walked_by_their_struct_size)
{
	const size_t size = sizeof(struct pinstage_extent) + EXTRA;
	struct setup setup = make_setup(SMALL_QUEUE);
	struct job job = make_load(&setup, 300);
	uint8_t *array = own_memory(3 * size);

	for (uint64_t n = 0; n < 3; n++) {
		struct pinstage_extent extent =
			range(job.extent.file, 100 * n, job.extent.buffer, 100 * n, 100);

		extent.struct_size = size;
		memcpy(array + n * size, &extent, sizeof(extent));
	}
	finish(start_load(&setup, (void *)array, 3));
	CHECK_LOADED(job);
	array[3 * size - 1] = 1;
	FAILS(try_load(&setup, (void *)array, 3), E2BIG);
}

TEST(sized, a_longer_report_keeps_its_size_and_ends_in_zeros)
{
	struct pinstage_queue_info *newer = make_newer(sizeof(*newer), 1);

	OK(pinstage_queue_query(make_setup(SMALL_QUEUE).queue, newer));
	CHECK_EQ(newer->struct_size, sizeof(*newer) + EXTRA);
	CHECK_EQ(newer->lanes, 1);
	CHECK_BYTES(newer + 1, own_memory(EXTRA), EXTRA);
}

TEST(sized, a_struct_that_is_shorter_than_in_any_release_is_refused)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	struct job job = make_load(&setup, 1);
	struct pinstage_queue_options options = SMALL_QUEUE;
	struct pinstage_queue_info info = { 0 };
	struct pinstage_queue *queue;

	for (uint64_t size = 0; size < sizeof(options); size += 4) {
		note_case("%" PRIu64 " bytes", size);
		options.struct_size = info.struct_size = job.extent.struct_size = size;
		FAILS(pinstage_queue_create(the_device(), &options, &queue), EINVAL);
		MENTIONS("struct_size");
		FAILS(pinstage_queue_query(setup.queue, &info), EINVAL);
		CHECK_EQ(info.lanes, 0);
		FAILS(try_load(&setup, &job.extent, 1), EINVAL);
	}
}

/* Two structs of any size, that start as the given ones do. */
static uint8_t *make_pair(const void *values, size_t value_size, uint64_t size)
{
	uint8_t *pair = own_memory(2 * size);

	for (size_t i = 0; i < 2; i++) {
		memcpy(pair + i * size, (const uint8_t *)values + i * value_size, value_size);
		memcpy(pair + i * size, &size, sizeof(size));
	}
	return pair;
}

static void walk_targets(const struct setup *setup, const struct tensor *two, uint64_t size)
{
	struct pinstage_tensors *tensors = open_tensors(two->path);
	uint8_t *targets = make_pair((struct pinstage_tensor_target[2]){ 0 },
				     sizeof(struct pinstage_tensor_target), size);
	struct pinstage_buffer *buffer;
	uint64_t count = 2;

	memset(targets + size, 0xff, size);
	OK(pinstage_tensors_select(tensors, NULL, 0, (void *)targets, &count));
	OK(pinstage_tensors_alloc(the_device(), tensors, (void *)targets, 2, 1, &buffer));
	own_buffer(buffer);
	OK(try_tensor_load(setup, tensors, (void *)targets, 2));
	CHECK_BUFFER(buffer, 0, two->bytes, two[0].size + two[1].size);
	targets[2 * size - 1] = 1;
	FAILS(try_tensor_load(setup, tensors, (void *)targets, 2), E2BIG);
	targets[size] += 8;
	FAILS(try_tensor_load(setup, tensors, (void *)targets, 2), EINVAL);
}

static void walk_sources(const struct setup *setup, uint64_t size)
{
	struct pinstage_buffer *buffer = make_buffer_holding("xy", 2);
	const struct pinstage_tensor_source two[] = {
		SOURCE(.name = "a", .dtype = "U8", .buffer = buffer, .offset = 1),
		SOURCE(.name = "b", .dtype = "U8", .buffer = buffer),
	};
	uint8_t *sources = make_pair(two, sizeof(*two), size);
	const char *path = make_scratch_path();
	struct pinstage_file *file = create_file(path);
	struct pinstage_transfer *transfer;
	const struct blob *saved;

	OK(pinstage_tensors_save(setup->queue, file, (void *)sources, 2, NULL, NULL, &transfer));
	own_transfer(transfer);
	OK(pinstage_file_commit(file, WAIT_LIMIT));
	saved = read_blob(path);
	CHECK_TEXT(saved->bytes + saved->size - 2, "yx");
	sources[2 * size - 1] = 1;
	FAILS(pinstage_tensors_save(setup->queue, create_file(path), (void *)sources, 2, NULL, NULL,
				    &transfer),
	      E2BIG);
}

TEST(sized, the_structs_of_tensors_may_be_newer)
{
	struct tensor two[] = { TENSOR("a", "U8", 3), TENSOR("b", "F32", 5) };
	const char *path = write_safetensors(make_scratch_path(), two, 2, NULL);
	const size_t options = sizeof(struct pinstage_tensors_options);
	struct pinstage_tensors *tensors;
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	FAILS(pinstage_tensors_open(&path, 1, make_newer(options, 1), &tensors), E2BIG);
	OK(pinstage_tensors_open(&path, 1, make_newer(options, 0), &tensors));
	own_tensors(tensors);
	FAILS(pinstage_tensors_select(tensors, NULL, 0, (struct pinstage_tensor_target[2]){ 0 },
				      &(uint64_t){ 2 }),
	      EINVAL);
	MENTIONS("struct_size");
	walk_targets(&setup, two, sizeof(struct pinstage_tensor_target) + EXTRA);
	walk_sources(&setup, sizeof(struct pinstage_tensor_source) + EXTRA);
}

/* The sizes are those of release 1.0. What lies after each struct must be neither read nor written.
 */
TEST(sized, the_structs_of_tensors_may_be_those_of_the_first_release)
{
	struct tensor two[] = { TENSOR("a", "U8", 3), TENSOR("b", "F32", 5) };
	const char *path = write_safetensors(make_scratch_path(), two, 2, "{`key`:`value`}");
	const struct pinstage_tensors_options options = { .struct_size = 16, .variant = "unread" };
	struct pinstage_metadata_info info = { .struct_size = 40, .raw = path };
	uint64_t targets[2 * 6 + 1] = { 48, [2 * 6] = 77 }, count = 2;
	struct pinstage_tensors *tensors;
	struct pinstage_buffer *buffer;
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	OK(pinstage_tensors_open(&path, 1, &options, &tensors));
	own_tensors(tensors);
	OK(pinstage_tensors_query_metadata(tensors, 0, &info));
	CHECK_TEXT(info.value, "value");
	CHECK(info.raw == path);
	OK(pinstage_tensors_select(tensors, NULL, 0, (void *)targets, &count));
	OK(pinstage_tensors_alloc(the_device(), tensors, (void *)targets, 2, 1, &buffer));
	own_buffer(buffer);
	OK(try_tensor_load(&setup, tensors, (void *)targets, 2));
	CHECK_BUFFER(buffer, 0, two->bytes, two[0].size + two[1].size);
	CHECK_EQ(targets[COUNT(targets) - 1], 77);
}
