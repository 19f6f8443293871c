/* SPDX-License-Identifier: MIT */
/* The bytes of a state, as pinstage-design(7) has them. */
#include "support/loader/fixture.h"

#include <endian.h>
#include <string.h>

#define STATE_BYTES PINSTAGE_LOADER_STATE_BYTES
#define SEED UINT64_C(0xfedcba9876543210)

enum word {
	MAGIC,
	VERSION,
	SEED_WORD,
	EPOCH,
	POSITION,
	RECORDS,
	LENGTH,
	FILES,
	DATA,
	ORDER,
	CONTENTS,
	SUM = 15
};

static uint64_t word_of(const uint8_t *state, enum word word)
{
	uint64_t value;

	memcpy(&value, state + 8 * (size_t)word, sizeof(value));
	return le64toh(value);
}

static uint64_t checksum(const uint8_t *state)
{
	uint64_t hash = UINT64_C(14695981039346656037);

	for (size_t i = 0; i < 8 * (size_t)SUM; i++)
		hash = (hash ^ state[i]) * UINT64_C(1099511628211);
	return hash;
}

/* A copy with one word changed, and a checksum to match. */
static const uint8_t *amended(const uint8_t *state, enum word word, uint64_t value)
{
	uint64_t *copy = memcpy(own_memory(STATE_BYTES), state, STATE_BYTES);

	copy[word] = htole64(value);
	copy[SUM] = htole64(checksum((uint8_t *)copy));
	return (uint8_t *)copy;
}

/* The same bytes in every release, under a path that differs from one call to the next. */
static void add_fixed_file(struct pinstage_field *field, uint64_t size, uint64_t salt)
{
	struct sample *sample = make_sparse_sample(0);
	uint8_t *bytes = own_memory(size);

	for (uint64_t i = 0; i < size; i++)
		bytes[i] = (uint8_t)((i * i + salt) % 251);
	sample_write(sample, 0, bytes, size);
	add_file(field, sample);
}

/* 50 records in two files. */
static struct pinstage_field fixed_field(uint64_t salt)
{
	struct pinstage_field field = FIELD(.record_bytes = 100);

	add_fixed_file(&field, 3000, salt);
	add_fixed_file(&field, 2000, salt + 1);
	return field;
}

static const uint64_t own_order[] = { 4, 4, 0, 2, 1, 0, 3 };

/* States that release 1.0 wrote. Never change one: every later release has to restore them. */
static const uint8_t frozen[][STATE_BYTES + 1] = {
	"\x50\x53\x4c\x4f\x41\x44\x45\x52\x01\x00\x00\x00\x00\x00\x00\x00"
	"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	"\x15\x00\x00\x00\x00\x00\x00\x00\x32\x00\x00\x00\x00\x00\x00\x00"
	"\x32\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00"
	"\xd2\x73\x95\x9a\xac\x80\x44\xae\x00\x00\x00\x00\x00\x00\x00\x00"
	"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	"\x00\x00\x00\x00\x00\x00\x00\x00\xdf\x5c\xf1\x66\x8d\xfe\x77\x50",

	"\x50\x53\x4c\x4f\x41\x44\x45\x52\x01\x00\x00\x00\x01\x00\x00\x00"
	"\x10\x32\x54\x76\x98\xba\xdc\xfe\x00\x00\x00\x00\x02\x00\x00\x00"
	"\x5a\x00\x00\x00\x00\x00\x00\x00\x89\x00\x00\x00\x00\x00\x00\x00"
	"\x89\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00"
	"\x69\x75\xfa\x89\x31\x16\xb7\x1b\x00\x00\x00\x00\x00\x00\x00\x00"
	"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	"\x00\x00\x00\x00\x00\x00\x00\x00\xe3\x6f\x3a\x4d\x54\x80\xf7\x92",

	"\x50\x53\x4c\x4f\x41\x44\x45\x52\x01\x00\x00\x00\x03\x00\x00\x00"
	"\x01\x00\x00\x00\x00\x00\x00\x00\x03\x00\x00\x00\x00\x00\x00\x00"
	"\x02\x00\x00\x00\x00\x00\x00\x00\x05\x00\x00\x00\x00\x00\x00\x00"
	"\x07\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00"
	"\x8a\x14\xba\xa0\x27\x72\x9e\x5a\xbb\x70\x98\x3c\x68\x79\x6d\x62"
	"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	"\x00\x00\x00\x00\x00\x00\x00\x00\xf3\x81\x8d\xe0\xb2\x3a\x04\xeb",

	"\x50\x53\x4c\x4f\x41\x44\x45\x52\x01\x00\x00\x00\x00\x00\x00\x00"
	"\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00"
	"\x30\x00\x00\x00\x00\x00\x00\x00\x32\x00\x00\x00\x00\x00\x00\x00"
	"\x32\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00"
	"\xd2\x73\x95\x9a\xac\x80\x44\xae\x00\x00\x00\x00\x00\x00\x00\x00"
	"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	"\x00\x00\x00\x00\x00\x00\x00\x00\x84\xde\xb3\x76\xa3\xd7\xa5\x34",

	"\x50\x53\x4c\x4f\x41\x44\x45\x52\x01\x00\x00\x00\x01\x00\x00\x00"
	"\x05\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00"
	"\x24\x00\x00\x00\x00\x00\x00\x00\x32\x00\x00\x00\x00\x00\x00\x00"
	"\x32\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00"
	"\xd2\x73\x95\x9a\xac\x80\x44\xae\x00\x00\x00\x00\x00\x00\x00\x00"
	"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	"\x00\x00\x00\x00\x00\x00\x00\x00\x04\x1c\x0b\x7d\x3c\x52\xa8\xb7",
};

