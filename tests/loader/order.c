/* SPDX-License-Identifier: MIT */
/* Which records go to which batch of which rank. */
#include "support/loader/fixture.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define DROP PINSTAGE_LOADER_DROP_REMAINDER
#define PAD PINSTAGE_LOADER_PAD_REMAINDER
#define ENDLESS PINSTAGE_LOADER_ENDLESS
#define SHUFFLE PINSTAGE_LOADER_SHUFFLE

/* Appends a digit for each record, a "+" before each that is padding, a space for each batch. */
static char *spell_epoch(const struct loader_fixture *fixture, char *text)
{
	for (uint64_t left = loader_info(fixture).batches; left; left--) {
		struct pinstage_batch *batch = own_batch(take(fixture));
		struct pinstage_batch_info info = batch_info(batch);

		for (uint64_t i = 0; i < info.count; i++)
			text += sprintf(text, "%s%" PRIu64,
					i + info.padding >= info.count ? "+" : "", info.records[i]);
		*text++ = ' ';
		drop(batch);
	}
	return text;
}

static void deal_ten_records(const struct setup *setup)
{
	static const struct {
		uint32_t world;
		uint64_t batch_size, flags;
		const char *ranks;
	} deals[] = {
		{ 0, 0, 0, "0 1 2 3 4 5 6 7 8 9 |" },
		{ 1, 4, 0, "0123 4567 89 |" },
		{ 1, 4, DROP, "0123 4567 |" },
		{ 1, 4, PAD, "0123 4567 89+0+1 |" },
		{ 1, 11, DROP, "|" },
		{ 3, 2, 0, "01 67 |23 8 |45 9 |" },
		{ 4, 2, 0, "01 56 |2 7 |3 8 |4 9 |" },
		{ 5, 1, 0, "0 5 |1 6 |2 7 |3 8 |4 9 |" },
		{ 3, 2, DROP, "01 |23 |45 |" },
		{ 3, 2, PAD, "01 67 |23 89 |45 +0+1 |" },
		{ 2, 5, PAD, "01234 |56789 |" },
		{ 3, 4, 0, "0123 |456 |789 |" },
		{ 3, 4, DROP, "|||" },
		{ 3, 7, PAD, "0123456 |789+0+1+2+3 |+4+5+6+7+8+9+0 |" },
	};
	struct pinstage_field field = make_field(3, 10);

	for (size_t i = 0; i < COUNT(deals); i++) {
		char text[128] = "", *end = text;

		for (uint32_t rank = 0; !rank || rank < deals[i].world; rank++) {
			size_t scope = scope_open();
			struct loader_fixture fixture = make_loader_fixture(
				setup, &field, 1,
				LOADER(.flags = deals[i].flags, .batch_size = deals[i].batch_size,
				       .rank = rank, .world = deals[i].world, .prefetch = 2));

			end = spell_epoch(&fixture, end);
			*end++ = '|';
			scope_close(scope);
		}
		note_case("\"%s\" for \"%s\"", text, deals[i].ranks);
		CHECK_EQ(strcmp(text, deals[i].ranks), 0);
	}
}

static void deal_at_random(const struct setup *setup, const struct pinstage_field *field,
			   uint64_t *random)
{
	static const uint64_t remainders[] = { 0, DROP, PAD };
	struct pinstage_loader_options options = LOADER(.flags = remainders[below(random, 3)]);
	uint64_t order[60];

	options.batch_size = 1 + below(random, 9);
	options.world = 1 + (uint32_t)below(random, 4);
	options.prefetch = 1 + (uint32_t)below(random, 4);
	options.epoch = below(random, 3);
	if (below(random, 2)) {
		options.flags |= SHUFFLE;
		options.seed = next_random(random);
	}
	if (below(random, 2)) {
		options.order = order;
		options.order_count = 1 + below(random, COUNT(order));
		for (uint64_t i = 0; i < options.order_count; i++)
			order[i] = below(random, model_records(field));
	}
	/* The unshuffled epochs that are refused have a test of their own. */
	if (!options.flags &&
	    (options.batch_size == 1 || (options.order && options.order_count < options.world)))
		options.flags = SHUFFLE;
	for (; options.rank < options.world; options.rank++) {
		size_t scope = scope_open();
		struct loader_fixture fixture;

		note_case("flags %" PRIu64 ", own order of %" PRIu64 ", batches of %" PRIu64
			  ", rank %u of %u",
			  options.flags, options.order_count, options.batch_size, options.rank,
			  options.world);
		fixture = make_loader_fixture(setup, field, 1, options);
		check_rest_of_epoch(&fixture, options.epoch, 0);
		scope_close(scope);
	}
}

