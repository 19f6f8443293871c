/* SPDX-License-Identifier: MIT */
/* What every call goes through: the lock, initialisation and the failures that tests ask for. */
#include "libcuda/standin.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_FUNCTIONS 128

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
struct settings settings = { .memory_bytes = UINT64_C(16) << 30,
			     .max_registration_bytes = UINT64_MAX,
			     .max_pitch = INT32_MAX };

static _Atomic pid_t initialised_by;
static _Atomic uint64_t calls_made;
static atomic_bool leaks_ignored;
static _Thread_local const char *function_called;

static struct planned_failure {
	const char *function;
	unsigned calls_left;
	enum standin_failure failure;
} planned;

static struct tally {
	const char *function;
	uint64_t calls;
} tallies[MAX_FUNCTIONS];

void die(const char *format, ...)
{
	char message[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	fprintf(stderr, "libcuda stand-in: %s%s%s\n", function_called ? function_called : "",
		function_called ? ": " : "", message);
	abort();
}

void *allocate(size_t bytes)
{
	void *memory = calloc(1, bytes);

	if (!memory)
		die("out of host memory");
	return memory;
}

void call_count(void)
{
	calls_made++;
}

/* False in a child of fork(), where the lock may be held for good. */
static bool usable(void)
{
	return initialised_by == getpid();
}

/* Each function always gives its name by the same pointer. */
static void tally(const char *function)
{
	struct tally *entry = tallies;

	while (entry->function && entry->function != function)
		if (++entry == tallies + MAX_FUNCTIONS)
			die("too many functions to count");
	entry->function = function;
	entry->calls++;
}

static CUresult planned_result(const char *function)
{
	if (!planned.calls_left || strcmp(function, planned.function) != 0 || --planned.calls_left)
		return CUDA_SUCCESS;
	if (planned.failure == STANDIN_FAIL_ONCE)
		return CUDA_ERROR_UNKNOWN;
	settings.broken = true;
	streams_wake();
	return CUDA_SUCCESS;
}

CUresult completion_result(void)
{
	if (!settings.broken)
		return CUDA_SUCCESS;
	streams_drain(NULL);
	return CUDA_ERROR_ILLEGAL_ADDRESS;
}

CUresult call_enter(const char *function, enum call_kind kind)
{
	CUresult result;

	call_count();
	function_called = function;
	if (!usable()) {
		if (kind != CALL_ANYWHERE)
			die("called before cuInit, or in a child of fork()");
		return CUDA_ERROR_NOT_INITIALIZED;
	}
	pthread_mutex_lock(&lock);
	if (kind != CALL_ANYWHERE)
		context_current();
	tally(function);
	result = planned_result(function);
	return !result && kind == CALL_IN_CONTEXT ? completion_result() : result;
}

void call_leave(const CUresult *refusal)
{
	function_called = NULL;
	if (*refusal != CUDA_ERROR_NOT_INITIALIZED)
		pthread_mutex_unlock(&lock);
}

CUresult cuInit(unsigned flags)
{
	pid_t nobody = 0;

	call_count();
	if (flags)
		return CUDA_ERROR_INVALID_VALUE;
	atomic_compare_exchange_strong(&initialised_by, &nobody, getpid());
	return usable() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

static void fail(const char *function, unsigned nth, enum standin_failure failure)
{
	pthread_mutex_lock(&lock);
	planned = (struct planned_failure){ function, nth, failure };
	pthread_mutex_unlock(&lock);
}

static bool recover(void)
{
	bool reached;

	pthread_mutex_lock(&lock);
	reached = planned.calls_left == 0;
	planned.calls_left = 0;
	settings.broken = false;
	pthread_mutex_unlock(&lock);
	return reached;
}

static void set_memory(uint64_t bytes_per_device)
{
	pthread_mutex_lock(&lock);
	settings.memory_bytes = bytes_per_device;
	pthread_mutex_unlock(&lock);
}

static void set_switch(bool *setting, bool value)
{
	pthread_mutex_lock(&lock);
	*setting = value;
	streams_wake();
	pthread_mutex_unlock(&lock);
}

static void lose(void)
{
	set_switch(&settings.broken, true);
}

static void fail_unregistering(void)
{
	set_switch(&settings.fail_unregistering, true);
}

static void share_page_tables(void)
{
	set_switch(&settings.share_page_tables, true);
}

static void refuse_read_only(bool refuse)
{
	set_switch(&settings.refuse_read_only, refuse);
}

static void limit_registrations(uint64_t max_bytes)
{
	pthread_mutex_lock(&lock);
	settings.max_registration_bytes = max_bytes;
	pthread_mutex_unlock(&lock);
}

static void limit_pitch(int max_bytes)
{
	pthread_mutex_lock(&lock);
	settings.max_pitch = max_bytes;
	pthread_mutex_unlock(&lock);
}

static void hide_references(void)
{
	set_switch(&settings.hide_references, true);
}

static void play_cuda_12_0(void)
{
	set_switch(&settings.play_cuda_12_0, true);
}

static void expect_overlaps(bool expect)
{
	set_switch(&settings.expect_overlaps, expect);
}

static uint64_t calls(void)
{
	return calls_made;
}

static uint64_t calls_of(const char *function)
{
	uint64_t count = 0;

	pthread_mutex_lock(&lock);
	for (int i = 0; i < MAX_FUNCTIONS && tallies[i].function; i++)
		if (strcmp(tallies[i].function, function) == 0)
			count = tallies[i].calls;
	pthread_mutex_unlock(&lock);
	return count;
}

static void hold_copies(bool hold)
{
	set_switch(&settings.hold_copies, hold);
}

static unsigned copies_in_flight(void)
{
	unsigned copies;

	pthread_mutex_lock(&lock);
	copies = streams_count_copies();
	pthread_mutex_unlock(&lock);
	return copies;
}

static void ignore_leaks(void)
{
	leaks_ignored = true;
}

__attribute__((destructor)) static void check_leaks(void)
{
	if (!usable() || leaks_ignored)
		return;
	pthread_mutex_lock(&lock);
	ledger_check(NULL);
	pthread_mutex_unlock(&lock);
}

__attribute__((visibility("default"))) const struct standin_hooks standin_hooks = {
	.fail = fail,
	.recover = recover,
	.lose = lose,
	.fail_unregistering = fail_unregistering,
	.share_page_tables = share_page_tables,
	.set_memory = set_memory,
	.refuse_read_only = refuse_read_only,
	.limit_registrations = limit_registrations,
	.limit_pitch = limit_pitch,
	.hide_references = hide_references,
	.expect_overlaps = expect_overlaps,
	.calls = calls,
	.calls_of = calls_of,
	.hold_copies = hold_copies,
	.copies_in_flight = copies_in_flight,
	.check_leaks = check_leaks,
	.ignore_leaks = ignore_leaks,
	.play_cuda_12_0 = play_cuda_12_0,
	.synchronizations = context_synchronizations,
};