/* Version 2 adds these to the first three. They were worked out apart from the library. */
static const uint64_t frozen_contents[] = { 0xf20eb13ac2ed2c71, 0x760febf1e6ceadf0,
					    0x89bb27b35a98eebb };

static void check_frozen(const struct loader_fixture *fixture, size_t which, uint64_t epoch,
			 uint64_t position, uint64_t files)
{
	const uint64_t flags = (fixture->options.flags & PINSTAGE_LOADER_SHUFFLE ? 1 : 0) |
			       (fixture->options.order ? 2 : 0);
	const uint8_t *state = frozen[which], *now;

	OK(pinstage_loader_seek(fixture->loader, epoch, position / fixture->options.batch_size));
	now = saved_state(fixture);
	CHECK_BYTES(now, "PSLOADER", 8);
	CHECK_EQ(word_of(now, VERSION), 2 | flags << 32);
	CHECK_EQ(word_of(now, SEED_WORD), fixture->options.seed);
	CHECK_EQ(word_of(now, EPOCH), epoch);
	CHECK_EQ(word_of(now, POSITION), position);
	CHECK_EQ(word_of(now, RECORDS), model_records(fixture->fields));
	CHECK_EQ(word_of(now, LENGTH), fixture->length);
	CHECK_EQ(word_of(now, FILES), files);
	CHECK_EQ(word_of(now, ORDER) != 0, fixture->options.order != NULL);
	CHECK_EQ(word_of(now, DATA), word_of(state, DATA));
	CHECK_EQ(word_of(now, CONTENTS), frozen_contents[which]);
	CHECK_BYTES(now + 88, own_memory(32), 32);
	CHECK_EQ(word_of(now, SUM), checksum(now));

	OK(pinstage_loader_seek(fixture->loader, 0, 0));
	OK(try_restore(fixture, state));
	check_rest_of_epoch(fixture, epoch, position);
}

