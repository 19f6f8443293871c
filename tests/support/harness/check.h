/* SPDX-License-Identifier: MIT */
/* Tests and their assertions. A failed assertion says which case of a loop it was in. */
#ifndef TESTS_SUPPORT_HARNESS_CHECK_H
#define TESTS_SUPPORT_HARNESS_CHECK_H

#include <criterion/criterion.h>
#include <errno.h>
#include <stdint.h>
#include <stdnoreturn.h>

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define MILLISECOND INT64_C(1000000)

/* How long something that must not happen is given to happen. No passing test depends on it. */
#define A_WHILE (30 * MILLISECOND)
/* How long something that must happen is waited for. */
#define WAIT_LIMIT (20000 * MILLISECOND)

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* One of the library's structs, with its size set. */
#define SIZED(type, ...) ((struct type){ .struct_size = sizeof(struct type), __VA_ARGS__ })

/* Leaks are looked for inside the test: Criterion counts a failure in .fini as a pass. */
#define TEST(suite, name)                       \
	static void name(void);                 \
	Test(suite, name, .fini = test_abandon) \
	{                                       \
		test_begin();                   \
		name();                         \
		test_end();                     \
	}                                       \
	static void name(void)

void test_begin(void);
void test_end(void);
void test_abandon(void);
noreturn void skip(const char *reason);

/* Name what the thread is working on. A new setup clears the case. */
void note_setup(const char *engine, const char *route);
void note_case(const char *format, ...) __attribute__((format(printf, 1, 2)));
void note_more(const char *format, ...) __attribute__((format(printf, 1, 2)));

/*
 * For a random case, which it notes. Seeds count up in each test, from $PINSTAGE_TEST_SEED or else
 * from 1, so a failure comes back with the same value.
 */
uint64_t next_seed(void);

/* Prints what the test's own thread has noted. Fit for a signal handler. */
void tell_case(void);

struct place {
	const char *file;
	int line;
	const char *text;
};
#define HERE(text) ((struct place){ __FILE__, __LINE__, text })

#define CHECK(condition) ((condition) ? (void)0 : fail(HERE(#condition), "false"))
#define CHECK_EQ(a, b) check_equal(HERE(#a " == " #b), (int64_t)(a), (int64_t)(b))
#define CHECK_LE(a, b) check_at_most(HERE(#a " <= " #b), (int64_t)(a), (int64_t)(b))
#define CHECK_BYTES(actual, expected, length) check_bytes(HERE(#actual), actual, expected, length)

/* A call into the library succeeds; or it gives -errnum, and a message of one line. */
#define OK(call) check_result(HERE(#call), call, 0)
#define FAILS(call, errnum) check_result(HERE(#call), call, -(errnum))

/* The library's latest message holds this text, or this number in decimal. */
#define MENTIONS(text) check_mentions(HERE(#text), text)
#define MENTIONS_NUMBER(number) \
	(mentions_number(number) ? (void)0 : fail(HERE(#number), "not in the message"))

#define EVENTUALLY(condition)                                         \
	for (int64_t since = now_ns(); !(condition); pause_briefly()) \
		if (now_ns() - since > WAIT_LIMIT)                    \
	fail(HERE(#condition), "never became true")

noreturn void fail(struct place place, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
void check_equal(struct place place, int64_t a, int64_t b);
void check_at_most(struct place place, int64_t a, int64_t b);
void check_bytes(struct place place, const void *actual, const void *expected, uint64_t length);
void check_mentions(struct place place, const char *text);
void check_message(struct place place);
noreturn void fail_result(struct place place, int result, int expected);
bool mentions_number(uint64_t number);

/* Inline, so that the static analyser sees that out-pointers are set afterwards. */
static inline void check_result(struct place place, int result, int expected)
{
	if (result != expected)
		fail_result(place, result, expected);
	if (result)
		check_message(place);
}

/* How many bytes come before the first that differs. */
uint64_t count_same(const uint8_t *one, const uint8_t *other, uint64_t length);

int64_t now_ns(void);
void pause_briefly(void);
void pause_a_while(void);

#endif
