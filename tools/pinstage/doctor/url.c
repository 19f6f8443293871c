/* SPDX-License-Identifier: MIT */
#include "doctor/url.h"

#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>

struct largest_file {
	uint64_t bytes;
	char url[PATH_MAX];
};

static int keep_largest(void *context, const struct pinstage_url_entry *entry)
{
	struct largest_file *largest = context;

	if (entry->bytes > largest->bytes) {
		largest->bytes = entry->bytes;
		snprintf(largest->url, sizeof(largest->url), "%s", entry->url);
	}
	return 0;
}

/* The right to list is not the right to read, and a listing shows nothing of a file's server. */
static int query_largest(const char *directory, struct pinstage_url_info *info)
{
	struct largest_file largest = { 0 };
	int err = pinstage_url_list(directory, keep_largest, &largest);

	return err || !largest.bytes ? err : pinstage_url_query(largest.url, info);
}

struct path_facts examine_url(char *url)
{
	struct path_facts path = { .name = url, .is_url = true };
	struct pinstage_url_info *info = &path.url.info;
	struct rlimit descriptors = { 0 };
	int err;

	info->struct_size = sizeof(*info);
	err = pinstage_url_query(url, info);
	if (!err)
		path.kind = info->flags & PINSTAGE_URL_DIRECTORY ? PATH_DIRECTORY : PATH_FILE;
	if (path.kind == PATH_DIRECTORY)
		err = query_largest(url, info);
	snprintf(path.reason, sizeof(path.reason), "%s",
		 err ? pinstage_last_error() : "it is a URL");
	path.errnum = -err;
	path.url.answered = !err && !(info->flags & PINSTAGE_URL_DIRECTORY);
	getrlimit(RLIMIT_NOFILE, &descriptors);
	path.url.descriptor_limit = descriptors.rlim_cur;
	pinstage_url_redact(url);
	return path;
}
