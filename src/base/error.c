/* SPDX-License-Identifier: MIT */
#include "base/error.h"

#include "base/arith.h"
#include "base/url.h"

#include <pinstage/common.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[PS_ERROR_MAX];

static const char *remedy(int errnum)
{
	switch (errnum) {
	case ENOENT:
	case ENOTDIR:
		return "; check the path";
	case EACCES:
		return "; check its permissions and those of its directories";
	case EISDIR:
		return "; name a file inside it";
	case EMFILE:
		return "; raise the limit with ulimit -n";
	case ENAMETOOLONG:
		return "; use a shorter path";
	case ENOSPC:
	case EDQUOT:
		return "; free some space there";
	case EFBIG:
		return "; check ulimit -f and the filesystem's largest file";
	default:
		return "";
	}
}

/* The cause stands at the end, so a text that is too long for its path loses its middle. */
static void set_text(const char *text)
{
	const size_t half = PS_ERROR_MAX / 2 - 4;
	size_t length = strlen(text);

	if (length < PS_ERROR_MAX)
		memcpy(last_error, text, length + 1);
	else
		snprintf(last_error, PS_ERROR_MAX, "%.*s...%.*s", (int)half, text, (int)half,
			 text + length - half);

	/* File names can hold line breaks and terminal escapes. */
	for (char *c = last_error; *c; c++)
		if ((unsigned char)*c < ' ' || *c == 0x7f)
			*c = '?';
}

/* Returns how much the start of a format prints. A format is a literal, and fits the room. */
__attribute__((format(printf, 1, 0))) static size_t printed_length(const char *format,
								   const char *end, va_list args)
{
	char start[PS_ERROR_MAX];
	va_list copy;
	int length;

	snprintf(start, sizeof(start), "%.*s", (int)(end - format), format);
	va_copy(copy, args);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
	length = vsnprintf(NULL, 0, start, copy);
#pragma GCC diagnostic pop
	va_end(copy);
	return length < 0 ? 0 : (size_t)length;
}

/* Redacts one string of a message in place, and returns by how much that has shortened it. */
static size_t redact_string(char *string, size_t length)
{
	char after = string[length];
	size_t left;

	string[length] = '\0';
	/* The last error may start with a URL too, but is no URL and has no secrets. */
	if (strcmp(string, last_error) != 0) {
		ps_url_strip_secrets(string);
		ps_url_redact(string);
	}
	left = strlen(string);
	string[length] = after;
	memmove(string + left, string + length, strlen(string + length) + 1);
	return length - left;
}

/* A URL may hold spaces, so only the format tells where it ends in the message. */
__attribute__((format(printf, 2, 0))) static void redact_strings(char *text, const char *format,
								 va_list args)
{
	size_t printed = strlen(text), removed = 0;

	for (const char *at = format, *end; (at = strchr(at, '%')); at = end) {
		size_t from, to;

		end = at + strspn(at + 1, "-0123456789.*") + 2;
		if (end[-1] != 's')
			continue;
		from = ps_min(printed_length(format, at, args), printed);
		to = ps_min(printed_length(format, end, args), printed);
		removed += redact_string(text + from - removed, to - from);
	}
}

__attribute__((format(printf, 2, 0))) static void word(int errnum, const char *format, va_list args)
{
	char text[5 * PS_ERROR_MAX];
	char meaning[128];
	size_t length;
	va_list copy;

	va_copy(copy, args);
	vsnprintf(text, sizeof(text) - 256, format, copy);
	va_end(copy);
	if (strstr(text, ":/"))
		redact_strings(text, format, args);
	length = strlen(text);
	if (errnum)
		snprintf(text + length, sizeof(text) - length, ": %s%s",
			 strerror_r(errnum, meaning, sizeof(meaning)), remedy(errnum));
	set_text(text);
}

void ps_error_word(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	word(0, format, args);
	va_end(args);
}

int ps_error_word_errno(int errnum, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	word(errnum, format, args);
	va_end(args);
	return -errnum;
}

void ps_error_prefix(const char *kind, const char *label)
{
	ps_error_word("%s '%.256s': %s", kind, label, last_error);
}

void ps_error_save(struct ps_error *error, int code)
{
	error->code = code;
	memcpy(error->text, last_error, strlen(last_error) + 1);
}

void ps_error_save_outcome(struct ps_error *error, int code)
{
	ps_error_save(error, code == -ETIMEDOUT ? -EIO : code);
}

int ps_error_raise(const struct ps_error *error)
{
	if (error->code)
		memcpy(last_error, error->text, strlen(error->text) + 1);
	return error->code;
}

struct ps_size_text ps_size_text(uint64_t bytes)
{
	struct ps_size_text size;
	int power = 0;

	while (power < 6 && bytes >> (10 * (power + 1)))
		power++;
	if (!power)
		snprintf(size.text, sizeof(size.text), "%" PRIu64 " bytes", bytes);
	else
		snprintf(size.text, sizeof(size.text), "%.2f %ciB (%" PRIu64 " bytes)",
			 (double)bytes / (double)(UINT64_C(1) << (10 * power)), "KMGTPE"[power - 1],
			 bytes);
	return size;
}

const char *pinstage_last_error(void)
{
	return last_error;
}
