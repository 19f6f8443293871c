/* SPDX-License-Identifier: MIT */
/* A process that has almost no descriptors left. */
#include "support/engine/workload.h"
#include "support/harness/usage.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#define SHARDS 12

static void restore_limit(void *limit)
{
	CHECK_EQ(setrlimit(RLIMIT_NOFILE, limit), 0);
}

/* The limit is on their numbers, and those in use have gaps between them. */
static void leave_descriptors(unsigned spare)
{
	struct rlimit *before = own_memory(sizeof(*before));
	int limit = 0;

	note_case("%u descriptors; ", spare);
	while (fcntl(limit, F_GETFD) >= 0 || spare--)
		limit++;
	CHECK_EQ(getrlimit(RLIMIT_NOFILE, before), 0);
	CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ (rlim_t)limit, before->rlim_max }), 0);
	own(before, restore_limit);
}

/* True if there were too few. */
static bool ran_out(int err)
{
	if (err) {
		FAILS(err, EMFILE);
		MENTIONS("ulimit -n");
	}
	return err;
}

static const struct workload *workload;

/* The direct route takes one more. Without it a load falls back, unless it can close the first. */
static void work_with(const struct setup *setup, enum work work, unsigned spare)
{
	const unsigned enough = work == WORK_SAVE ? 2 : 1;
	const int before = usage_now().descriptors;
	struct outcome outcome = { 0 };
	size_t scope = scope_open();

	leave_descriptors(spare);
	CHECK_EQ(ran_out(try_work(work, setup, workload, &outcome)), spare < enough);
	if (setup->options.route == PINSTAGE_ROUTE_DIRECT && spare == enough &&
	    (work == WORK_LOAD || work == WORK_SAVE))
		CHECK_EQ(outcome.fallbacks, PINSTAGE_FALLBACK_DIRECT);
	scope_close(scope);
	EVENTUALLY(usage_now().descriptors == before);
}

/* Checking a save takes one. */
static void work_with_few(const struct setup *setup)
{
	for (enum work work = 0; work < WORKS; work++)
		for (unsigned spare = work == WORK_SAVE; spare <= 3; spare++)
			work_with(setup, work, spare);
}

TEST(descriptors, with_however_few_each_job_is_done_or_says_to_raise_the_limit)
{
	on_the_host_only();
	workload = make_workload();
	for_each_engine_and_route(ONE_LANE, work_with_few);
}

TEST(descriptors, a_queue_does_without_the_ring_and_the_lanes_that_have_none)
{
	const uint64_t both = PINSTAGE_FALLBACK_URING | PINSTAGE_FALLBACK_LANES;
	struct setup setup = { 0 };
	struct pinstage_queue *queue;
	struct job job;
	size_t scope;

	on_the_host_only();
	job = make_load(&setup, 4 * MIB);
	scope = scope_open();
	leave_descriptors(0);
	CHECK(ran_out(pinstage_queue_create(the_device(), &SMALL_QUEUE, &queue)));
	scope_close(scope);

	leave_descriptors(1);
	setup = make_setup(SMALL_QUEUE);
	finish(start_load(&setup, &job.extent, 1));
	CHECK_LOADED(job);
	start_endless_load(&setup, &job);
	EVENTUALLY((queue_info(setup.queue).fallbacks & both) == both);
	CHECK_EQ(queue_info(setup.queue).lanes, 1);
}

TEST(descriptors, a_model_with_more_shards_than_that_loads_whole)
{
	const char *first = make_scratch_path(), *directory = path_beside(first, ".");
	struct tensor *tensors = make_tiny_tensors("U8", SHARDS);
	struct blob *index = make_blob("");
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	for (unsigned i = 0; i < SHARDS; i++) {
		write_safetensors(
			formatted("%s/m-%05u-of-%05u.safetensors", directory, i + 1, SHARDS),
			&tensors[i], 1, NULL);
		put_text(index, "%s\"%s\":\"m-%05u-of-%05u.safetensors\"", i ? "," : "",
			 tensors[i].name, i + 1, SHARDS);
	}
	for (unsigned indexed = 0; indexed < 2; indexed++) {
		size_t scope = scope_open();

		leave_descriptors(0);
		CHECK(ran_out(try_open(&directory, 1)));
		MENTIONS(directory);
		scope_close(scope);
		for (unsigned spare = 2; spare < SHARDS; spare++) {
			scope = scope_open();
			leave_descriptors(spare);
			check_loads(&setup, open_tensors(directory), tensors, SHARDS);
			scope_close(scope);
		}
		write_blob(path_beside(first, "model.safetensors.index.json"),
			   make_blob(formatted("{\"weight_map\":{%s}}", index->bytes)));
	}
}
