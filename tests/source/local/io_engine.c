/* SPDX-License-Identifier: MIT */
/* Which engine a queue gets. */
#include "support/engine/workload.h"
#include "support/fault/inject.h"

#include <sys/syscall.h>

static struct pinstage_queue_options asking_for(enum pinstage_engine engine, uint64_t flags)
{
	struct pinstage_queue_options options = SMALL_QUEUE;

	options.engine = engine;
	options.flags = flags;
	return options;
}

/* Gives the queue's fallbacks. */
static uint64_t check_engine(struct pinstage_queue_options options, enum pinstage_engine expected)
{
	struct setup setup = make_setup(options);

	note_case("engine %u, flags %u", options.engine, (unsigned)options.flags);
	load_and_check(&setup, 3 * MIB + 1);
	save_and_check(&setup, 3 * MIB + 1);
	setup.options.route = options.flags ? PINSTAGE_ROUTE_BUFFERED : PINSTAGE_ROUTE_DIRECT;
	load_and_check(&setup, 3 * MIB + 1);
	CHECK_EQ(queue_info(setup.queue).engine, expected);
	return queue_info(setup.queue).fallbacks;
}

TEST(engine, io_uring_is_the_default_and_threads_are_used_on_request)
{
	uint64_t fallbacks = 0;

	require_io_uring();
	fallbacks |= check_engine(asking_for(PINSTAGE_ENGINE_AUTO, 0), PINSTAGE_ENGINE_URING);
	fallbacks |= check_engine(asking_for(PINSTAGE_ENGINE_URING, PINSTAGE_QUEUE_STRICT),
				  PINSTAGE_ENGINE_URING);
	fallbacks |= check_engine(asking_for(PINSTAGE_ENGINE_THREADS, 0), PINSTAGE_ENGINE_THREADS);
	CHECK_EQ(fallbacks & (PINSTAGE_FALLBACK_URING | PINSTAGE_FALLBACK_LANES), 0);
}

TEST(engine, threads_take_over_where_io_uring_is_refused_unless_it_was_strictly_asked_for)
{
	const struct pinstage_queue_options lenient[] = {
		asking_for(PINSTAGE_ENGINE_AUTO, 0),
		asking_for(PINSTAGE_ENGINE_AUTO, PINSTAGE_QUEUE_STRICT),
		asking_for(PINSTAGE_ENGINE_URING, 0),
	};
	struct pinstage_queue_options strict =
		asking_for(PINSTAGE_ENGINE_URING, PINSTAGE_QUEUE_STRICT);
	struct pinstage_queue *queue;

	refuse_system_call(SYS_io_uring_setup, EPERM);
	for (size_t i = 0; i < COUNT(lenient); i++)
		CHECK(check_engine(lenient[i], PINSTAGE_ENGINE_THREADS) & PINSTAGE_FALLBACK_URING);
	FAILS(pinstage_queue_create(the_device(), &strict, &queue), ENOTSUP);
	MENTIONS("io_uring");
}

TEST(engine, a_ring_that_may_be_set_up_but_not_entered_counts_as_refused)
{
	refuse_system_call(SYS_io_uring_enter, EPERM);
	CHECK(check_engine(SMALL_QUEUE, PINSTAGE_ENGINE_THREADS) & PINSTAGE_FALLBACK_URING);
}

TEST(engine, io_uring_works_without_registered_buffers_and_files)
{
	uint64_t fallbacks;

	require_io_uring();
	refuse_io_uring_registration();
	fallbacks = check_engine(asking_for(PINSTAGE_ENGINE_URING, 0), PINSTAGE_ENGINE_URING);
	CHECK(fallbacks & PINSTAGE_FALLBACK_FIXED);
}

/* The device is opened afterwards, so its driver meets the filter too. */
TEST(engine, all_works_without_the_calls_that_docker_refuses)
{
	static const int calls[] = { SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register,
				     SYS_mbind,		 SYS_get_mempolicy,  SYS_set_mempolicy,
				     SYS_move_pages };

	require_direct();
	for (size_t i = 0; i < COUNT(calls); i++)
		refuse_system_call(calls[i], EPERM);
	refuse_system_call(SYS_clone3, ENOSYS);
	check_workload(ONE_LANE, make_workload(), DIRECT_OPEN | MAPPED_OPEN);
}
