/* SPDX-License-Identifier: MIT */
/* What a loader holds depends neither on the size of its data set nor on how long it has run. */
#include "support/device/standin.h"
#include "support/harness/usage.h"
#include "support/loader/fixture.h"

#include <malloc.h>

#define DEVICE_BYTES (4 * MIB)

#ifdef __SANITIZE_ADDRESS__
size_t __sanitizer_get_current_allocated_bytes(void);
#endif

static int64_t bytes_held(void)
{
#ifdef __SANITIZE_ADDRESS__
	const size_t heap = __sanitizer_get_current_allocated_bytes();
#else
	const struct mallinfo2 info = mallinfo2();
	const size_t heap = info.uordblks + info.hblkhd;
#endif

	return (int64_t)heap + usage_now().mapped_bytes;
}

/* Transfers come and go meanwhile, and real drivers grow pools of their own. */
static int64_t allowance(void)
{
	return on_real_gpu() ? 8 * MIB : 128 * KIB;
}

static int64_t held_by_a_loader(const struct setup *setup, uint64_t records)
{
	size_t scope = scope_open();
	struct pinstage_field field = FIELD(.record_bytes = 2);
	struct loader_fixture fixture;
	int64_t held;

	add_file(&field, make_sparse_sample(2 * records));
	fixture = make_loader_fixture(setup, &field, 1, SHUFFLED(.batch_size = 16, .prefetch = 2));
	check_next(&fixture, 0, 0, 5);
	held = bytes_held();
	scope_close(scope);
	return held;
}

/* One bit for each record would come to 112 MB more. */
static void grow_tenfold(const struct setup *setup)
{
	int64_t fewer;

	note_case("ten times the records");
	/* Drivers start what they keep. */
	held_by_a_loader(setup, 1000);
	fewer = held_by_a_loader(setup, 100000000);
	CHECK_LE(held_by_a_loader(setup, 1000000000), fewer + allowance());
}

static void run_two_epochs(const struct setup *setup)
{
	const uint64_t batch_size = 8, records = 8192, warm_up = 50;
	struct pinstage_field field = make_field(4 * KIB, records);
	struct loader_fixture fixture = make_loader_fixture(
		setup, &field, 1,
		LOADER(.flags = PINSTAGE_LOADER_SHUFFLE | PINSTAGE_LOADER_ENDLESS,
		       .batch_size = batch_size, .prefetch = 2));
	int64_t early;

	note_case("two epochs");
	check_next(&fixture, 0, 0, warm_up);
	early = bytes_held();
	check_rest_of_epoch(&fixture, 0, warm_up * batch_size);
	check_rest_of_epoch(&fixture, 1, 0);
	CHECK_LE(bytes_held(), early + allowance());
	CHECK_LE(queue_info(setup->queue).pinned_bytes, MIB);
	CHECK_EQ(loader_info(&fixture).pinned_bytes, 0);
}

TEST(loader_memory, it_is_the_same_for_ten_times_the_records_and_flat_over_two_epochs)
{
	struct setup setup;

	if (standin())
		standin()->set_memory(DEVICE_BYTES);
	setup = make_setup(ONE_LANE);
	grow_tenfold(&setup);
	run_two_epochs(&setup);
}
