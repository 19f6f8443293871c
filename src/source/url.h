/* SPDX-License-Identifier: MIT */
/* The layers above reach URLs through pinstage_file_open(), <pinstage/url.h> and these functions.
 */
#ifndef PS_SOURCE_URL_H
#define PS_SOURCE_URL_H

#include "base/arena.h"
#include "base/url.h"
#include "source/stamp.h"

#include <limits.h>
#include <pinstage/url.h>

/* The options have been imported. */
int ps_url_open(const char *url, const struct pinstage_file_options *options,
		struct pinstage_file **file);
int ps_url_create(const char *url, const struct pinstage_file_options *options,
		  struct pinstage_file **out);

#define PS_URLS_AT_ONCE 32

/*
 * Opens up to PS_URLS_AT_ONCE URLs side by side, each with enough of its start for most headers.
 * After a failure every file is NULL.
 */
int ps_url_open_all(const char *const *urls, unsigned int count, uint64_t flags,
		    struct pinstage_file **files);

/* These two do for URLs what their namesakes in stamp.h do. The first takes PS_URLS_AT_ONCE. */
int ps_url_stamp_all(const char *const *urls, unsigned int count, struct ps_file_stamp *stamps);
int ps_url_open_stamped(const char *url, const struct ps_file_stamp *stamp, uint64_t flags,
			struct pinstage_file **out);

/*
 * Replaces the list by one in the arena, if it has URLs of the hub. There each names the commit
 * that its revision has now.
 */
int ps_url_pin_all(const char *const **paths, uint64_t count, struct ps_arena *arena);

/* Does what ps_path_beside() does with a file's name, and encodes the other name for a URL. */
bool ps_file_beside(char path[PATH_MAX], const struct pinstage_file *file, const char *name);

/*
 * Takes a path that was made from a file's name, and gives it the password and the query that the
 * file was opened with. Returns false, with errno set, if that is too long.
 */
bool ps_file_share_secrets(char path[PATH_MAX], const struct pinstage_file *file);

/* Follows an open that gave -ENOENT, and fails unless the file is known not to exist. */
int ps_url_confirm_absence(const char *url);

#endif
