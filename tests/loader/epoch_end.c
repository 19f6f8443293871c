/* SPDX-License-Identifier: MIT */
/* The end of an epoch across ranks, for every small size and from every position. */
#include "support/loader/fixture.h"

#include <inttypes.h>

#define MAX_LENGTH 14
#define MAX_WORLD 4
#define MAX_BATCH 3
#define EPOCH 3

/* All ranks of one set of options, and what each position has been seen to lead to. */
struct world {
	struct loader_fixture ranks[MAX_WORLD];
	uint64_t size, batch_size, length;
	uint8_t *const *states; /* at each position */
	uint64_t counts[MAX_LENGTH][MAX_WORLD];
};

/* The fewest steps in which every rank has from 1 to batch_size records, or -1 if there are none.
 */
static int64_t count_fewest_steps(const struct world *world, uint64_t records)
{
	for (uint64_t steps = 0; steps <= records; steps++)
		if (steps * world->size <= records &&
		    records <= steps * world->size * world->batch_size)
			return (int64_t)steps;
	return -1;
}

/* Takes a batch on each rank, and gives the position that they have come to. */
static uint64_t take_step(struct world *world, uint64_t start, uint64_t *index)
{
	uint64_t position = start;

	for (uint64_t rank = 0; rank < world->size; rank++) {
		struct pinstage_batch *batch = take(&world->ranks[rank]);
		struct pinstage_batch_info info = batch_info(batch);
		uint64_t *before = &world->counts[start][rank];

		CHECK(info.count >= 1 && info.count <= world->batch_size && !info.padding);
		CHECK(!*before || *before == info.count);
		CHECK(info.epoch == EPOCH && (!rank || info.index == *index));
		CHECK_LE(position + info.count, world->length);
		for (uint64_t i = 0; i < info.count; i++)
			CHECK_EQ(info.records[i], model_record_at(world->ranks, EPOCH, position++));
		*before = info.count;
		*index = info.index;
		OK(pinstage_batch_put(batch, NULL));
	}
	for (uint64_t rank = 0; rank < world->size; rank++)
		CHECK_BYTES(saved_state(&world->ranks[rank]), world->states[position],
			    PINSTAGE_LOADER_STATE_BYTES);
	return position;
}

static void check_refusal(int result)
{
	FAILS(result, EINVAL);
	MENTIONS("drop_last");
	MENTIONS("padding");
	MENTIONS("PINSTAGE_LOADER_PAD_REMAINDER");
}

static void resume_at(struct world *world, uint64_t position)
{
	const uint64_t left = world->length - position, step = world->size * world->batch_size;
	const int64_t fewest = count_fewest_steps(world, left);
	const uint64_t steps = fewest < 0 ? left / step : (uint64_t)fewest;
	uint64_t short_steps = 0, index = 0;

	if (fewest < 0 && !(world->ranks->options.flags & PINSTAGE_LOADER_SHUFFLE)) {
		check_refusal(try_restore(world->ranks, world->states[position]));
		return;
	}
	for (uint64_t rank = 0; rank < world->size; rank++) {
		OK(try_restore(&world->ranks[rank], world->states[position]));
		CHECK_EQ(loader_info(&world->ranks[rank]).batches_left, steps);
	}
	for (uint64_t i = 0; i < steps; i++) {
		const uint64_t start = position, least = i ? index + 1 : 0;

		position = take_step(world, start, &index);
		short_steps += position - start < step;
		CHECK_LE(least, index);
	}
	CHECK_EQ(loader_info(world->ranks).batches_left, 0);
	CHECK_LE(world->length - position, fewest < 0 ? world->size - 1 : 0);
	CHECK_LE(short_steps, left % step >= world->size ? 1 : 2);
}

static void seek_to_each_batch(struct world *world)
{
	const uint64_t batches = loader_info(world->ranks).batches;
	uint64_t position = 0, index = 0;

	for (uint64_t wanted = 0; wanted <= batches; wanted++) {
		for (uint64_t rank = 0; rank < world->size; rank++)
			OK(pinstage_loader_seek(world->ranks[rank].loader, EPOCH, wanted));
		CHECK_BYTES(saved_state(world->ranks), world->states[position],
			    PINSTAGE_LOADER_STATE_BYTES);
		if (wanted < batches) {
			position = take_step(world, position, &index);
			CHECK_EQ(index, wanted);
		}
	}
	if (world->ranks->options.flags & PINSTAGE_LOADER_ENDLESS)
		check_next(world->ranks, EPOCH + 1, 0, 1);
}

static void run_world(const struct setup *setup, const struct pinstage_field *field,
		      struct pinstage_loader_options options, uint8_t *const *states)
{
	struct world world = { .size = options.world,
			       .batch_size = options.batch_size,
			       .length = options.order ? options.order_count : model_records(field),
			       .states = states };

	if (count_fewest_steps(&world, world.length) < 0 &&
	    !(options.flags & PINSTAGE_LOADER_SHUFFLE)) {
		check_refusal(try_loader(setup, field, 1, options));
		return;
	}
	if (world.length % 2 && world.length >= world.size)
		options.flags |= PINSTAGE_LOADER_ENDLESS;
	for (; options.rank < options.world; options.rank++)
		world.ranks[options.rank] = make_loader_fixture(setup, field, 1, options);
	for (uint64_t position = 0; position <= world.length; position++)
		resume_at(&world, position);
	seek_to_each_batch(&world);
}

/* Every third length is that of an order of the caller's. */
static void run_length(const struct setup *setup, uint64_t length, uint64_t flags)
{
	static const uint64_t order[MAX_LENGTH] = { 4, 4, 0, 2, 1, 0, 3, 1, 2, 4, 3, 0, 0, 1 };
	struct pinstage_field field = make_field(2, length % 3 ? length : 5);
	struct pinstage_loader_options options =
		LOADER(.flags = flags, .prefetch = 2, .order = length % 3 ? NULL : order,
		       .order_count = length % 3 ? 0 : length);
	struct loader_fixture single = make_loader_fixture(setup, &field, 1, options);
	uint8_t *states[MAX_LENGTH + 1];

	for (uint64_t position = 0; position <= length; position++) {
		OK(pinstage_loader_seek(single.loader, EPOCH, position));
		states[position] = saved_state(&single);
	}
	for (options.world = 1; options.world <= MAX_WORLD; options.world++) {
		for (options.batch_size = 1; options.batch_size <= MAX_BATCH;
		     options.batch_size++) {
			size_t scope = scope_open();

			note_case("%" PRIu64 " records, %u ranks, batches of %" PRIu64, length,
				  options.world, options.batch_size);
			run_world(setup, &field, options, states);
			scope_close(scope);
		}
	}
}

static void run_each_length(uint64_t flags)
{
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	for (uint64_t length = 0; length <= MAX_LENGTH; length++)
		run_length(&setup, length, flags);
}

TEST(loader_tail, ranks_share_an_unshuffled_epoch_exactly_or_are_refused)
{
	run_each_length(0);
}

TEST(loader_tail, ranks_share_a_shuffled_epoch_exactly_wherever_that_is_possible)
{
	run_each_length(PINSTAGE_LOADER_SHUFFLE);
}
