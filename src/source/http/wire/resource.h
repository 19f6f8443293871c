/* SPDX-License-Identifier: MIT */
/* A resource is what a URL names, with all that it takes to ask for it. */
#ifndef PS_SOURCE_HTTP_WIRE_RESOURCE_H
#define PS_SOURCE_HTTP_WIRE_RESOURCE_H

#include "base/url.h"

#include <pinstage/url.h>
#include <stdatomic.h>

struct ps_exchange;

/* A service's listing hands each entry to such a function. */
typedef int ps_url_entry_fn(void *context, const struct pinstage_url_entry *entry);

/* A service is plain HTTP, S3 or the hub. A service embeds the resource in one of its own. */
struct ps_service {
	size_t resource_bytes;
	/* Gives the URL of an exchange's next try, and adds the headers that authorise it there. */
	int (*address)(struct ps_exchange *exchange, struct ps_text *url);
	/* Returns whether a refused exchange can now do better. This is optional. */
	bool (*recover)(const struct ps_exchange *exchange);
	/* Says what to do about a refusal. */
	const char *(*remedy)(const struct ps_exchange *exchange);
};

struct ps_resource {
	const struct ps_service *service;
	const char *path; /* This is the caller's URL, which may hold secrets. */
	const char *name; /* This is the same without them. */
	/* This tells the resource from all others. It holds no signature that expires. */
	const char *identity;
	const char *ca_file, *ca_directory; /* Either may be NULL. */
	uint64_t timeout_ns;
	unsigned int tries;
	atomic_ulong *revision_users; /* This is NULL, or a count that the resource is part of. */
	bool lost;		      /* Memory ran out in ps_resource_keep(). */
	struct ps_kept_text *texts;
};

/* Makes a service's resource, with the settings that the environment has now. */
int ps_resource_new(const struct ps_service *service, const char *path, struct ps_resource **out);

/* Hands the resource over, or frees it if there is an error or memory has run out. */
int ps_resource_finish(struct ps_resource *resource, int err, struct ps_resource **out);

void ps_resource_free(struct ps_resource *resource);

/* Formats a text that lives as long as the resource. It is empty if memory has run out. */
char *ps_resource_keep(struct ps_resource *resource, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Does the same with a text that has been built, and frees that. */
char *ps_resource_adopt(struct ps_resource *resource, struct ps_text *text);

/* Returns the value of a variable of the environment, or NULL if it is unset or empty. */
const char *ps_setting(const char *name);

/* Keeps the first of two variables that has a value, if any. The second name may be NULL. */
const char *ps_resource_setting(struct ps_resource *resource, const char *name, const char *other);

#endif
