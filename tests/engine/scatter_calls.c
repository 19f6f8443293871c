/* SPDX-License-Identifier: MIT */
/* What many small extents cost in calls, and what happens when the kernel is not to be had. */
#include "support/device/standin.h"
#include "support/engine/scatter.h"
#include "support/fault/inject.h"

#include <stdatomic.h>

#define RANGES UINT64_C(4000)
#define LENGTH UINT64_C(100)

/* Far fewer than the ranges, and with room for any way of cutting a few slots' worth. */
#define FEW 20

static _Atomic uint64_t bytes_asked;

static void count_bytes(struct io_request *request)
{
	bytes_asked += request->length;
}

static struct pinstage_transfer_info run_counted(const struct scatter *scatter)
{
	bytes_asked = 0;
	intercept_io(count_bytes);
	return scatter_run(scatter);
}

static void count_requests(const struct setup *setup)
{
	for (int saving = 0; saving < 2; saving++) {
		run_counted(make_even_scatter(setup, saving, RANGES, LENGTH, 0, 5));
		CHECK_LE(io_requests_seen(), FEW);
		CHECK_EQ(bytes_asked, RANGES * LENGTH);
	}
	run_counted(make_even_scatter(setup, false, RANGES / 4, LENGTH, KIB, 5));
	CHECK_LE(io_requests_seen(), FEW);

	run_counted(make_even_scatter(setup, false, RANGES / 4, LENGTH, 4 * KIB, 5));
	CHECK_EQ(bytes_asked, RANGES / 4 * LENGTH);
	run_counted(make_even_scatter(setup, true, RANGES, LENGTH, 1, 5));
	CHECK_EQ(bytes_asked, RANGES * LENGTH);
}

static void read_an_immutable_file(const struct setup *base)
{
	struct setup setup = *base;
	struct scatter *scatter = make_even_scatter(&setup, false, RANGES, LENGTH, 2 * KIB, 5);

	run_counted(scatter);
	CHECK_EQ(io_requests_seen(), RANGES);

	setup.file_flags = PINSTAGE_FILE_IMMUTABLE;
	scatter = make_even_scatter(&setup, false, RANGES, LENGTH, 2 * KIB, 5);
	CHECK_EQ(run_counted(scatter).buffered_bytes, RANGES * LENGTH);
	run_counted(scatter);
	CHECK_EQ(io_requests_seen(), 0);

	scatter = make_even_scatter(&setup, false, RANGES, LENGTH, 2 * KIB, 5);
	note_more(", with no room for a mapping");
	limit_mappings(MIB);
	CHECK_EQ(run_counted(scatter).fallbacks, 0);
	CHECK_EQ(io_requests_seen(), RANGES);
}

TEST(scatter_calls, neighbours_share_a_read_or_write_and_an_immutable_file_soon_needs_none)
{
	for_each_engine(ONE_LANE, count_requests);
	for_each_engine(ONE_LANE, read_an_immutable_file);
}

struct calls {
	uint64_t in, out, other_copies, launches;
};

static struct calls calls_since(struct calls before)
{
	uint64_t (*of)(const char *) = standin()->calls_of;

	return (struct calls){
		.in = of("cuMemcpyHtoDAsync") - before.in,
		.out = of("cuMemcpyDtoHAsync") - before.out,
		.other_copies =
			of("cuMemcpy3DAsync") + of("cuMemcpyDtoDAsync") - before.other_copies,
		.launches = of("cuLaunchKernel") - before.launches,
	};
}

static struct calls calls_for(const struct scatter *scatter, uint64_t fallbacks)
{
	struct calls calls = calls_since((struct calls){ 0 });

	CHECK_EQ(finish(scatter_start(scatter)).fallbacks, fallbacks);
	calls = calls_since(calls);
	scatter_check(scatter);
	return calls;
}

static struct scatter *make_scattered(const struct setup *setup, bool saving)
{
	return make_even_scatter(setup, saving, RANGES, LENGTH, 0, 5);
}

static void count_copies(const struct setup *setup)
{
	for (int saving = 0; saving < 2; saving++) {
		struct calls calls = calls_for(make_scattered(setup, saving), 0);

		CHECK(calls.launches > 0);
		CHECK_LE(calls.launches, FEW);
		CHECK_EQ(calls.in, calls.launches);
		CHECK_EQ(calls.out, saving ? calls.launches : 0);
		CHECK_EQ(calls.other_copies, 0);
	}
}

