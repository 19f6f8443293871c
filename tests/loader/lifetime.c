/* SPDX-License-Identifier: MIT */
/* Releasing in any order, and fork(). */
#include "support/loader/fixture.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#define RECORDS 200
#define BATCH UINT64_C(40)

/* One of each kind: plain, widened with a host copy, and with a table. */
static const struct pinstage_field *make_fields(void)
{
	struct pinstage_field *fields = own_memory(3 * sizeof(*fields));
	struct pinstage_record *table = own_memory(RECORDS * sizeof(*table));

	fields[0] = make_field(300, RECORDS);
	fields[1] = make_field(2, RECORDS);
	fields[1].flags = PINSTAGE_FIELD_HOST_COPY;
	fields[1].conversion = PINSTAGE_CONVERT_U16_TO_64;
	for (uint64_t i = 0; i < RECORDS; i++)
		table[i] = (struct pinstage_record){ 0, i, i * i };
	fields[2] = FIELD(.paths = fields[0].paths, .path_count = 1, .table = table,
			  .table_count = RECORDS);
	return fields;
}

static void release_in_any_order(const struct pinstage_field *fields, uint32_t route,
				 struct pinstage_device *device, uint64_t *random)
{
	struct setup setup = make_setup_on(device ? device : the_device(), SMALL_QUEUE);
	struct loader_fixture fixture = make_loader_fixture(
		&setup, fields, 3, SHUFFLED(.batch_size = BATCH, .prefetch = 3, .route = route));
	void *objects[] = { own_batch(take(&fixture)), own_batch(take(&fixture)), fixture.loader,
			    setup.queue, device };
	uint64_t position = 2 * BATCH;

	for (size_t left = COUNT(objects) - !device; left; left--) {
		size_t chosen;

		do
			chosen = below(random, COUNT(objects));
		while (!objects[chosen]);
		drop(objects[chosen]);
		objects[chosen] = NULL;
		if (objects[2] && position < RECORDS)
			position = check_next(&fixture, 0, position, 1);
		for (uint64_t i = 0; i < 2; i++)
			if (objects[i])
				check_batch(&fixture, objects[i], 0, i * BATCH);
	}
}

static void use_in_child(const struct setup *setup, struct loader_fixture *fixture,
			 struct pinstage_batch *batch, uint8_t *state)
{
	FAILS(try_loader(setup, fixture->fields, 1, fixture->options), ECHILD);
	FAILS(try_next(fixture, PINSTAGE_FOREVER), ECHILD);
	FAILS(pinstage_loader_seek(fixture->loader, 0, 0), ECHILD);
	FAILS(pinstage_loader_save_state(fixture->loader, state, PINSTAGE_LOADER_STATE_BYTES),
	      ECHILD);
	FAILS(try_restore(fixture, state), ECHILD);
	FAILS(pinstage_loader_query(fixture->loader, &SIZED(pinstage_loader_info, .epoch = 0)),
	      ECHILD);
	FAILS(pinstage_batch_query(batch, &SIZED(pinstage_batch_info, .epoch = 0)), ECHILD);
	FAILS(pinstage_batch_query_field(batch, 0, &SIZED(pinstage_batch_field_info, .bytes = 0)),
	      ECHILD);
	OK(pinstage_batch_put(batch, NULL));
	pinstage_loader_release(fixture->loader);
}

static void fork_while_loading(const struct pinstage_field *fields, uint32_t route)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	struct loader_fixture fixture = make_loader_fixture(
		&setup, fields, 3, SHUFFLED(.batch_size = BATCH, .prefetch = 2, .route = route));
	uint8_t *state = saved_state(&fixture);

	for (uint64_t position = 0; position < RECORDS; position += BATCH) {
		struct pinstage_batch *batch = own_batch(take(&fixture));
		pid_t child = fork();
		int status;

		if (child == 0) {
			use_in_child(&setup, &fixture, batch, state);
			_exit(0);
		}
		CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
		check_batch(&fixture, batch, 0, position);
		drop(batch);
	}
}

TEST(loader_lifetime, batches_outlast_a_fork_and_the_release_of_their_loader_queue_and_device)
{
	const struct pinstage_field *fields = make_fields();
	uint64_t random = 1;

	for (uint32_t round = 0; round < 12; round++) {
		const uint32_t route = round % (PINSTAGE_ROUTE_MAPPED + 1);
		size_t scope = scope_open();

		note_case("round %u", round);
		/* A driver's context is slow to make, so few rounds have a device of their own. */
		release_in_any_order(fields, route,
				     round < 10 ? NULL : open_device(device_under_test()), &random);
		if (round == route)
			fork_while_loading(fields, route);
		scope_close(scope);
	}
}

/* A lease for writing is given only on a file that nothing else has open, a ring's table included.
 */
static bool is_closed(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	int errnum = fcntl(fd, F_SETLEASE, F_WRLCK) ? errno : 0;

	close(fd);
	if (errnum == EINVAL)
		skip("needs a filesystem that gives leases");
	return !errnum;
}

TEST(loader_lifetime, files_that_lanes_opened_for_many_random_reads_close_with_the_loader)
{
	struct setup setup = make_setup(SMALL_QUEUE);

	for (uint64_t files = 1; files <= 16; files *= 4) {
		struct pinstage_field field = make_named_field(512, 4096 / files, files);
		size_t scope = scope_open();
		struct loader_fixture fixture =
			make_loader_fixture(&setup, &field, 1, SHUFFLED(.batch_size = 1024));

		note_case("%u files", (unsigned int)files);
		check_rest_of_epoch(&fixture, 0, 0);
		CHECK(!is_closed(field.paths[0]));
		scope_close(scope);
		for (uint64_t i = 0; i < files; i++)
			EVENTUALLY(is_closed(field.paths[i]));
	}
}