TEST(loader_state, a_state_has_its_documented_form_and_those_of_version_1_restore_for_good)
{
	static const struct pinstage_record table[] = {
		{ 1, 7, 300 }, { 0, 0, 0 }, { 0, 2999, 1 }, { 1, 0, 2000 }, { 0, 50, 17 },
	};
	struct pinstage_field fields[2];
	struct setup setup;
	struct loader_fixture fixture;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	note_case("in order");
	fields[0] = fixed_field(0);
	fixture = make_loader_fixture(&setup, fields, 1, LOADER(.batch_size = 7));
	check_frozen(&fixture, 0, 0, 21, 2);

	note_case("two fields of shuffled windows");
	fields[0] = FIELD(.header_bytes = &(const uint64_t){ 10 }, .record_bytes = 18, .stride = 2,
			  .part_bytes = 16, .conversion = PINSTAGE_CONVERT_U16_TO_64);
	add_fixed_file(&fields[0], 301, 2);
	fields[1] = fields[0];
	fields[1].part_offset = 2;
	fixture = make_loader_fixture(&setup, fields, 2, SHUFFLED(.seed = SEED, .batch_size = 10));
	check_frozen(&fixture, 1, UINT64_C(1) << 33, 90, 2);

	note_case("a table in an order of the caller's");
	fields[0] = fixed_field(0);
	fields[0].record_bytes = 0;
	fields[0].table = table;
	fields[0].table_count = COUNT(table);
	fixture = make_loader_fixture(
		&setup, fields, 1,
		SHUFFLED(.seed = 1, .order = own_order, .order_count = COUNT(own_order)));
	check_frozen(&fixture, 2, 3, 2, 2);
}

TEST(loader_state, after_a_state_of_version_1_the_tail_follows_the_present_settings)
{
	struct pinstage_field field, other;
	struct setup setup;
	struct loader_fixture fixture;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	field = fixed_field(0);
	note_case("three ranks had taken 36 of 50");
	fixture = make_loader_fixture(&setup, &field, 1,
				      SHUFFLED(.seed = 5, .batch_size = 2, .world = 3, .rank = 1));
	OK(try_restore(&fixture, frozen[4]));
	CHECK_EQ(loader_info(&fixture).batches_left, 3);
	check_rest_of_epoch(&fixture, 2, 36);

	note_case("three ranks had ended their epoch at 48 of 50");
	for (uint32_t world = 1; world <= 3; world++) {
		fixture = make_loader_fixture(&setup, &field, 1,
					      LOADER(.batch_size = 2, .world = world));
		OK(try_restore(&fixture, frozen[3]));
		OK(try_restore(&fixture, saved_state(&fixture)));
		CHECK_EQ(loader_info(&fixture).batches_left, world < 3);
		check_rest_of_epoch(&fixture, 2, 48);
	}

	note_case("other data");
	other = fixed_field(9);
	fixture = make_loader_fixture(&setup, &other, 1, LOADER(.batch_size = 2));
	FAILS(try_restore(&fixture, frozen[3]), EINVAL);
}

/* The files are sampled; sampled and twins; small; and mostly zeros, and too long to read whole. */
TEST(loader_state, the_digest_of_large_files_is_frozen_too)
{
	struct pinstage_field field = FIELD(.record_bytes = 1000), end = field;
	struct sample *zeros;
	struct setup setup;
	struct loader_fixture fixture;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	add_fixed_file(&field, 4200000, 0);
	add_fixed_file(&field, 4300000, 1);
	add_fixed_file(&field, 4300000, 1);
	add_fixed_file(&field, 100000, 2);
	add_fixed_file(&end, 3000, 3);
	zeros = make_sparse_sample(17000000);
	sample_write(zeros, 17000000 - 3000, model_pack(&end, (uint64_t[]){ 0, 1, 2 }, 3).bytes,
		     3000);
	add_file(&field, zeros);
	fixture = make_loader_fixture(&setup, &field, 1, LOADER(.prefetch = 1));
	CHECK_EQ(word_of(saved_state(&fixture), CONTENTS), 0x3f79af9112c02d9f);
}

