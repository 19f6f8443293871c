/* SPDX-License-Identifier: MIT */
/* The shuffle is the same for good, and as good as a random one. */
#include "support/loader/fixture.h"

#include <inttypes.h>

#define LATE ((UINT64_C(1) << 40) + 3)

/*
 * Computed with exact integers from the definition in pinstage-design(7). Never change one: people
 * repeat their experiments by seed, and resume them from states.
 */
static const struct golden {
	uint64_t length, seed, epoch;
	uint64_t records[5]; /* at positions 0, 1 and 2 (modulo the length), the middle and the end
			      */
} goldens[] = {
	{ 1, 0, 0, { 0, 0, 0, 0, 0 } },
	{ 2, 0, 0, { 1, 0, 1, 0, 0 } },
	{ 2, 0, 1, { 1, 0, 1, 0, 0 } },
	{ 2, UINT64_MAX, 0, { 1, 0, 1, 0, 0 } },
	{ 2, 42, LATE, { 1, 0, 1, 0, 0 } },
	{ 10, 0, 0, { 3, 7, 5, 1, 2 } },
	{ 10, 0, 1, { 8, 9, 6, 3, 7 } },
	{ 10, UINT64_MAX, 0, { 8, 0, 4, 3, 2 } },
	{ 10, 42, LATE, { 1, 5, 4, 2, 6 } },
	{ 256, 0, 0, { 207, 7, 13, 143, 2 } },
	{ 256, 0, 1, { 54, 9, 72, 250, 47 } },
	{ 256, UINT64_MAX, 0, { 189, 234, 158, 248, 202 } },
	{ 256, 42, LATE, { 26, 176, 146, 248, 251 } },
	{ 257, 0, 0, { 95, 11, 171, 158, 206 } },
	{ 257, 0, 1, { 144, 149, 66, 250, 54 } },
	{ 257, UINT64_MAX, 0, { 114, 132, 115, 22, 189 } },
	{ 257, 42, LATE, { 232, 39, 116, 256, 152 } },
	{ 1000000, 0, 0, { 496766, 468986, 353270, 598859, 792569 } },
	{ 1000000, 0, 1, { 784155, 93074, 987970, 698353, 785416 } },
	{ 1000000, UINT64_MAX, 0, { 739482, 107222, 609698, 27302, 563987 } },
	{ 1000000, 42, LATE, { 200911, 876455, 660005, 544519, 902631 } },
	{ 4294967297, 0, 0, { 1624046564, 205100046, 1809030312, 1377008276, 2765863813 } },
	{ 4294967297, 0, 1, { 924046241, 3880100589, 3029349371, 3131580928, 1993234341 } },
	{ 4294967297,
	  UINT64_MAX,
	  0,
	  { 3412970880, 1263886746, 1564139258, 2478095520, 4019915652 } },
	{ 4294967297, 42, LATE, { 308204334, 1809209074, 1095610914, 2565279970, 122155016 } },
	{ 10000000019, 0, 0, { 9376635036, 4427215946, 3234211460, 121568915, 1075228322 } },
	{ 10000000019, 0, 1, { 1257185503, 8661655115, 9120129545, 9049644411, 5674227368 } },
	{ 10000000019,
	  UINT64_MAX,
	  0,
	  { 965625971, 3119166318, 4758909049, 5694722564, 5395375736 } },
	{ 10000000019, 42, LATE, { 2650712048, 8268161782, 1497469445, 3386716122, 2225953305 } },
};

static struct pinstage_field make_blank_field(uint64_t records)
{
	struct pinstage_field field = FIELD(.record_bytes = 1);

	add_file(&field, make_sparse_sample(records));
	return field;
}

static void check_golden(const struct setup *setup, const struct golden *golden)
{
	const uint64_t length = golden->length,
		       positions[] = { 0, 1 % length, 2 % length, length / 2, length - 1 };
	struct pinstage_field field = make_blank_field(length);
	struct loader_fixture fixture = make_loader_fixture(
		setup, &field, 1, SHUFFLED(.seed = golden->seed, .prefetch = 1));

	for (size_t i = 0; i < COUNT(positions); i++) {
		struct pinstage_batch *batch;

		note_case("%" PRIu64 " records, seed %" PRIu64 ", epoch %" PRIu64
			  ", position %" PRIu64,
			  length, golden->seed, golden->epoch, positions[i]);
		OK(pinstage_loader_seek(fixture.loader, golden->epoch, positions[i]));
		batch = own_batch(take(&fixture));
		CHECK_EQ(batch_info(batch).records[0], golden->records[i]);
		CHECK_EQ(model_record_at(&fixture, golden->epoch, positions[i]),
			 golden->records[i]);
		drop(batch);
	}
}

