/* SPDX-License-Identifier: MIT */
/* Lanes and slots: how many there are, when they start and how they are shared. */
#include "support/engine/setup.h"
#include "support/fault/inject.h"
#include "support/harness/scope.h"

#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>

static uint32_t max_lanes_with(struct pinstage_queue_options options)
{
	size_t scope = scope_open();
	uint32_t lanes = queue_info(make_setup(options).queue).max_lanes;

	scope_close(scope);
	return lanes;
}

TEST(queue, the_lanes_are_this_process_share_of_the_cpus_it_may_use)
{
	struct pinstage_queue_options sparing =
		SIZED(pinstage_queue_options, .flags = PINSTAGE_QUEUE_SPARE_CPUS);
	uint32_t alone = max_lanes_with(DEFAULT_QUEUE), cpus;
	cpu_set_t allowed;

	CHECK_EQ(sched_getaffinity(0, sizeof(allowed), &allowed), 0);
	cpus = (uint32_t)CPU_COUNT(&allowed);
	/* A cgroup's quota may lower any of these. */
	CHECK(alone >= 1 && alone <= cpus && alone <= 16);
	CHECK_LE(max_lanes_with(SIZED(pinstage_queue_options, .processes = 2)), (cpus + 1) / 2);
	CHECK_EQ(max_lanes_with(SIZED(pinstage_queue_options, .processes = cpus)), 1);
	CHECK_LE(max_lanes_with(sparing), cpus - cpus / 4);
	CHECK_LE(alone - alone / 4, max_lanes_with(sparing));
	CHECK_EQ(max_lanes_with(SIZED(pinstage_queue_options, .processes = UINT32_MAX)), 1);

	CPU_ZERO(&allowed);
	CPU_SET((size_t)sched_getcpu(), &allowed);
	CHECK_EQ(sched_setaffinity(0, sizeof(allowed), &allowed), 0);
	CHECK_EQ(max_lanes_with(DEFAULT_QUEUE), 1);
	CHECK_EQ(max_lanes_with(SIZED(pinstage_queue_options, .max_lanes = 5)), 5);
}

TEST(queue, no_budget_is_exceeded_however_many_lanes_are_asked_for)
{
	const uint64_t budgets[] = { 64 * KIB, 100001, 3 * MIB + 1, 0 };

	for (size_t i = 0; i < COUNT(budgets); i++) {
		uint64_t budget = budgets[i] ? budgets[i] : 256 * MIB;
		size_t scope = scope_open();
		struct setup setup = make_setup(SIZED(
			pinstage_queue_options, .max_pinned_bytes = budgets[i], .max_lanes = 256));
		struct pinstage_queue_info info;

		note_case("budget %zu", (size_t)budgets[i]);
		load_and_check(&setup, MIB + 1);
		save_and_check(&setup, MIB + 1);
		info = queue_info(setup.queue);
		CHECK(info.lanes >= 1 && info.lanes <= info.max_lanes);
		CHECK_LE(info.pinned_bytes, budget);
		CHECK_LE(info.max_lanes * info.slot_bytes * info.slots_per_lane, budget);
		scope_close(scope);
	}
}

TEST(queue, a_small_load_has_one_lane_and_a_large_one_starts_more)
{
	struct setup setup = make_setup(SIZED(pinstage_queue_options, .max_lanes = 4));
	struct job job = make_load(&setup, 8 * MIB);
	struct pinstage_queue_info small;

	CHECK_EQ(queue_info(setup.queue).lanes, 1);
	load_and_check(&setup, 4097);
	small = queue_info(setup.queue);
	CHECK_EQ(small.lanes, 1);
	CHECK_LE(small.pinned_bytes, small.slot_bytes * small.slots_per_lane);

	start_endless_load(&setup, &job);
	EVENTUALLY(queue_info(setup.queue).lanes == 4);
	CHECK_LE(small.pinned_bytes, queue_info(setup.queue).pinned_bytes);
}

