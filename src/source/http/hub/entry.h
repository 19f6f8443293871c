/* SPDX-License-Identifier: MIT */
/* This service is the Hugging Face hub, with the local cache that the hub's own client keeps. */
#ifndef PS_SOURCE_HTTP_HUB_ENTRY_H
#define PS_SOURCE_HTTP_HUB_ENTRY_H

#include "source/http/wire/exchange.h"

#include <pinstage/url.h>

#define PS_COMMIT_LENGTH 40

/* An entry is a file or a folder of a repository. An exchange's detail is a URL of the API. */
struct ps_hub_entry {
	struct ps_resource base;
	const char *kind;	/* This is "models", "datasets" or "spaces". */
	const char *repository; /* This is "owner/name". */
	const char *revision;
	const char *path; /* This is the entry's path in the repository, and may be empty. */

	const char *endpoint;
	const char *token; /* This may be NULL. */
	bool offline;
	const char *folder; /* The local cache would keep the repository here. */

	/* These follow from the commit. */
	char commit[PS_COMMIT_LENGTH + 1];
	const char *url;
	const char *local; /* The local cache would keep the entry here. */
};

static inline struct ps_hub_entry *ps_hub(const struct ps_resource *resource)
{
	return (struct ps_hub_entry *)resource;
}

/* The resource's name has the commit in the place of the revision. */
int ps_hub_resource(const char *url, struct ps_resource **out);

/* Sets the entry's commit. */
int ps_hub_pin_revision(struct ps_hub_entry *entry);

int ps_hub_list(struct ps_resource *resource, ps_url_entry_fn *take, void *context);

/* Words the absence of an entry from the local cache while the hub may not be asked. */
int ps_hub_fail_offline(const struct ps_hub_entry *entry);

/* Reads the first word of a file, which is empty if that cannot be done. */
void ps_hub_read_word(const char *path, char *word, size_t room);

#endif
