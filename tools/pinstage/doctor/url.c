/* SPDX-License-Identifier: MIT */
#include "doctor/url.h"

#include "common/catalogue.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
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

static const char *path_of(const char *url)
{
	return strchrnul(strstr(url, "://") + strlen("://"), '/');
}

/*
 * HTTP has no listings, so the folder is searched as a load searches it. A catalogue names its
 * files without the folder's password and query, which the request needs.
 */
static int query_largest_of_model(const char *folder, struct pinstage_url_info *info)
{
	struct pinstage_tensors_info model = { .struct_size = sizeof(model) };
	struct pinstage_tensors *tensors;
	const char *path = path_of(folder);
	char url[PATH_MAX];
	uint64_t largest = 0;
	int err = pinstage_tensors_open(&folder, 1, NULL, &tensors);

	if (err)
		return err;
	pinstage_tensors_query(tensors, &model);
	for (uint64_t i = 1; i < model.file_count; i++)
		if (model.file_bytes[i] > model.file_bytes[largest])
			largest = i;
	snprintf(url, sizeof(url), "%.*s%s%s", (int)(path - folder), folder,
		 path_of(model.files[largest]), strchrnul(path, '?'));
	pinstage_tensors_release(tensors);
	return pinstage_url_query(url, info);
}

static int query_url(const char *url, struct path_facts *path)
{
	struct pinstage_url_info *info = &path->url.info;
	int err;

	if (is_http_url(url) && is_named_as_folder(url)) {
		err = query_largest_of_model(url, info);
		path->kind = err ? PATH_UNKNOWN : PATH_DIRECTORY;
		return err;
	}
	err = pinstage_url_query(url, info);
	if (err)
		return err;
	path->kind = info->flags & PINSTAGE_URL_DIRECTORY ? PATH_DIRECTORY : PATH_FILE;
	return path->kind == PATH_DIRECTORY ? query_largest(url, info) : 0;
}

struct path_facts examine_url(char *url)
{
	struct path_facts path = { .name = url, .is_url = true };
	struct pinstage_url_info *info = &path.url.info;
	struct rlimit descriptors = { 0 };
	int err;

	info->struct_size = sizeof(*info);
	err = query_url(url, &path);
	snprintf(path.reason, sizeof(path.reason), "%s",
		 err ? pinstage_last_error() : "it is a URL");
	path.errnum = -err;
	path.url.answered = !err && !(info->flags & PINSTAGE_URL_DIRECTORY);
	getrlimit(RLIMIT_NOFILE, &descriptors);
	path.url.descriptor_limit = descriptors.rlim_cur;
	pinstage_url_redact(url);
	return path;
}
