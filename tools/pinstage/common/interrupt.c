/* SPDX-License-Identifier: MIT */
#include "common/interrupt.h"

#include <pinstage.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

static atomic_int caught;

static void record_signal(int number)
{
	caught = number;
}

static int is_interrupted(void *unused)
{
	(void)unused;
	return caught;
}

void interrupt_watch(void)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };
	const struct sigaction action = { .sa_handler = record_signal, .sa_flags = SA_RESETHAND };
	struct sigaction before;

	for (size_t i = 0; i < sizeof(numbers) / sizeof(numbers[0]); i++)
		if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
			sigaction(numbers[i], &action, NULL);
	pinstage_set_interrupt(is_interrupted, NULL);
	/* Passing ulimit -f is then an error to report, with no temporary file left behind. */
	signal(SIGXFSZ, SIG_IGN);
}

bool interrupted(void)
{
	return caught;
}

void interrupt_deliver(void)
{
	if (!caught)
		return;
	fputs("pinstage: cancelled\n", stderr);
	signal(caught, SIG_DFL);
	raise(caught);
}