TEST(loader_shuffle, the_order_for_a_seed_and_an_epoch_never_changes)
{
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	for (size_t i = 0; i < COUNT(goldens); i++) {
		size_t scope = scope_open();

		check_golden(&setup, &goldens[i]);
		scope_close(scope);
	}
}

/* Records and positions fall into classes of equally many consecutive ones. */
struct stats {
	uint64_t length, classes, epochs;
	uint64_t *placed;   /* by the class of the position, then of the record */
	uint64_t *adjacent; /* by the class of a record, then of the next */
};

static void count_epoch(const struct stats *stats, const uint64_t *records)
{
	const uint64_t width = stats->length / stats->classes;
	size_t scope = scope_open();
	bool *seen = own_memory(stats->length);

	for (uint64_t i = 0; i < stats->length; i++) {
		CHECK(records[i] < stats->length && !seen[records[i]]);
		seen[records[i]] = true;
		stats->placed[i / width * stats->classes + records[i] / width]++;
		if (i)
			stats->adjacent[records[i - 1] / width * stats->classes +
					records[i] / width]++;
	}
	scope_close(scope);
}

/*
 * For uniform permutations, Pearson's statistic of a table of k by k has a mean within k of (k - 1)
 * squared, and a deviation of about 1.4 k. This allows five of those either way.
 */
static void check_chi_square(const uint64_t *table, uint64_t k, double diagonal, double elsewhere)
{
	double sum = 0;

	for (uint64_t i = 0; i < k * k; i++) {
		double expected = i / k == i % k ? diagonal : elsewhere;
		double excess = (double)table[i] - expected;

		if (expected > 0)
			sum += excess * excess / expected;
	}
	CHECK_LE(sum, (k - 1) * (k - 1) + 8 * k);
	CHECK_LE((k - 1) * (k - 1), sum + 7 * (double)k);
}

static void check_uniform(const struct setup *setup, struct stats stats)
{
	const double width = (double)stats.length / (double)stats.classes,
		     share = (double)stats.epochs * width / (double)stats.length;
	struct pinstage_field field = make_blank_field(stats.length);
	struct loader_fixture fixture = make_loader_fixture(
		setup, &field, 1,
		LOADER(.flags = PINSTAGE_LOADER_SHUFFLE | PINSTAGE_LOADER_ENDLESS |
				PINSTAGE_LOADER_IMMUTABLE,
		       .batch_size = stats.length, .prefetch = 2));

	note_case("%" PRIu64 " records", stats.length);
	stats.placed = own_memory(stats.classes * stats.classes * sizeof(uint64_t));
	stats.adjacent = own_memory(stats.classes * stats.classes * sizeof(uint64_t));
	for (uint64_t epoch = 0; epoch < stats.epochs; epoch++) {
		struct pinstage_batch *batch = take(&fixture);

		CHECK_EQ(batch_info(batch).count, stats.length);
		count_epoch(&stats, batch_info(batch).records);
		OK(pinstage_batch_put(batch, NULL));
	}
	check_chi_square(stats.placed, stats.classes, share * width, share * width);
	note_more(", neighbours");
	check_chi_square(stats.adjacent, stats.classes, share * (width - 1), share * width);
}

TEST(loader_shuffle, every_epoch_is_a_permutation_that_favours_no_position_and_no_neighbour)
{
	static const struct stats tallies[] = {
		{ .length = 2, .classes = 2, .epochs = 500 },
		{ .length = 10, .classes = 10, .epochs = 2000 },
		{ .length = 257, .classes = 257, .epochs = 1300 },
		{ .length = 100000, .classes = 100, .epochs = 1 },
	};
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	for (size_t i = 0; i < COUNT(tallies); i++) {
		size_t scope = scope_open();

		check_uniform(&setup, tallies[i]);
		scope_close(scope);
	}
}
