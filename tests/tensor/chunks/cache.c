/* SPDX-License-Identifier: MIT */
/* These tests count what the cache of chunks decodes and holds. Each has a process of its own. */
#include "support/fault/inject.h"
#include "tensor/chunks/fixture.h"

#include <sys/wait.h>
#include <unistd.h>

/* The small queue has slots of 512 KiB. */
static const struct volume small_chunks = { .rank = 3,
					    .shape = { 64, 128, 192 },
					    .chunk_shape = { 32, 64, 48 } };
static const struct volume large_chunks = { .rank = 2,
					    .shape = { 1900, 1300 },
					    .chunk_shape = { 1000, 700 } };

TEST(chunk_cache, whole_chunks_that_fit_a_slot_do_not_pass_through_it)
{
	struct setup setup = make_setup(SMALL_QUEUE);

	check_box(&setup, open_table(store_table(&small_chunks)), &small_chunks, NULL);
	CHECK_EQ(cache_info().decodes, volume_chunk_count(&small_chunks));
	CHECK_EQ(cache_info().hits, 0);
}

TEST(chunk_cache, a_chunk_of_many_slots_is_decoded_once_and_is_not_kept)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	struct pinstage_tensors *tensors = open_table(store_table(&large_chunks));

	for (uint64_t loads = 1; loads <= 2; loads++) {
		check_box(&setup, tensors, &large_chunks, NULL);
		CHECK_EQ(cache_info().decodes, loads * volume_chunk_count(&large_chunks));
	}
}

TEST(chunk_cache, a_chunk_above_the_budget_is_decoded_once_and_alone)
{
	struct setup setup = make_setup(ONE_LANE);

	pinstage_chunk_cache_resize(KIB);
	check_box(&setup, open_table(store_table(&large_chunks)), &large_chunks, NULL);
	CHECK_EQ(cache_info().decodes, volume_chunk_count(&large_chunks));
	CHECK_LE(cache_info().peak_bytes, 2 * volume_chunk_bytes(&large_chunks));
}

TEST(chunk_cache, lanes_that_want_one_chunk_at_once_decode_it_once)
{
	const struct pinstage_slice *slices = SLICES({ 1, 30, 1 }, { 1, 60, 1 }, { 1, 40, 1 });
	struct pinstage_tensors *tensors = open_table(store_table(&small_chunks));
	struct setup setup = make_setup(SMALL_QUEUE);
	struct pinstage_transfer *loads[6];

	hold_io();
	for (size_t i = 0; i < COUNT(loads); i++)
		loads[i] = start_tensor_load(
			&setup, tensors,
			&TARGET(.slices = slices, .buffer = make_guarded_buffer(MIB)), 1);
	EVENTUALLY(io_requests_seen());
	pause_a_while();
	resume_io();
	for (size_t i = 0; i < COUNT(loads); i++)
		finish(loads[i]);
	CHECK_EQ(cache_info().decodes, 1);
	CHECK_EQ(cache_info().hits, COUNT(loads) - 1);
}

TEST(chunk_cache, it_keeps_the_latest_chunks_within_its_budget)
{
	const uint64_t budget = 4 * volume_chunk_bytes(&small_chunks);
	const struct pinstage_slice *thin = SLICES({ 0, 4, 21 }, { 0, 128, 1 }, { 0, 192, 1 });
	const struct pinstage_slice *corner = SLICES({ 0, 2, 1 }, { 0, 2, 1 }, { 0, 2, 1 });
	struct pinstage_tensors *tensors = open_table(store_table(&small_chunks));
	struct setup setup = make_setup(SMALL_QUEUE);
	uint64_t decodes;

	pinstage_chunk_cache_resize(budget);
	check_box(&setup, tensors, &small_chunks, thin);
	check_box(&setup, tensors, &small_chunks, corner);
	decodes = cache_info().decodes;
	check_box(&setup, tensors, &small_chunks, corner);
	CHECK_EQ(cache_info().decodes, decodes);
	CHECK_EQ(cache_info().budget, budget);
	CHECK_LE(budget / 2, cache_info().peak_bytes);
	CHECK_LE(cache_info().peak_bytes, budget);

	pinstage_chunk_cache_resize(budget / 2);
	EVENTUALLY(cache_info().bytes <= budget / 2); /* A lane may still hold its last chunk. */
	drop(tensors);
	EVENTUALLY(!cache_info().bytes);
}

TEST(chunk_cache, a_load_outlives_its_catalogue)
{
	struct pinstage_tensors *tensors = open_table(store_table(&small_chunks));
	struct pinstage_tensor_target target =
		TARGET(.slices = SLICES({ 5, 1, 1 }, { 6, 1, 1 }, { 7, 1, 1 }),
		       .buffer = make_guarded_buffer(2));
	uint16_t expected = volume_element(&small_chunks, NUMBERS(5, 6, 7));
	struct setup setup = make_setup(ONE_LANE);
	struct pinstage_transfer *load;

	hold_io();
	load = start_tensor_load(&setup, tensors, &target, 1);
	drop(tensors);
	resume_io();
	finish(load);
	CHECK_BUFFER(target.buffer, 0, &expected, 2);
}

static int load_in_child(const struct pinstage_tensors *tensors,
			 const struct pinstage_slice *slices)
{
	struct pinstage_device *host = open_device("host");
	struct setup setup = make_setup_on(host, ONE_LANE);
	uint16_t number = 0;
	struct pinstage_tensor_target target = TARGET(.slices = slices);

	return cache_info().bytes ||
	       pinstage_buffer_wrap_host(host, &number, sizeof(number), &target.buffer) ||
	       try_tensor_load(&setup, tensors, &target, 1) ||
	       number != volume_element(&small_chunks, NUMBERS(5, 6, 7)) ||
	       cache_info().decodes != 1;
}

TEST(chunk_cache, a_child_of_fork_starts_with_an_empty_one)
{
	const struct pinstage_slice *slices = SLICES({ 5, 1, 1 }, { 6, 1, 1 }, { 7, 1, 1 });
	struct pinstage_tensors *tensors;
	struct setup setup;
	pid_t child;
	int status;

	on_the_host_only();
	tensors = open_table(store_table(&small_chunks));
	setup = make_setup(ONE_LANE);
	check_box(&setup, tensors, &small_chunks, slices);
	drop(setup.queue);
	child = fork();
	if (!child)
		_exit(load_in_child(tensors, slices));
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);
}
