/* SPDX-License-Identifier: MIT */
#include "support/harness/check.h"

#include <ctype.h>
#include <inttypes.h>
#include <pinstage.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static _Thread_local char setup_note[64], case_note[512];
static const char *test_notes[2]; /* those of the test's thread */
static pid_t test_thread;

__attribute__((constructor)) static void remember_test_thread(void)
{
	test_thread = gettid();
	test_notes[0] = setup_note;
	test_notes[1] = case_note;
}

void tell_case(void)
{
	const char *const parts[] = { "case: ", test_notes[0], test_notes[1], "\n" };

	for (size_t i = 0; *test_notes[1] && i < COUNT(parts); i++)
		if (write(STDERR_FILENO, parts[i], strlen(parts[i])) < 0)
			return;
}

void note_setup(const char *engine, const char *route)
{
	snprintf(setup_note, sizeof(setup_note), "%s, %s; ", engine, route);
	case_note[0] = '\0';
}

void note_case(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(case_note, sizeof(case_note), format, arguments);
	va_end(arguments);
}

void note_more(const char *format, ...)
{
	size_t used = strlen(case_note);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(case_note + used, sizeof(case_note) - used, format, arguments);
	va_end(arguments);
}

uint64_t next_seed(void)
{
	static uint64_t taken;
	const char *given = getenv("PINSTAGE_TEST_SEED");
	uint64_t first = given ? strtoull(given, NULL, 0) : 1;

	note_case("seed %" PRIu64 " of PINSTAGE_TEST_SEED=%" PRIu64, first + taken, first);
	return first + taken++;
}

void fail(struct place place, const char *format, ...)
{
	char detail[256], message[2048];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(detail, sizeof(detail), format, arguments);
	va_end(arguments);
	snprintf(message, sizeof(message), "%s:%d: %s: %s\ncase: %s%s\nlast error: %s", place.file,
		 place.line, place.text, detail, setup_note, case_note, pinstage_last_error());
	/* Criterion can unwind only the test's own thread. */
	if (gettid() == test_thread)
		cr_assert_fail("%s", message);
	fprintf(stderr, "%s\n", message);
	abort();
}

void check_equal(struct place place, int64_t a, int64_t b)
{
	if (a != b)
		fail(place, "%" PRId64 " is not %" PRId64, a, b);
}

void check_at_most(struct place place, int64_t a, int64_t b)
{
	if (a > b)
		fail(place, "%" PRId64 " is more than %" PRId64, a, b);
}

uint64_t count_same(const uint8_t *one, const uint8_t *other, uint64_t length)
{
	uint64_t same = 0;

	if (!length || memcmp(one, other, length) == 0)
		return length;
	while (same + 1 < length && one[same] == other[same])
		same++;
	return same;
}

void check_bytes(struct place place, const void *actual, const void *expected, uint64_t length)
{
	const uint8_t *got = actual, *wanted = expected;
	uint64_t i = count_same(got, wanted, length);

	if (i < length)
		fail(place, "byte %" PRIu64 " of %" PRIu64 " is 0x%02x, not 0x%02x", i, length,
		     got[i], wanted[i]);
}

void fail_result(struct place place, int result, int expected)
{
	fail(place, "gave %d (%s), not %d (%s)", result, strerror(-result), expected,
	     strerror(-expected));
}

void check_message(struct place place)
{
	const char *message = pinstage_last_error();

	if (!message[0] || strchr(message, '\n'))
		fail(place, "the message is not one line");
}

void check_mentions(struct place place, const char *text)
{
	if (!strcasestr(pinstage_last_error(), text))
		fail(place, "\"%s\" is not in the message", text);
}

bool mentions_number(uint64_t number)
{
	for (const char *at = pinstage_last_error(); *at;) {
		char *end;

		if (!isdigit((unsigned char)*at)) {
			at++;
			continue;
		}
		if (strtoull(at, &end, 10) == number)
			return true;
		at = end;
	}
	return false;
}

int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 * MILLISECOND + now.tv_nsec;
}

void pause_briefly(void)
{
	usleep(200);
}

void pause_a_while(void)
{
	usleep(A_WHILE / 1000);
}
