/* SPDX-License-Identifier: MIT */
#include "common/printable.h"

#include <stdint.h>
#include <string.h>

#define REPLACEMENT 0xfffd
#define ELLIPSIS "..."

struct character {
	uint32_t code;
	unsigned int length;
	bool invalid; /* a byte that is not part of UTF-8 */
};

static struct character decode_utf8(const char *text, size_t length)
{
	static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	const struct character invalid = { REPLACEMENT, 1, true };
	const unsigned char *bytes = (const unsigned char *)text;
	unsigned int count = *bytes >= 0xf0 ? 4 : *bytes >= 0xe0 ? 3 : 2;
	uint32_t code = *bytes & (0x7fU >> count);

	if (*bytes < 0x80)
		return (struct character){ *bytes, 1, false };
	if (*bytes < 0xc0 || *bytes >= 0xf8 || count > length)
		return invalid;
	for (unsigned int i = 1; i < count; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return invalid;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	if (code < least[count] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return invalid;
	return (struct character){ code, count, false };
}

static bool is_unsafe(struct character c)
{
	bool control = c.code < ' ' || (c.code >= 0x7f && c.code <= 0x9f);
	bool mark = c.code == 0x61c || c.code == 0x200e || c.code == 0x200f;
	bool separator_or_override = c.code >= 0x2028 && c.code <= 0x202e;
	bool isolate = c.code >= 0x2066 && c.code <= 0x2069;

	return c.invalid || control || mark || separator_or_override || isolate;
}

char *make_printable(char *text)
{
	const char *end = text + strlen(text);
	char *to = text;
	struct character c;

	for (const char *from = text; from < end; from += c.length) {
		c = decode_utf8(from, (size_t)(end - from));
		if (is_unsafe(c))
			*to++ = '?';
		else
			to = (char *)memmove(to, from, c.length) + c.length;
	}
	*to = '\0';
	return text;
}

size_t count_characters(const char *text, size_t length)
{
	size_t count = 0;

	for (size_t at = 0; at < length; count++)
		at += decode_utf8(text + at, length - at).length;
	return count;
}

bool is_utf8(const char *text, size_t length)
{
	struct character c;

	for (size_t at = 0; at < length; at += c.length) {
		c = decode_utf8(text + at, length - at);
		if (c.invalid)
			return false;
	}
	return true;
}

bool is_plain_utf8(const char *text, size_t length)
{
	return is_utf8(text, length) && !memchr(text, '\0', length);
}

/* The stream is not locked, since a lock for each byte would dominate a million names. */
static void put_bytes(const char *text, size_t length, FILE *stream)
{
	for (size_t i = 0; i < length; i++)
		putc_unlocked(text[i], stream);
}

void print_text(const char *text, size_t length, size_t most, FILE *stream)
{
	bool shortened = length > most && count_characters(text, length) > most;
	size_t left = shortened ? most - strlen(ELLIPSIS) : most;
	struct character c;

	for (size_t at = 0; at < length && left; at += c.length, left--) {
		c = decode_utf8(text + at, length - at);
		if (is_unsafe(c))
			put_bytes("?", 1, stream);
		else
			put_bytes(text + at, c.length, stream);
	}
	if (shortened)
		fputs(ELLIPSIS, stream);
}

static void put_json(const char *text, struct character c, FILE *stream)
{
	if (is_unsafe(c))
		fprintf(stream, "\\u%04x", (unsigned int)c.code);
	else
		put_bytes(text, c.length, stream);
}

void print_json_string(const char *text, size_t length, FILE *stream)
{
	struct character c;

	put_bytes("\"", 1, stream);
	for (size_t at = 0; at < length; at += c.length) {
		c = decode_utf8(text + at, length - at);
		if (c.code == '"' || c.code == '\\')
			put_bytes("\\", 1, stream);
		put_json(text + at, c, stream);
	}
	put_bytes("\"", 1, stream);
}

void print_json_source(const char *source, size_t length, FILE *stream)
{
	struct character c;

	for (size_t at = 0; at < length; at += c.length) {
		c = decode_utf8(source + at, length - at);
		/*
		 * JSON has control characters only between tokens, and other unsafe ones only in
		 * strings.
		 */
		if (c.code < ' ')
			put_bytes(" ", 1, stream);
		else
			put_json(source + at, c, stream);
	}
}
