/* SPDX-License-Identifier: MIT */
#include "base/parallel.h"

#include "base/arith.h"
#include "base/error.h"
#include "base/interrupt.h"

#define MAX_THREADS 16
#define TASKS_PER_ROUND 256

/* The threads share out a round's tasks among themselves. */
struct round {
	uint64_t first, count;
	ps_task *task;
	void *context;
	_Atomic uint64_t next;
	atomic_bool interrupted;
	bool done[TASKS_PER_ROUND];
};

static void *take_tasks(void *argument)
{
	struct round *round = argument;

	ps_interrupt_follow(&round->interrupted);
	for (uint64_t i = round->next++; i < round->count; i = round->next++) {
		round->done[i] = !round->task(round->first + i, round->context);
		if (!round->done[i] || round->interrupted)
			round->next = round->count;
	}
	return NULL;
}

static void run_on_threads(struct round *round, uint64_t wanted)
{
	pthread_t threads[MAX_THREADS];
	uint64_t started = 0;

	while (started < wanted && !ps_thread_start(&threads[started], take_tasks, round))
		started++;
	while (started)
		ps_interruptible_join(threads[--started], &round->interrupted);
}

/* The caller's thread runs what the others have left, so an error's message is its own. */
static int run_round(struct round *round, uint64_t tasks_per_thread)
{
	int err = 0;

	if (round->count > 1)
		run_on_threads(round, ps_min(round->count / tasks_per_thread, MAX_THREADS));
	if (round->interrupted)
		return ps_fail(EINTR, "the indexing of the files was interrupted");
	for (uint64_t i = 0; !err && i < round->count; i++)
		if (!round->done[i])
			err = round->task(round->first + i, round->context);
	return err;
}

int ps_run_tasks(uint64_t count, uint64_t tasks_per_thread, ps_task *task, void *context)
{
	int err = 0;

	for (uint64_t at = 0; !err && at < count; at += TASKS_PER_ROUND) {
		struct round round = { .first = at,
				       .count = ps_min(count - at, TASKS_PER_ROUND),
				       .task = task,
				       .context = context };

		err = run_round(&round, tasks_per_thread);
	}
	return err;
}
