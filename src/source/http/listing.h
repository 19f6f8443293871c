/* SPDX-License-Identifier: MIT */
/* This is what the listings of S3 and of the hub share. */
#ifndef PS_SOURCE_HTTP_LISTING_H
#define PS_SOURCE_HTTP_LISTING_H

#include "source/http/wire/resource.h"

#include <pinstage/url.h>

struct ps_url_listing {
	const struct ps_resource *directory;
	const char
		*prefix; /* The server's names start with this. It is empty, or ends in a slash. */
	ps_url_entry_fn *take;
	void *context;
};

/* Sets the prefix from the directory's path in its bucket or repository. */
int ps_url_listing_begin(struct ps_url_listing *listing, struct ps_resource *directory,
			 const char *path);

/*
 * Hands an entry over under the server's name for it. One whose name would lead anywhere but
 * directly into the directory is left out.
 */
int ps_url_listing_add(const struct ps_url_listing *listing, const char *name,
		       struct pinstage_url_entry entry);

int ps_url_listing_fail(const struct ps_url_listing *listing, const char *why);

#endif
