/* SPDX-License-Identifier: MIT */
/* Structs from programs that were built against older and newer headers. */
#include "support/scope.h"
#include "support/setup.h"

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

/* A struct that ends early, and is followed by bytes that must be neither read nor written. */
static void *make_older(const void *value, uint64_t kept, size_t size)
{
	void *copy = memcpy(make_filled(0xff, size), value, kept);

	return memcpy(copy, &kept, sizeof(kept));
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
	FAILS(pinstage_region_alloc_pitched(shape, NULL, &region), errnum);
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

TEST(sized, longer_options_are_taken_only_if_the_rest_is_zero)
{
	try_newer_options(0, 0);
	try_newer_options(1, E2BIG);
}

TEST(sized, an_array_of_extents_is_walked_by_their_struct_size)
{
	const size_t sizes[] = { offsetof(struct pinstage_extent, rows),
				 sizeof(struct pinstage_extent) + EXTRA };
	struct setup setup = make_setup(SMALL_QUEUE);

	for (size_t i = 0; i < COUNT(sizes); i++) {
		struct job job = make_load(&setup, 300);
		uint8_t *array = own_memory(3 * sizes[i]);

		note_case("extents of %zu bytes", sizes[i]);
		for (uint64_t n = 0; n < 3; n++) {
			struct pinstage_extent extent =
				range(job.extent.file, 100 * n, job.extent.buffer, 100 * n, 100);

			extent.struct_size = sizes[i];
			memcpy(array + n * sizes[i], &extent,
			       offsetof(struct pinstage_extent, rows));
		}
		finish(start_load(&setup, (void *)array, 3));
		CHECK_LOADED(job);
		if (sizes[i] > sizeof(struct pinstage_extent)) {
			array[3 * sizes[i] - 1] = 1;
			FAILS(try_load(&setup, (void *)array, 3), E2BIG);
		}
	}
}

TEST(sized, a_struct_is_neither_read_nor_written_past_its_size)
{
	const size_t kept = offsetof(struct pinstage_queue_info, max_lanes);
	struct pinstage_queue_info blank = { 0 }, *older = make_older(&blank, kept, sizeof(blank));
	struct pinstage_queue_info *newer = make_newer(sizeof(blank), 0);
	struct pinstage_queue *queue;

	OK(pinstage_queue_create(the_device(),
				 make_older(&SMALL_QUEUE,
					    offsetof(struct pinstage_queue_options, engine),
					    sizeof(struct pinstage_queue_options)),
				 &queue));
	OK(pinstage_queue_query(own_queue(queue), older));
	CHECK_EQ(older->struct_size, kept);
	CHECK_EQ(older->lanes, 1);
	CHECK_BYTES(&older->max_lanes, make_filled(0xff, sizeof(blank)), sizeof(blank) - kept);

	OK(pinstage_queue_query(queue, newer));
	CHECK_EQ(newer->struct_size, sizeof(blank) + EXTRA);
	CHECK_LE(newer->pinned_bytes, SMALL_QUEUE.max_pinned_bytes);
	CHECK_BYTES(newer + 1, own_memory(EXTRA), EXTRA);

	FAILS(pinstage_queue_query(queue, &blank), EINVAL);
	MENTIONS("struct_size");
	FAILS(pinstage_queue_create(the_device(), &(struct pinstage_queue_options){ 0 }, &queue),
	      EINVAL);
	MENTIONS("struct_size");
}
