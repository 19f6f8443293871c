/* SPDX-License-Identifier: MIT */
/* Many small extents, scattered by loads and gathered by saves, against a reference loop. */
#include "support/engine/scatter.h"
#include "support/device/native.h"
#include "support/memory/mappings.h"

#define VECTOR UINT64_C(16) /* the most that a thread of a kernel moves at once */

static const struct mix ranges = { .length = 300, .rows = 1, .planes = 1 };

/* Past a gap of at least so much. */
static uint64_t next_at(uint64_t used, uint64_t gap, uint64_t misalignment)
{
	return round_up_to(used + gap, VECTOR) + misalignment % VECTOR;
}

static void add_misaligned(struct scatter *scatter, uint64_t length, uint64_t file_gap,
			   uint64_t in_file, uint64_t in_buffer)
{
	scatter_add(scatter, 0, 0,
		    range(NULL, next_at(scatter->files[0].used, file_gap, in_file), NULL,
			  next_at(scatter->stores[0].used, 1, in_buffer), length));
}

static void move_short_ranges(const struct setup *setup, bool saving, uint64_t file_gap)
{
	static const uint64_t lengths[] = { 1,	2,  3,	4,  5,	 7,   8,   9,	 15,   16,  17,
					    31, 32, 33, 48, 255, 256, 257, 4095, 4096, 4113 };
	const uint64_t count = COUNT(lengths) * VECTOR * VECTOR;
	size_t scope = scope_open();
	struct scatter *scatter =
		make_simple_scatter(setup, saving, count, 4 * MIB + count * file_gap, 4 * MIB);

	for (uint64_t i = 0; i < count; i++)
		add_misaligned(scatter, lengths[i / (VECTOR * VECTOR)], file_gap, i / VECTOR, i);
	scatter_run(scatter);
	scope_close(scope);
}

/* Each among enough short ones that it shares their launch. */
static void move_long_ranges(const struct setup *setup, bool saving)
{
	static const uint64_t lengths[] = { 16383, 16384, 16385, 32769, 70001, 300000, MIB + 17 };
	static const uint64_t pairs[][2] = { { 0, 0 }, { 5, 5 }, { 0, 8 }, { 4, 0 },
					     { 2, 0 }, { 0, 1 }, { 15, 6 } };
	const uint64_t company = 40, count = COUNT(lengths) * COUNT(pairs);
	size_t scope = scope_open();
	struct scatter *scatter =
		make_simple_scatter(setup, saving, count * (company + 1), 11 * MIB, 11 * MIB);

	for (uint64_t i = 0; i < count; i++) {
		const uint64_t *pair = pairs[i / COUNT(lengths)];

		for (uint64_t j = 0; j < company; j++)
			add_misaligned(scatter, 1 + j, 0, i + j, j);
		add_misaligned(scatter, lengths[i % COUNT(lengths)], 0, pair[0], pair[1]);
	}
	scatter_run(scatter);
	scope_close(scope);
}

/* Neighbours that share a read keep their distance in a slot, and others are packed. */
TEST(scatter, ranges_of_any_length_move_exactly_at_every_alignment_of_both_ends)
{
	struct setup setup = make_setup(DEFAULT_QUEUE);

	for (int saving = 0; saving < 2; saving++) {
		move_short_ranges(&setup, saving, 0);
		move_short_ranges(&setup, saving, 1100);
		move_long_ranges(&setup, saving);
	}
}

TEST(scatter, a_million_extents_in_shuffled_order_load_and_save_in_one_transfer)
{
	const uint64_t count = 1000000;
	struct setup setup = make_setup(DEFAULT_QUEUE);

	for (int saving = 0; saving < 2; saving++) {
		size_t scope = scope_open();

		scatter_run(make_even_scatter(&setup, saving, count, 13, 0, 4));
		scope_close(scope);
	}
}

/* A store to each group, so that a whole one can be checked while the rest are on their way. */
static void await_groups(const struct setup *setup)
{
	const uint32_t groups = 6;
	struct scatter *scatter = make_scatter(setup, false, 6000);
	struct pinstage_transfer *transfer;

	scatter_add_file(scatter, MIB);
	for (uint32_t i = 0; i < groups; i++)
		scatter_add_store(scatter, store_of(alloc_buffer(the_device(), 128 * KIB)));
	scatter_fill(scatter, ranges);
	for (uint64_t i = 0; i < scatter->count; i++)
		for (uint32_t group = 1; group <= groups; group++)
			if (scatter->extents[i].buffer == scatter->stores[group - 1].store.buffer)
				scatter->extents[i].group = group;
	transfer = scatter_start(scatter);
	for (uint32_t group = 1; group <= groups; group++) {
		OK(pinstage_transfer_wait_group(transfer, group, WAIT_LIMIT));
		CHECK_STORE(scatter->stores[group - 1].store);
	}
	scatter_finish(scatter, transfer);
}

/* A kernel that wrote back a neighbouring byte as it had found it would undo another's work. */
static void interleave_transfers(const struct setup *setup)
{
	struct scatter *load = make_even_scatter(setup, false, 24000, 7, 0, 0);
	struct scatter *save = make_even_scatter(setup, true, 6000, 7, 0, 2);
	struct pinstage_transfer *transfers[12];
	const uint64_t shares = COUNT(transfers) / 2;

	for (uint64_t i = 0; i < shares; i++) {
		uint64_t loads = load->count / shares, saves = save->count / shares;

		transfers[2 * i] = start_load(setup, load->extents + i * loads, loads);
		transfers[2 * i + 1] = start_save(setup, save->extents + i * saves, saves);
	}
	for (size_t i = 0; i < COUNT(transfers); i++)
		CHECK_EQ(finish(transfers[i]).fallbacks, 0);
	scatter_check(load);
	scatter_check(save);
}

TEST(scatter, interleaved_groups_and_concurrent_transfers_do_not_disturb_each_other)
{
	for_each_engine(SMALL_QUEUE, await_groups);
	for_each_engine(SMALLEST_QUEUE, await_groups);
	for_each_engine(SMALL_QUEUE, interleave_transfers);
	for_each_engine(SMALLEST_QUEUE, interleave_transfers);
}

static void precede_work(const struct setup *setup)
{
	struct side_stream side = native()->make_stream(the_device());
	struct scatter *load = make_even_scatter(setup, false, 8000, 100, 0, 3);
	struct scatter *save = make_even_scatter(setup, true, 8000, 100, 0, 3);
	const struct store *loaded = &load->stores[0].store;
	const struct sample *saved = save->files[0].sample;
	uint8_t *result = make_pinned(loaded->size);
	struct pinstage_transfer *transfer = scatter_start(load);

	OK(pinstage_transfer_precede(transfer, side.stream, WAIT_LIMIT));
	OK(pinstage_buffer_read(loaded->buffer, 0, result, loaded->size, side.stream));
	native()->finish(&side);
	CHECK_BYTES(result, loaded->bytes, loaded->size);

	transfer = scatter_start(save);
	OK(pinstage_transfer_precede(transfer, side.stream, WAIT_LIMIT));
	native()->fill(&side, save->stores[0].store.buffer, 0);
	finish(transfer);
	native()->finish(&side);
	CHECK_SAMPLE(saved, 0, saved->bytes, saved->size);
}

TEST(scatter, work_on_a_stream_that_a_transfer_precedes_comes_after_its_kernels)
{
	for_each_engine(SMALL_QUEUE, precede_work);
}
