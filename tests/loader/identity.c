/* SPDX-License-Identifier: MIT */
/* A state is refused for files that have changed places or contents. */
#include "support/loader/fixture.h"

#include <inttypes.h>
#include <string.h>

static uint8_t *state_of(const struct setup *setup, const struct pinstage_field *fields,
			 uint64_t count)
{
	uint8_t *state = own_memory(PINSTAGE_LOADER_STATE_BYTES);
	size_t scope = scope_open();
	struct loader_fixture fixture =
		make_loader_fixture(setup, fields, count, LOADER(.prefetch = 1));

	memcpy(state, saved_state(&fixture), PINSTAGE_LOADER_STATE_BYTES);
	scope_close(scope);
	return state;
}

static int restore_into(const struct setup *setup, const struct pinstage_field *fields,
			uint64_t count, const uint8_t *state)
{
	size_t scope = scope_open();
	struct loader_fixture fixture =
		make_loader_fixture(setup, fields, count, LOADER(.prefetch = 1));
	int err = try_restore(&fixture, state);

	scope_close(scope);
	return err;
}

static struct pinstage_field with_swap(struct pinstage_field field, uint64_t one, uint64_t other)
{
	const uint64_t size = field.path_count * sizeof(*field.paths);
	const char **paths = memcpy(own_memory(size), field.paths, size);

	paths[one] = field.paths[other];
	paths[other] = field.paths[one];
	field.paths = paths;
	return field;
}

TEST(loader_identity, any_of_many_shards_in_any_field_counts_and_so_does_its_place)
{
	struct pinstage_field fields[2], changed[2];
	const uint8_t *state;
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	fields[0] = make_named_field(8, 5, 60);
	fields[1] = make_named_field(2, 5, 60);
	state = state_of(&setup, fields, 2);
	for (uint64_t i = 0; i < 59; i++) {
		note_case("shard %" PRIu64, i);
		changed[0] = fields[0];
		changed[1] = fields[1];
		changed[i % 2] = with_swap(fields[i % 2], i, i + 1);
		FAILS(restore_into(&setup, changed, 2, state), EINVAL);
		MENTIONS("another data set");
	}
	OK(restore_into(&setup, fields, 2, state));
}

/* Each file is zeros but for one byte, which no record that version 1 looked at holds. */
static void tell_apart(const struct setup *setup, uint64_t size)
{
	const uint64_t place = size / 7 * 3 / 1000 * 1000 + 517;
	struct pinstage_field field = FIELD(.record_bytes = 1000), copy = field, swapped;
	struct sample *last = NULL;
	const uint8_t *state;

	note_case("files of %" PRIu64 " bytes", size);
	for (uint8_t i = 0; i < 4; i++) {
		last = make_sparse_sample(size);
		sample_write(last, place, &(uint8_t){ 1 + i % 2 }, 1);
		add_file(i < 2 ? &field : &copy, last);
	}
	state = state_of(setup, &field, 1);
	OK(restore_into(setup, &copy, 1, state));
	swapped = with_swap(field, 0, 1);
	FAILS(restore_into(setup, &swapped, 1, state), EINVAL);
	sample_write(last, place, "\3", 1);
	FAILS(restore_into(setup, &copy, 1, state), EINVAL);
}

TEST(loader_identity, shards_that_are_nearly_constant_are_told_apart_and_copies_are_not)
{
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	tell_apart(&setup, 300000);
	tell_apart(&setup, 5000000);
}

TEST(loader_identity, a_table_counts_by_where_its_records_are)
{
	struct pinstage_record table[100];
	struct pinstage_field field;
	const uint8_t *state;
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	field = make_named_field(8, 2, 50);
	field.record_bytes = 0;
	field.table = table;
	field.table_count = COUNT(table);
	for (uint64_t i = 0; i < COUNT(table); i++)
		table[i] = (struct pinstage_record){ i / 2, i % 2 * 8, 8 };
	state = state_of(&setup, &field, 1);
	FAILS(restore_into(&setup, (struct pinstage_field[]){ with_swap(field, 1, 2) }, 1, state),
	      EINVAL);
	OK(restore_into(&setup, &field, 1, state));
	table[2].offset = 8;
	table[3].offset = 0;
	FAILS(restore_into(&setup, &field, 1, state), EINVAL);
}
