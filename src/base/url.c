/* SPDX-License-Identifier: MIT */
#include "base/url.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* These may follow a URL in a sentence. */
#define PUNCTUATION ":;,.'\")"

static bool starts_with(const char *text, const char *prefix)
{
	return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

enum ps_scheme ps_url_scheme(const char *path)
{
	if (starts_with(path, "http://") || starts_with(path, "https://"))
		return PS_SCHEME_HTTP;
	if (starts_with(path, "s3://"))
		return PS_SCHEME_S3;
	return starts_with(path, "hf://") ? PS_SCHEME_HUB : PS_SCHEME_NONE;
}

const char *ps_url_authority(const char *url)
{
	return url + strcspn(url, ":") + strlen("://");
}

size_t ps_url_origin_length(const char *url)
{
	const char *authority = ps_url_authority(url);

	return (size_t)(authority - url) + strcspn(authority, "/?#");
}

bool ps_url_same_origin(const char *a, const char *b)
{
	return ps_url_origin_length(a) == ps_url_origin_length(b) &&
	       strncasecmp(a, b, ps_url_origin_length(a)) == 0;
}

static void cut_out(char *from, const char *to)
{
	memmove(from, to, strlen(to) + 1);
}

/* A password with a slash or a space that should have been encoded looks like a bad port. */
static bool has_bad_port(const char *authority)
{
	const char *colon = authority + strcspn(authority, ":[@/?# \n");
	char after = colon[strspn(colon, "0123456789" PUNCTUATION)];

	return *colon == ':' && !strchr("/?# \n", after);
}

/*
 * Returns the authority of the HTTP URL that a text starts with, or NULL. A URL that has been
 * handled as a path has only one slash left, and still has its secrets.
 */
static char *http_authority(char *text)
{
	char *authority;

	if (!starts_with(text, "http:/") && !starts_with(text, "https:/"))
		return NULL;
	authority = text + strcspn(text, "/") + 1;
	return authority + (*authority == '/');
}

/* The authority ends at the first of the given characters. */
static void strip_user(char *authority, const char *ends)
{
	size_t user =
		has_bad_port(authority) && strchr(authority, '@') ? strcspn(authority, "@") : 0;
	const char *at = memrchr(authority, '@', user + strcspn(authority + user, ends));

	if (at)
		cut_out(authority, at + 1);
}

void ps_url_strip_secrets(char *url)
{
	char *authority;

	for (url += strspn(url, " \t\n"); !(authority = http_authority(url)); url++)
		if (!*url || *url == ' ' || ps_is_url(url))
			return;
	strip_user(authority, "/");
	authority[strcspn(authority, "?#")] = '\0';
	/* A URL that was cut short within its password has no "@". */
	if (has_bad_port(authority) && !strchr(authority, '/'))
		authority[strcspn(authority, ":")] = '\0';
}

/* A query goes on to the last parameter before the next URL. */
static const char *query_end(const char *query)
{
	const char *end = query;

	for (const char *at = query; *at && *at != '\n' && !(*at == ' ' && ps_is_url(at + 1)); at++)
		if (*at == '&' && memchr(at, '=', strcspn(at, " \n")))
			end = at;
	end += strcspn(end, " \n");
	while (strchr(PUNCTUATION, end[-1]))
		end--;
	return end;
}

/* A URL may hold spaces, so whatever looks like a query anywhere after one is taken for its own. */
void ps_url_redact(char *text)
{
	bool after_url = false, in_url = false;

	for (char *at = text; *at; at += *at != '\0') {
		char *authority = http_authority(at);

		if (authority) {
			strip_user(authority, "/ ");
			after_url = in_url = true;
		}
		if (*at == '?' && (in_url || (after_url && memchr(at, '=', strcspn(at, " ")))))
			cut_out(at, query_end(at));
		in_url = in_url && *at != ' ';
	}
}

/* The answer of isalnum() depends on the locale. */
static bool is_unreserved(unsigned char byte)
{
	return (byte >= '0' && byte <= '9') || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z') ||
	       strchr("-._~", byte);
}

void ps_url_encode(struct ps_text *out, const char *text, size_t length, const char *kept)
{
	for (size_t i = 0; i < length; i++) {
		unsigned char byte = (unsigned char)text[i];

		if (is_unreserved(byte) || strchr(kept, byte))
			ps_text_add(out, &byte, 1);
		else
			ps_text_print(out, "%%%02X", byte);
	}
}

bool ps_url_decode(char *text)
{
	const char *in = text;

	for (; *in; text++) {
		if (in[0] == '%' && isxdigit((unsigned char)in[1]) &&
		    isxdigit((unsigned char)in[2])) {
			*text = (char)strtoul((char[]){ in[1], in[2], '\0' }, NULL, 16);
			in += 3;
		} else {
			*text = *in++;
		}
		if (!*text)
			return false;
	}
	*text = '\0';
	return true;
}
