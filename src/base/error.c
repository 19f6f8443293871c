/* SPDX-License-Identifier: MIT */
#include "base/error.h"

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

/* Any string may be a URL with a secret. A format is a literal, and far shorter than the room. */
__attribute__((format_arg(2))) static const char *mark_strings(char marked[PS_ERROR_MAX],
							       const char *format)
{
	char *end = marked;

	for (const char *at = format; *at && end < marked + PS_ERROR_MAX - 2; at++) {
		*end++ = *at;
		if (at > format && at[-1] == '%' && *at == 's')
			*end++ = PS_END_MARK;
	}
	*end = '\0';
	return marked;
}

__attribute__((format(printf, 2, 0))) static void word(int errnum, const char *format, va_list args)
{
	char text[5 * PS_ERROR_MAX], marked[PS_ERROR_MAX];
	char meaning[128];
	size_t length;

	vsnprintf(text, sizeof(text) - 256, mark_strings(marked, format), args);
	length = strlen(text);
	if (errnum)
		snprintf(text + length, sizeof(text) - length, ": %s%s",
			 strerror_r(errnum, meaning, sizeof(meaning)), remedy(errnum));
	ps_url_redact(text);
	for (char *mark = text; (mark = strchr(mark, PS_END_MARK));)
		memmove(mark, mark + 1, strlen(mark));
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
