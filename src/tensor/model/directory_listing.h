/* SPDX-License-Identifier: MIT */
/* The entries of a directory. */
#ifndef PS_TENSOR_MODEL_DIRECTORY_LISTING_H
#define PS_TENSOR_MODEL_DIRECTORY_LISTING_H

#include "base/arena.h"
#include "os/path.h"
#include "tensor/input_file.h"

#include <jansson.h>

struct ps_listing {
	const char **paths;
	uint64_t count;
	struct ps_arena arena;
	/* For a URL, this maps each path to the time of its file, or to null for a directory. */
	json_t *remote;
};

/* Lists the paths in the order of their bytes. Free them also after a failure. */
int ps_listing_read(const char *directory, struct ps_listing *listing);

/* Plain HTTP has no listings, so this tries the names that the frameworks give a model. */
int ps_listing_guess(const char *directory, const char *variant, struct ps_listing *listing);

/* These two take a path of the listing, or one beside those. */
bool ps_listing_is_directory(const struct ps_listing *listing, const char *path);

/* Returns false if the file is known to be absent. The time is in seconds, or 0 if unknown. */
bool ps_listing_get_time(const struct ps_listing *listing, const char *path, double *modified);

/* Says whether a caller's URL is a directory, for which its server may have to be asked. */
int ps_url_find_directory(const char *url, bool *is_directory);

int ps_listing_add(struct ps_listing *listing, const char *path);
void ps_listing_free(struct ps_listing *listing);

/* False if the path is too long. */
bool ps_listing_join(char path[PATH_MAX], const char *directory, const char *name);

/* Whether an error is about what a file holds, and not about reaching or reading it. */
static inline bool ps_is_content_error(int err)
{
	return err == -EBADMSG || err == -ENOTSUP || err == -ENODATA || err == -EFBIG;
}

/*
 * Opens an entry as ps_input_file_open() does, unless it is no regular file. Whatever is wrong with
 * its content leaves it without a format, and is no error. Close the input in any case.
 */
int ps_listing_peek(const char *path, struct ps_input_file *input);

/* Names for an error message, as many as fit, and then how many more there are. Starts as zeros. */
struct ps_name_list {
	char text[700];
	size_t bytes;
	uint64_t omitted;
};

/* Adds the last part of the path. */
void ps_name_list_add(struct ps_name_list *list, const char *path);

#endif
