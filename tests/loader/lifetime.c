/* SPDX-License-Identifier: MIT */
/* Releasing in any order, fork(), and running short of memory or threads. */
#include "support/feed.h"
#include "support/spoil.h"
#include "support/usage.h"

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
	struct feed feed = make_feed(&setup, fields, 3,
				     SHUFFLED(.batch_size = BATCH, .prefetch = 3, .route = route));
	void *objects[] = { own_batch(take(&feed)), own_batch(take(&feed)), feed.loader,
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
			position = check_next(&feed, 0, position, 1);
		for (uint64_t i = 0; i < 2; i++)
			if (objects[i])
				check_batch(&feed, objects[i], 0, i * BATCH);
	}
}

static void use_in_child(const struct setup *setup, struct feed *feed, struct pinstage_batch *batch,
			 uint8_t *state)
{
	FAILS(try_loader(setup, feed->fields, 1, feed->options), ECHILD);
	FAILS(try_next(feed, PINSTAGE_FOREVER), ECHILD);
	FAILS(pinstage_loader_seek(feed->loader, 0, 0), ECHILD);
	FAILS(pinstage_loader_save_state(feed->loader, state, PINSTAGE_LOADER_STATE_BYTES), ECHILD);
	FAILS(try_restore(feed, state), ECHILD);
	FAILS(pinstage_loader_query(feed->loader, &SIZED(pinstage_loader_info, .epoch = 0)),
	      ECHILD);
	FAILS(pinstage_batch_query(batch, &SIZED(pinstage_batch_info, .epoch = 0)), ECHILD);
	FAILS(pinstage_batch_query_field(batch, 0, &SIZED(pinstage_batch_field_info, .bytes = 0)),
	      ECHILD);
	OK(pinstage_batch_put(batch, NULL));
	pinstage_loader_release(feed->loader);
}

static void fork_while_loading(const struct pinstage_field *fields, uint32_t route)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	struct feed feed = make_feed(&setup, fields, 3,
				     SHUFFLED(.batch_size = BATCH, .prefetch = 2, .route = route));
	uint8_t *state = saved_state(&feed);

	for (uint64_t position = 0; position < RECORDS; position += BATCH) {
		struct pinstage_batch *batch = own_batch(take(&feed));
		pid_t child = fork();
		int status;

		if (child == 0) {
			use_in_child(&setup, &feed, batch, state);
			_exit(0);
		}
		CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
		check_batch(&feed, batch, 0, position);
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

/* Takes all batches into the ring, and allocates nothing itself. */
static int try_epoch(const struct setup *setup, struct feed *feed, struct pinstage_batch **batches)
{
	uint8_t state[PINSTAGE_LOADER_STATE_BYTES];
	int err = pinstage_loader_create(setup->queue, feed->fields, feed->field_count,
					 &feed->options, &feed->loader);

	if (own_loader(feed->loader))
		err = pinstage_loader_save_state(feed->loader, state, PINSTAGE_LOADER_STATE_BYTES);
	if (!err)
		err = try_restore(feed, state);
	for (size_t i = 0; !err && i < 2; i++) {
		err = pinstage_loader_next(feed->loader, PATIENCE, &batches[i]);
		own_batch(batches[i]);
	}
	return err;
}

/* Tells whether the allocation was reached. A loader that has been made must recover. */
static bool load_while_short_of_memory(const struct setup *setup, struct feed feed, unsigned nth)
{
	struct pinstage_batch *batches[2] = { NULL };
	size_t scope = scope_open();
	bool reached;
	int err;

	note_case("route %u, allocation %u", feed.options.route, nth);
	fail_allocation(nth);
	err = try_epoch(setup, &feed, batches);
	reached = allocation_failed();
	FAILS(err, err && reached ? ENOMEM : 0);
	for (uint64_t i = 0; i < 2 && batches[i]; i++)
		check_batch(&feed, batches[i], 0, i * BATCH);
	if (err && feed.loader) {
		OK(pinstage_loader_seek(feed.loader, 0, 1));
		check_rest_of_epoch(&feed, 0, BATCH);
	}
	scope_close(scope);
	return reached;
}

static void fail_each_allocation(const struct setup *setup, struct feed feed)
{
	struct usage before;
	unsigned nth = 1;

	/* Lets the queue and the drivers start what they keep. */
	load_while_short_of_memory(setup, feed, 0);
	before = usage_now();
	while (load_while_short_of_memory(setup, feed, nth++))
		check_usage_returns(before);
	CHECK(nth > 10);
}

static void go_without_a_thread(const struct setup *setup, struct feed feed)
{
	struct pinstage_batch *batches[2] = { NULL };
	int err;

	note_case("no thread");
	refuse_threads(true);
	err = try_epoch(setup, &feed, batches);
	refuse_threads(false);
	FAILS(err, EAGAIN);
	if (feed.loader) {
		OK(pinstage_loader_seek(feed.loader, 0, 0));
		check_rest_of_epoch(&feed, 0, 0);
	}
}

TEST(loader_lifetime, whichever_allocation_fails_batches_are_right_or_give_enomem_and_none_leaks)
{
	struct setup setup = make_setup(ONE_LANE);
	uint64_t order[2 * BATCH];
	struct feed feed = { NULL, make_fields(), 3,
			     LOADER(.flags = PINSTAGE_LOADER_IMMUTABLE, .batch_size = BATCH,
				    .order = order, .order_count = COUNT(order), .world = 1,
				    .prefetch = 1),
			     COUNT(order) };

	for (uint64_t i = 0; i < COUNT(order); i++)
		order[i] = RECORDS - 1 - 2 * i;
	fail_each_allocation(&setup, feed);
	feed.options.route = PINSTAGE_ROUTE_MAPPED;
	fail_each_allocation(&setup, feed);
	go_without_a_thread(&setup, feed);
}
