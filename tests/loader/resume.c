/* SPDX-License-Identifier: MIT */
/* Going on from a saved state. */
#include "support/loader/fixture.h"

#include <inttypes.h>

#define RECORDS 100
#define SEED 11
#define EPOCH 4

static void resume_after_three_batches(const struct setup *setup,
				       const struct pinstage_field *field, uint64_t flags)
{
	struct pinstage_loader_options options =
		LOADER(.flags = flags | PINSTAGE_LOADER_SHUFFLE, .seed = SEED, .epoch = EPOCH,
		       .batch_size = 6, .prefetch = 4);
	struct loader_fixture first = make_loader_fixture(setup, field, 1, options), second;
	const uint8_t *start = saved_state(&first), *state;

	note_case("flags %" PRIu64, flags);
	check_next(&first, EPOCH, 0, 2);
	own_batch(take(&first));
	pause_a_while();
	state = saved_state(&first);
	options.epoch = 0;
	second = make_loader_fixture(setup, field, 1, options);
	OK(try_restore(&second, state));
	CHECK_BYTES(saved_state(&second), state, PINSTAGE_LOADER_STATE_BYTES);
	CHECK_EQ(loader_info(&second).batches_left, 17 - 3);
	check_rest_of_epoch(&second, EPOCH, 18);

	note_more(", at the end of the epoch");
	OK(try_restore(&first, saved_state(&second)));
	check_rest_of_epoch(&first, EPOCH, RECORDS);
	if (flags & PINSTAGE_LOADER_ENDLESS)
		check_next(&first, EPOCH + 1, 0, 2);

	note_more(", and back to the start");
	OK(try_restore(&first, start));
	check_next(&first, EPOCH, 0, 2);
}

/* Each rank goes on from the state, if there is one, and all must come to the same. */
static const uint8_t *run_world(const struct setup *setup, const struct pinstage_field *field,
				struct pinstage_loader_options options, const uint8_t *state,
				uint64_t position, uint64_t batches)
{
	const uint8_t *reached = NULL;

	for (; options.rank < options.world; options.rank++) {
		struct loader_fixture fixture = make_loader_fixture(setup, field, 1, options);

		note_case("flags %" PRIu64 ", from %" PRIu64 " as rank %u of %u", options.flags,
			  position, options.rank, options.world);
		if (state)
			OK(try_restore(&fixture, state));
		check_next(&fixture, EPOCH, position, batches);
		if (!reached)
			reached = saved_state(&fixture);
		CHECK_BYTES(saved_state(&fixture), reached, PINSTAGE_LOADER_STATE_BYTES);
		check_rest_of_epoch(&fixture, EPOCH,
				    position + batches * options.world * options.batch_size);
		if (options.flags & PINSTAGE_LOADER_ENDLESS)
			check_next(&fixture, EPOCH + 1, 0, 1);
		drop(fixture.loader);
	}
	return reached;
}

/* No step divides the position that the world before it has come to. */
static void resume_in_other_worlds(const struct setup *setup, const struct pinstage_field *field,
				   struct pinstage_loader_options options)
{
	static const struct {
		uint32_t world;
		uint64_t batch_size, batches;
	} runs[] = { { 3, 5, 2 }, { 2, 4, 3 }, { 1, 7, 5 }, { 4, 3, 0 } };
	size_t scope = scope_open();
	const uint8_t *state = NULL;
	uint64_t position = 0;

	options.epoch = EPOCH;
	options.prefetch = 2;
	for (size_t i = 0; i < COUNT(runs); i++) {
		options.world = runs[i].world;
		options.batch_size = runs[i].batch_size;
		state = run_world(setup, field, options, state, position, runs[i].batches);
		position += runs[i].world * runs[i].batch_size * runs[i].batches;
	}
	scope_close(scope);
}

TEST(loader_resume, a_state_counts_only_taken_batches_and_suits_any_world_and_batch_size)
{
	struct pinstage_field field = make_field(12, RECORDS);
	struct setup setup = make_setup(ONE_LANE);
	uint64_t order[RECORDS + 10];

	resume_after_three_batches(&setup, &field, 0);
	resume_after_three_batches(&setup, &field, PINSTAGE_LOADER_ENDLESS);
	for (size_t i = 0; i < COUNT(order); i++)
		order[i] = i * 14 % RECORDS;
	resume_in_other_worlds(&setup, &field, LOADER(.flags = PINSTAGE_LOADER_PAD_REMAINDER));
	resume_in_other_worlds(&setup, &field,
			       SHUFFLED(.order = order, .order_count = COUNT(order)));
	resume_in_other_worlds(
		&setup, &field,
		LOADER(.flags = PINSTAGE_LOADER_SHUFFLE | PINSTAGE_LOADER_ENDLESS, .seed = SEED));
}
