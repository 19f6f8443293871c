/* SPDX-License-Identifier: MIT */
/* What happens around every test. */
#include "support/device/native.h"
#include "support/device/objects.h"
#include "support/device/standin.h"
#include "support/harness/check.h"
#include "support/harness/scope.h"
#include "support/harness/usage.h"

#include <criterion/hooks.h>
#include <criterion/stats.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TIME_LIMIT_SECONDS 100

static int descriptors_before;

static void time_out(int signal_number)
{
	static const char message[] = "the test ran out of time\n";

	(void)signal_number;
	if (write(STDERR_FILENO, message, sizeof(message) - 1) < 0)
		_exit(EXIT_FAILURE);
	abort();
}

/* Sanitizers and the stand-in abort too. */
static void last_words(int signal_number)
{
	tell_case(); /* NOLINT(bugprone-signal-handler): it only writes */
	signal(signal_number, SIG_DFL);
	raise(signal_number);
}

void test_begin(void)
{
	signal(SIGABRT, last_words);
	signal(SIGALRM, time_out);
	signal(SIGPIPE, SIG_DFL);
	alarm(TIME_LIMIT_SECONDS);
	descriptors_before = usage_now().descriptors;
}

void test_end(void)
{
	note_setup("clean-up", "at the end of the test");
	unblock_stream();
	scope_close(0);
	release_the_device();
	EVENTUALLY(usage_now().mapped_bytes == 0);
	/* Drivers keep descriptors of their own. */
	if (on_backend(PINSTAGE_BACKEND_HOST) && !drivers_were_used)
		CHECK_EQ(usage_now().descriptors, descriptors_before);
	if (standin())
		standin()->check_leaks();
}

/* Runs after every test that was not skipped. One that failed has left its objects as they were. */
void test_abandon(void)
{
	unblock_stream();
	if (standin())
		standin()->ignore_leaks();
}

void skip(const char *reason)
{
	test_end();
	cr_skip_test("%s", reason);
	abort();
}

/* Criterion gives reasons only with --verbose, so the runner counts them and prints a line each. */
static struct {
	char reason[128];
	int tests;
} skipped[32];

ReportHook(POST_TEST)(struct criterion_test_stats *stats)
{
	size_t i = 0;

	if (stats->test_status != CR_STATUS_SKIPPED || !stats->message)
		return;
	while (i + 1 < COUNT(skipped) && skipped[i].tests &&
	       strcmp(skipped[i].reason, stats->message) != 0)
		i++;
	snprintf(skipped[i].reason, sizeof(skipped[i].reason), "%s", stats->message);
	skipped[i].tests++;
}

ReportHook(POST_ALL)(struct criterion_global_stats *stats)
{
	(void)stats;
	for (size_t i = 0; i < COUNT(skipped) && skipped[i].tests; i++)
		fprintf(stderr, "[SKIP] %2d: %s\n", skipped[i].tests, skipped[i].reason);
}