TEST(loader_order, ranks_get_disjoint_shares_of_any_order_in_equally_many_batches)
{
	struct pinstage_field field = make_field(5, 41), empty = make_field(5, 1);
	struct setup setup = make_setup(ONE_LANE);
	uint64_t random = 1;
	struct loader_fixture fixture;

	note_case("no records");
	empty.header_bytes = &(const uint64_t){ 5 };
	fixture = make_loader_fixture(&setup, &empty, 1, SHUFFLED(.prefetch = 1));
	check_rest_of_epoch(&fixture, 0, 0);
	deal_ten_records(&setup);
	for (int i = 0; i < 60; i++)
		deal_at_random(&setup, &field, &random);
}

/* Epochs are shorter than the ring, so that it holds several at a time. */
static void run_through_epochs(const struct setup *setup, const struct pinstage_field *field)
{
	const struct pinstage_loader_options cases[] = {
		LOADER(.flags = ENDLESS, .batch_size = 10),
		LOADER(.flags = ENDLESS | SHUFFLE, .batch_size = 10, .seed = 3, .epoch = 7),
		LOADER(.flags = ENDLESS | SHUFFLE, .batch_size = 10, .rank = 1, .world = 2),
		LOADER(.flags = ENDLESS | SHUFFLE | PAD, .batch_size = 30, .rank = 2, .world = 3),
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		struct loader_fixture fixture = make_loader_fixture(setup, field, 1, cases[i]);

		note_case("endless loader %zu", i);
		CHECK_EQ(loader_info(&fixture).epoch, cases[i].epoch);
		CHECK_EQ(loader_info(&fixture).batches_left, loader_info(&fixture).batches);
		for (uint64_t epoch = 0; epoch < 70; epoch++)
			check_rest_of_epoch(&fixture, cases[i].epoch + epoch, 0);
	}
}

/* 25 records make 3 batches of 4 for each of 2 ranks, and one is dropped. */
static void seek_about(const struct setup *setup, const struct pinstage_field *field,
		       uint64_t flags)
{
	static const uint64_t places[][2] = {
		{ 0, 2 }, { 0, 0 }, { 9, 3 }, { UINT64_C(1) << 40, 1 }
	};
	struct loader_fixture fixture =
		make_loader_fixture(setup, field, 1,
				    LOADER(.flags = flags | DROP, .batch_size = 4, .rank = 1,
					   .world = 2, .prefetch = 3));
	struct pinstage_batch *held = own_batch(take(&fixture));

	for (size_t i = 0; i < COUNT(places); i++) {
		const uint64_t epoch = places[i][0], index = places[i][1];

		note_case("flags %" PRIu64 ", epoch %" PRIu64 ", batch %" PRIu64, flags, epoch,
			  index);
		OK(pinstage_loader_seek(fixture.loader, 5, 1));
		OK(pinstage_loader_seek(fixture.loader, epoch, index));
		FAILS(pinstage_loader_seek(fixture.loader, 1, 4), ERANGE);
		MENTIONS_NUMBER(4);
		MENTIONS_NUMBER(3);
		FAILS(pinstage_loader_seek(fixture.loader, 1, UINT64_C(1) << 61), ERANGE);
		CHECK_EQ(loader_info(&fixture).epoch, epoch);
		CHECK_EQ(loader_info(&fixture).batches_left, 3 - index);
		check_rest_of_epoch(&fixture, epoch, 8 * index);
		if (flags & ENDLESS)
			check_next(&fixture, epoch + 1, 0, 1);
		check_batch(&fixture, held, 0, 0);
	}
}

TEST(loader_order, epochs_follow_one_another_and_a_seek_goes_to_any_batch_of_any)
{
	struct pinstage_field field = make_field(9, 25);
	struct setup setup = make_setup(ONE_LANE);

	run_through_epochs(&setup, &field);
	seek_about(&setup, &field, 0);
	seek_about(&setup, &field, SHUFFLE);
	seek_about(&setup, &field, SHUFFLE | ENDLESS);
}
