/* SPDX-License-Identifier: MIT */
/* The thread's last error. An error is worded where it is decided. */
#ifndef PS_BASE_ERROR_H
#define PS_BASE_ERROR_H

#include <errno.h>
#include <inttypes.h>

#define PS_ERROR_MAX 1024

/* An error on its way from the thread that met it to the one that asks. */
struct ps_error {
	int code; /* 0 or a negative errno */
	char text[PS_ERROR_MAX];
};

void ps_error_word(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The same, followed by the meaning of errnum and, if there is a usual one, its remedy. */
int ps_error_word_errno(int errnum, const char *format, ...) __attribute__((format(printf, 2, 3)));

static inline int ps_negative(int code)
{
	return code < 0 ? code : -EIO;
}

/* Both take a positive errno and give it back negated, to be returned. */
#define ps_fail(errnum, ...) (ps_error_word(__VA_ARGS__), -(errnum))
#define ps_fail_errno(errnum, ...) ps_negative(ps_error_word_errno(errnum, __VA_ARGS__))

#define ps_fail_null(what) ps_fail(EINVAL, "%s must not be NULL", what)
#define ps_fail_memory() ps_fail(ENOMEM, "out of memory; free some or raise the process's limit")

/* -ERANGE unless a caller's index is below the count. Kind is what is counted. */
static inline int ps_check_index(uint64_t index, uint64_t count, const char *kind)
{
	if (index < count)
		return 0;
	return ps_fail(ERANGE, "there is no %s %" PRIu64 " among %" PRIu64 "; they count from 0",
		       kind, index, count);
}

void ps_error_prefix(const char *kind, const char *label);

/* Puts a thing's kind and label before the last error, if there are both. Returns the code. */
static inline int ps_error_label(int code, const char *kind, const char *label)
{
	if (code && label && *label)
		ps_error_prefix(kind, label);
	return code;
}

/* Keeps this thread's last error, with its code. */
void ps_error_save(struct ps_error *error, int code);

/* The same, with -EIO for a file server's timeout: from a wait, that must only mean "not yet". */
void ps_error_save_outcome(struct ps_error *error, int code);

/* Makes a kept error this thread's last, if there is one, and returns its code. */
int ps_error_raise(const struct ps_error *error);

/* A size as people read it and as it is: "1.50 GiB (1610612736 bytes)". */
struct ps_size_text {
	char text[48];
};
struct ps_size_text ps_size_text(uint64_t bytes);
#define PS_SIZE(bytes) (ps_size_text(bytes).text)

#endif
