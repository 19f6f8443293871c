/* SPDX-License-Identifier: MIT */
/* These functions are the steps of a file set whose directory is a prefix of S3. */
#ifndef PS_SOURCE_URL_SET_H
#define PS_SOURCE_URL_SET_H

#include "base/url.h"

struct ps_url_set;

typedef bool ps_url_set_filter(const void *context, const char *name);

/* The directory's URL is borrowed, and the root is a name in it. Free the set also after a failure.
 */
int ps_url_set_begin(const char *directory, const char *root, struct ps_url_set **out);
void ps_url_set_free(struct ps_url_set *set);

/* Returns whether the directory had an object of a name when the set began. */
bool ps_url_set_had(const struct ps_url_set *set, const char *name);

/* Checks that the members are there, and replaces the root, or with NULL removes it. */
int ps_url_set_commit(struct ps_url_set *set, const char *const *members, size_t count,
		      const void *root, uint64_t bytes, bool *may_be_in_place);

/* Removes those of the objects from the start that the filter picks, until one cannot be. */
void ps_url_set_remove_old(const struct ps_url_set *set, ps_url_set_filter *is_old,
			   const void *context);

/* Removes an object of S3. One that is absent is no error. */
int ps_url_remove(const char *url);

#endif