TEST(queue, the_first_lane_does_the_work_of_those_that_cannot_start)
{
	struct setup setup = make_setup(SIZED(pinstage_queue_options, .max_lanes = 4));
	struct job job = make_load(&setup, 8 * MIB);
	struct pinstage_queue *queue;

	refuse_threads(true);
	start_endless_load(&setup, &job);
	EVENTUALLY(queue_info(setup.queue).fallbacks & PINSTAGE_FALLBACK_LANES);
	load_and_check(&setup, 3 * MIB);
	CHECK_EQ(queue_info(setup.queue).lanes, 1);
	FAILS(pinstage_queue_create(the_device(), NULL, &queue), EAGAIN);
	MENTIONS("thread");
}

static void load_unlocked(const struct setup *setup)
{
	struct job job = make_load(setup, 3 * MIB);

	load_and_check(setup, 3 * MIB);
	/* A conversion needs slots even on the host. */
	job.extent.conversion = PINSTAGE_CONVERT_SWAP16;
	finish(start_load(setup, &job.extent, 1));
	CHECK(queue_info(setup->queue).fallbacks & PINSTAGE_FALLBACK_LOCK);
}

TEST(queue, it_runs_without_mlock_and_mbind_and_says_so)
{
	the_device();
	refuse_system_call(SYS_mlock, ENOMEM);
	refuse_system_call(SYS_mlock2, ENOMEM);
	refuse_system_call(SYS_mbind, EPERM);
	for_each_engine(SMALL_QUEUE, load_unlocked);
}

static void overtake_a_huge_load(const struct setup *setup)
{
	struct job huge = make_load(setup, 8 * MIB), load = make_load(setup, 300 * KIB),
		   save = make_save(300 * KIB);
	struct pinstage_transfer *running = start_endless_load(setup, &huge);

	EVENTUALLY(transfer_info(running).done_bytes > 0);
	finish(start_load(setup, &load.extent, 1));
	finish(start_save(setup, &save.extent, 1));
	FAILS(pinstage_transfer_wait(running, 0), ETIMEDOUT);
	drop(running);
	CHECK_LOADED(load);
	CHECK_SAVED(save);
}

TEST(queue, small_transfers_end_while_a_huge_one_still_runs)
{
	for_each_engine_and_route(ONE_LANE, overtake_a_huge_load);
	for_each_engine(SMALL_QUEUE, overtake_a_huge_load);
}

struct submitter {
	pthread_t thread;
	const struct setup *setup;
	struct pinstage_transfer *shared;
	uint64_t random;
};

static void *submit_at_random(void *argument)
{
	struct submitter *submitter = argument;

	for (int round = 0; round < 4; round++) {
		uint64_t size = next_random(&submitter->random) % MIB;

		note_case("on a thread, %zu bytes", (size_t)size);
		if (round == 2)
			save_and_check(submitter->setup, size);
		else
			load_and_check(submitter->setup, size);
		queue_info(submitter->setup->queue);
		scope_close(0);
	}
	finish(submitter->shared);
	return NULL;
}

static void submit_from_many_threads(const struct setup *setup)
{
	struct job job = make_load(setup, 4 * MIB);
	struct pinstage_transfer *shared = start_load(setup, &job.extent, 1);
	struct submitter submitters[8];

	for (size_t i = 0; i < COUNT(submitters); i++) {
		submitters[i] = (struct submitter){ .setup = setup, .shared = shared, .random = i };
		CHECK_EQ(pthread_create(&submitters[i].thread, NULL, submit_at_random,
					&submitters[i]),
			 0);
	}
	for (size_t i = 0; i < COUNT(submitters); i++)
		CHECK_EQ(pthread_join(submitters[i].thread, NULL), 0);
	CHECK_LOADED(job);
}

TEST(queue, many_threads_submit_to_it_and_wait_at_once)
{
	for_each_engine_and_route(SMALL_QUEUE, submit_from_many_threads);
}
