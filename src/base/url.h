/* SPDX-License-Identifier: MIT */
/* These functions handle the text of URLs. */
#ifndef PS_BASE_URL_H
#define PS_BASE_URL_H

#include "base/text.h"

#include <stddef.h>

enum ps_scheme {
	PS_SCHEME_NONE,
	PS_SCHEME_HTTP, /* This includes https. */
	PS_SCHEME_S3,
	PS_SCHEME_HUB,
};

enum ps_scheme ps_url_scheme(const char *path);

static inline bool ps_is_url(const char *path)
{
	return ps_url_scheme(path) != PS_SCHEME_NONE;
}

/* Returns what follows the "://" of a URL. */
const char *ps_url_authority(const char *url);

/* Returns the length of a URL's scheme, user, host and port together. */
size_t ps_url_origin_length(const char *url);
bool ps_url_same_origin(const char *a, const char *b);

/*
 * Removes the user, the password and the query from one HTTP URL, which may hold spaces. It starts
 * within the first word of the string, and ends with the string. A key of S3 is left as it is.
 */
void ps_url_strip_secrets(char *url);

/* Does the same for each HTTP URL in a sentence, and has to guess where one with spaces ends. */
void ps_url_redact(char *text);

/* Adds text with every byte as %XX, except for letters, digits, "-._~" and those that are kept. */
void ps_url_encode(struct ps_text *out, const char *text, size_t length, const char *kept);

/* Undoes that in place. Returns false if the result would hold a NUL. */
bool ps_url_decode(char *text);

#endif
