/* SPDX-License-Identifier: MIT */
/* Regions keep what they depend on alive, leak nothing, and do not survive fork(). */
#include "support/engine/setup.h"
#include "support/fault/inject.h"
#include "support/harness/usage.h"
#include "support/memory/region.h"

#include <pinstage/cuda.h>
#include <pinstage/opencl.h>
#include <sys/wait.h>

#define SIZE (2 * MIB + 3)

static void release_during_a_load(enum pinstage_origin origin, uint64_t *random)
{
	struct source source = make_source(origin, SIZE);
	struct sample *sample = make_sample(SIZE);
	struct pinstage_device *device = open_device(device_under_test());
	struct setup setup = make_setup_on(device, ONE_LANE);
	struct pinstage_region *region = make_region(&source, REGION_OPTIONS(.device = device));
	const uint8_t *data = pinstage_region_data(region);
	struct pinstage_extent extent =
		range(open_file(sample->path, 0), 0, wrap_region(region), 0, SIZE);
	void *objects[] = { device, setup.queue, region, extent.buffer };
	struct pinstage_transfer *transfer = start_load(&setup, &extent, 1);

	for (size_t left = COUNT(objects); left; left--) {
		size_t chosen = next_random(random) % left;

		drop(objects[chosen]);
		objects[chosen] = objects[left - 1];
	}
	finish(transfer);
	/* The transfer alone holds the region now, and may let go of it once it has ended. */
	if (source.memory)
		CHECK_BYTES(data, sample->bytes, SIZE);
}

static void outlive_the_region(void)
{
	struct source source = make_source(PINSTAGE_ORIGIN_ALLOCATED, SIZE);
	struct pinstage_region *region = make_region(&source, ATTACHED);
	struct pinstage_buffer *buffer = wrap_region(region);
	void *data;

	OK(pinstage_buffer_get_host(buffer, &data));
	CHECK(data == pinstage_region_data(region));
	CHECK_EQ(pinstage_buffer_size(buffer), SIZE);
	CHECK_EQ(device_info(pinstage_buffer_device(buffer)).backend, PINSTAGE_BACKEND_HOST);
	drop(region);
	CHECK_BUFFER(buffer, 0, source.bytes, SIZE);
	drop(buffer);
	CHECK_EQ(usage_now().mapped_bytes, 0);
}

TEST(region_lifetime, regions_their_buffers_and_devices_are_released_in_any_order)
{
	uint64_t random = 1;

	outlive_the_region();
	for (int round = 0; round < 4; round++) {
		size_t scope = scope_open();

		note_case("round %d", round);
		release_during_a_load(
			round % 2 ? PINSTAGE_ORIGIN_ADOPTED : PINSTAGE_ORIGIN_ALLOCATED, &random);
		scope_close(scope);
	}
}

static void use_in_child(const struct source *source, struct pinstage_region *region, void *data)
{
	struct pinstage_buffer *buffer;
	struct pinstage_region *other;

	if (source->origin == PINSTAGE_ORIGIN_ALLOCATED) {
		struct smaps place = smaps_of(data, source->size);

		CHECK(place.mapped >= source->size);
		CHECK_EQ(place.writable + place.resident, 0);
	}
	FAILS(try_region(source, ATTACHED, &other), ECHILD);
	if (source->file)
		FAILS(try_region(source, UNATTACHED, &other), ECHILD);
	FAILS(pinstage_region_create(&SIZED(pinstage_shape, .width = 1), &ATTACHED, &other),
	      ECHILD);
	FAILS(pinstage_region_attach(region, the_device()), ECHILD);
	FAILS(pinstage_region_query(region, &SIZED(pinstage_region_info, .bytes = 0)), ECHILD);
	FAILS(pinstage_region_query_pages(region, &SIZED(pinstage_page_info, .page_bytes = 0)),
	      ECHILD);
	FAILS(pinstage_buffer_wrap_region(region, &buffer), ECHILD);
	FAILS(pinstage_region_get_opencl(region, &(struct _cl_mem *){ NULL }), ECHILD);
	FAILS(pinstage_region_unmap_opencl(region, NULL), ECHILD);
	FAILS(pinstage_region_map_opencl(region, NULL, NULL), ECHILD);
	if (on_backend(PINSTAGE_BACKEND_CUDA))
		FAILS(pinstage_region_get_cuda(region, NULL, &(unsigned long long){ 0 }), ECHILD);
	pinstage_region_release(region);

	/* What is the child's own works, even memory that is a region of the parent's. */
	other = alloc_region(source->size, UNATTACHED);
	FAILS(pinstage_region_attach(other, the_device()), ECHILD);
	adopt_region(source->memory && !on_real_gpu() ? source->memory : map_private(source->size),
		     source->size, UNATTACHED);
}

TEST(region_lifetime, a_child_of_fork_cannot_use_a_region_and_lacks_its_allocated_memory)
{
	for (int origin = FIRST_ORIGIN; origin <= LAST_ORIGIN; origin++) {
		struct source source = make_source(origin, SIZE);
		struct pinstage_region *region = make_region(&source, ATTACHED);
		void *data = pinstage_region_data(region);
		pid_t child;
		int status;

		note_case("origin %d", origin);
		child = fork();
		if (child == 0) {
			use_in_child(&source, region, data);
			_exit(0);
		}
		CHECK_EQ(waitpid(child, &status, 0), child);
		CHECK_EQ(status, 0);
		check_device_reads(the_device(), region, source.bytes, SIZE);
	}
}

/* True if the failing allocation was reached. */
static bool use_while_short_of_memory(const struct source *source, unsigned nth)
{
	struct pinstage_device *device = the_device();
	struct pinstage_region_options options =
		REGION_OPTIONS(.label = "scarce", .device = device);
	struct pinstage_device *host = open_device("host");
	struct pinstage_region *region = NULL;
	struct pinstage_buffer *buffer = NULL;
	bool reached;
	int err;

	fail_allocation(nth);
	err = try_region(source, options, &region);
	CHECK(!err == (region != NULL));
	if (!err)
		err = pinstage_region_attach(region, host);
	if (!err)
		err = pinstage_region_query_pages(region,
						  &SIZED(pinstage_page_info, .page_bytes = 0));
	if (!err && !source->file)
		err = pinstage_buffer_wrap_region(region, &buffer);
	reached = allocation_failed();
	own_buffer(buffer);
	if (err) {
		FAILS(err, ENOMEM);
		CHECK(reached);
	}
	if (region)
		check_device_reads(the_device(), region, source->bytes, source->size);
	return reached;
}

TEST(region_lifetime, whichever_allocation_fails_a_region_is_right_or_enomem_and_leaks_nothing)
{
	for (int origin = FIRST_ORIGIN; origin <= LAST_ORIGIN; origin++) {
		struct source source = make_source(origin, 5001);
		struct usage before = { 0 };
		bool reached = true;
		unsigned nth;

		/* Round 0 fails nothing, and lets drivers start what they keep. */
		for (nth = 0; reached; nth++) {
			size_t scope = scope_open();

			note_case("origin %d, allocation %u", origin, nth);
			reached = use_while_short_of_memory(&source, nth);
			scope_close(scope);
			if (nth == 0)
				before = usage_now();
			check_usage_returns(before);
		}
		CHECK(nth > 2);
	}
}