static void refuse_damage(const struct loader_fixture *fixture, const uint8_t *state)
{
	uint8_t copy[STATE_BYTES];

	for (size_t bit = 0; bit < 8 * sizeof(copy); bit++) {
		int err;

		note_case("bit %zu is flipped", bit);
		memcpy(copy, state, sizeof(copy));
		copy[bit / 8] ^= (uint8_t)(1 << bit % 8);
		err = try_restore(fixture, copy);
		/* A later version need not have its checksum in the same place. */
		FAILS(err, bit / 32 == 2 && err == -ENOTSUP ? ENOTSUP : EBADMSG);
	}
	for (size_t size = 0; size < STATE_BYTES; size++) {
		note_case("%zu bytes", size);
		FAILS(pinstage_loader_restore_state(fixture->loader,
						    memcpy(own_memory(size), state, size), size),
		      EBADMSG);
	}
	note_case("sound checksums");
	FAILS(try_restore(fixture, amended(state, MAGIC, 0)), EBADMSG);
	FAILS(try_restore(fixture, amended(state, POSITION, fixture->length + 1)), EBADMSG);
	FAILS(try_restore(fixture, amended(state, VERSION, 77)), ENOTSUP);
	MENTIONS_NUMBER(77);
}

static int restore_from(const struct setup *setup, const struct loader_fixture *fixture,
			struct pinstage_field field, struct pinstage_loader_options options)
{
	struct loader_fixture other = make_loader_fixture(setup, &field, 1, options);

	return try_restore(fixture, saved_state(&other));
}

static void refuse_other_data(const struct setup *setup, const struct loader_fixture *fixture)
{
	struct pinstage_field longer = fixed_field(0), whole = FIELD(.record_bytes = 100);

	note_case("another data set");
	add_fixed_file(&longer, 2700, 0);
	FAILS(restore_from(setup, fixture, longer, fixture->options), EINVAL);
	MENTIONS(fixture->fields->paths[0]);
	MENTIONS_NUMBER(50);
	MENTIONS_NUMBER(77);
	add_fixed_file(&whole, 5000, 0);
	FAILS(restore_from(setup, fixture, whole, fixture->options), EINVAL);
	MENTIONS(fixture->fields->paths[0]);
	FAILS(restore_from(setup, fixture, fixed_field(9), fixture->options), EINVAL);
	MENTIONS(fixture->fields->paths[0]);
}

static void refuse_other_orders(const struct setup *setup, const struct loader_fixture *fixture)
{
	static const uint64_t other_order[COUNT(own_order)] = { 4, 4, 0, 1, 2, 0, 3 };
	struct pinstage_loader_options options = fixture->options;
	struct loader_fixture ordered;

	note_case("another order");
	FAILS(restore_from(setup, fixture, *fixture->fields, SHUFFLED(.seed = 4321)), EINVAL);
	MENTIONS_NUMBER(4321);
	MENTIONS_NUMBER(fixture->options.seed);
	options.order = own_order;
	options.order_count = COUNT(own_order);
	FAILS(restore_from(setup, fixture, *fixture->fields, options), EINVAL);
	ordered = make_loader_fixture(setup, fixture->fields, 1, options);
	options.order = other_order;
	FAILS(restore_from(setup, &ordered, *fixture->fields, options), EINVAL);
	MENTIONS("order");
	ordered = make_loader_fixture(setup, fixture->fields, 1, LOADER(.seed = 0));
	FAILS(restore_from(setup, &ordered, *fixture->fields, SHUFFLED(.seed = 0)), EINVAL);
	MENTIONS("shuffle");
}

TEST(loader_state, a_state_that_is_damaged_or_foreign_is_refused_and_changes_nothing)
{
	struct pinstage_field field;
	const uint8_t *state;
	struct setup setup;
	struct loader_fixture fixture;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	field = fixed_field(0);
	fixture = make_loader_fixture(&setup, &field, 1, SHUFFLED(.seed = 1234, .batch_size = 5));
	state = saved_state(&fixture);
	check_next(&fixture, 0, 0, 3);
	refuse_damage(&fixture, state);
	refuse_other_data(&setup, &fixture);
	refuse_other_orders(&setup, &fixture);
	check_rest_of_epoch(&fixture, 0, 15);

	note_case("the same data under other paths");
	OK(restore_from(&setup, &fixture, fixed_field(0), fixture.options));
	check_next(&fixture, 0, 0, 1);
}