TEST(scatter_calls, a_slot_is_one_copy_and_one_launch_of_a_kernel_that_is_loaded_with_a_queue)
{
	struct setup setup;
	struct calls calls;

	require_standin();
	setup = make_setup(SMALL_QUEUE);
	CHECK_EQ(standin()->calls_of("cuModuleLoadData"), 1);
	CHECK_EQ(calls_for(make_even_scatter(&setup, false, 5, LENGTH, 0, 5), 0).launches, 0);
	calls = calls_for(make_even_scatter(&setup, false, RANGES, LENGTH, 0, 0), 0);
	CHECK_EQ(calls.launches, 0);
	CHECK_LE(calls.in, FEW);

	for_each_engine(SMALL_QUEUE, count_copies);
	CHECK_EQ(standin()->calls_of("cuModuleLoadData"), 1);
}

TEST(scatter_calls, very_many_small_ranges_share_copies_even_beside_one_that_outweighs_them)
{
	const uint64_t small = 1100, large = 300 * MIB;
	const uint64_t size = small * 2 * LENGTH + large;
	struct scatter *scatter;
	struct setup setup;

	require_standin();
	setup = make_setup(DEFAULT_QUEUE);
	scatter = make_simple_scatter(&setup, false, small + 1, size, size);
	for (uint64_t i = 0; i <= small; i++)
		scatter_add(scatter, 0, 0,
			    (struct pinstage_extent){ .struct_size = sizeof(struct pinstage_extent),
						      .file_offset = i * LENGTH,
						      .buffer_offset = 2 * i * LENGTH,
						      .length = i < small ? LENGTH : large });
	CHECK_LE(calls_for(scatter, 0).in, small / 2);
}

TEST(scatter_calls, no_kernel_touches_a_buffer_in_a_way_that_its_flags_forbid)
{
	struct setup setup;

	require_standin();
	setup = make_setup(SMALL_QUEUE);
	for (int saving = 0; saving < 2; saving++) {
		uint64_t flags = saving ? PINSTAGE_MEMORY_DEVICE_WRITE_ONLY
					: PINSTAGE_MEMORY_DEVICE_READ_ONLY;
		struct scatter *scatter = make_scatter(&setup, saving, 200);

		scatter_add_file(scatter, MIB);
		scatter_add_store(scatter, store_of(create_buffer(SHAPE(.width = MIB),
								  MEMORY(.flags = flags))));
		scatter_fill(scatter, (struct mix){ .length = LENGTH });
		CHECK_EQ(calls_for(scatter, 0).launches, 0);
	}
}

/* The kernel is loaded with a device's first queue, and the staging buffer made at first need. */
static void scatter_while_a_call_fails(bool saving, const char *function, bool with_the_queue)
{
	size_t scope = scope_open();
	struct scatter *scatter;
	struct setup setup;

	if (with_the_queue)
		standin()->fail(function, 1, STANDIN_FAIL_ONCE);
	setup = make_setup(ONE_LANE);
	scatter = make_even_scatter(&setup, saving, 200, LENGTH, 0, 5);
	note_more(", %s fails", function);
	if (!with_the_queue)
		standin()->fail(function, 1, STANDIN_FAIL_ONCE);
	CHECK_EQ(calls_for(scatter, PINSTAGE_FALLBACK_KERNEL).launches, 0);
	CHECK(standin()->recover());
	scope_close(scope);
	release_the_device();
}

TEST(scatter_calls, without_its_kernel_each_range_is_a_copy_and_the_report_says_so)
{
	require_standin();
	for (int saving = 0; saving < 2; saving++) {
		scatter_while_a_call_fails(saving, "cuModuleLoadData", true);
		scatter_while_a_call_fails(saving, "cuModuleGetFunction", true);
		scatter_while_a_call_fails(saving, "cuMemAlloc", false);
	}
}

static void fail_launches(const struct setup *setup)
{
	for (int i = 0; i < 4; i++) {
		enum standin_failure failure = i / 2 ? STANDIN_FAIL_STICKY : STANDIN_FAIL_ONCE;
		struct scatter *scatter = make_scattered(setup, i % 2);

		standin()->fail("cuLaunchKernel", 2, failure);
		FAILS(pinstage_transfer_wait(scatter_start(scatter), WAIT_LIMIT), EIO);
		MENTIONS(i / 2 ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "CUDA_ERROR_UNKNOWN");
		CHECK_EQ(standin()->copies_in_flight(), 0);
		CHECK(standin()->recover());
		scatter_run(scatter);
	}
}

TEST(scatter_calls, a_launch_that_fails_ends_the_transfer_with_the_drivers_code)
{
	require_standin();
	for_each_engine(SMALLEST_QUEUE, fail_launches);
}
