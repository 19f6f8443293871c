/* SPDX-License-Identifier: MIT */
/* This file has the functions that take a URL and open no file. */
#include "base/sized.h"
#include "os/path.h"
#include "source/http/file.h"
#include "source/http/hub/entry.h"
#include "source/http/open.h"
#include "source/http/s3/object.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A listing's function ends it with this once it has seen an entry. */
#define FOUND 1

int pinstage_is_url(const char *path)
{
	return path && ps_is_url(path);
}

void pinstage_url_redact(char *text)
{
	if (text)
		ps_url_redact(text);
}

static int list_url(const char *url, bool only_one, ps_url_entry_fn *take, void *context)
{
	struct ps_resource *resource;
	int err;

	if (ps_url_scheme(url) == PS_SCHEME_HTTP)
		return ps_fail(ENOTSUP,
			       "%s cannot be listed, as HTTP has no listings; name its files", url);
	err = ps_url_resource(url, &resource);
	if (err)
		return err;
	err = ps_url_scheme(url) == PS_SCHEME_S3 ? ps_s3_list(resource, only_one, take, context)
						 : ps_hub_list(resource, take, context);
	ps_resource_free(resource);
	return err;
}

int pinstage_url_list(const char *url, ps_url_entry_fn *take, void *context)
{
	if (!url || !take)
		return ps_fail_null("the URL and the function");
	return list_url(url, false, take, context);
}

static int stop_at_entry(void *context, const struct pinstage_url_entry *entry)
{
	(void)context;
	(void)entry;
	return FOUND;
}

/* A prefix exists only through what is under it, and some stores show it as an empty object too. */
static int describe_url(const char *url, struct pinstage_url_info *info)
{
	bool plain = ps_url_scheme(url) == PS_SCHEME_HTTP;
	int err = plain && ps_path_ends(url, "/") ? -EISDIR : ps_url_describe_file(url, info);
	int listed = plain && err == -EISDIR ? FOUND : 0;
	struct ps_error as_file;

	ps_error_save(&as_file, err);
	if (!plain && (err == -EISDIR || err == -ENOENT || (!err && !info->bytes)))
		listed = list_url(url, true, stop_at_entry, NULL);
	if (listed == FOUND) {
		*info = (struct pinstage_url_info){ .flags = PINSTAGE_URL_DIRECTORY };
		return 0;
	}
	if (err == -EISDIR)
		return listed ? listed
			      : ps_fail(ENOENT, "there is nothing under %s; check the URL", url);
	return listed && listed != -ENOENT && listed != -EACCES ? listed : ps_error_raise(&as_file);
}

int pinstage_url_query(const char *url, struct pinstage_url_info *info)
{
	struct pinstage_url_info ours = { 0 };
	int err = url ? describe_url(url, &ours) : ps_fail_null("the URL");

	return err ? err : ps_sized_export(info, &ours, PS_SIZED(url_info));
}

static bool is_on_hub(const char *path)
{
	return path && ps_url_scheme(path) == PS_SCHEME_HUB;
}

/* The hub's cache may hold a part of a repository. Its client marks what it has found absent. */
int ps_url_confirm_absence(const char *url)
{
	const struct ps_hub_entry *entry;
	struct ps_resource *resource;
	int err;

	if (!is_on_hub(url))
		return 0;
	err = ps_hub_resource(url, &resource);
	if (err)
		return err;
	entry = ps_hub(resource);
	if (entry->offline && access(ps_resource_keep(resource, "%s/.no_exist/%s/%s", entry->folder,
						      entry->commit, entry->path),
				     F_OK))
		err = ps_hub_fail_offline(entry);
	ps_resource_free(resource);
	return err;
}

/* The resources keep each revision pinned until the last path has been looked up. */
static int pin_paths(const char **paths, uint64_t count, struct ps_arena *arena)
{
	struct ps_resource **held = calloc(count, sizeof(struct ps_resource *));
	int err = held ? 0 : ps_fail_memory();

	for (uint64_t i = 0; !err && i < count; i++) {
		if (!is_on_hub(paths[i]))
			continue;
		err = ps_hub_resource(paths[i], &held[i]);
		if (err)
			break;
		paths[i] = ps_arena_copy(arena, held[i]->name, strlen(held[i]->name));
		err = paths[i] ? 0 : ps_fail_memory();
	}
	for (uint64_t i = 0; held && i < count; i++)
		ps_resource_free(held[i]);
	free(held);
	return err;
}

int ps_url_pin_all(const char *const **paths, uint64_t count, struct ps_arena *arena)
{
	const char **pinned;
	uint64_t first = 0;

	while (first < count && !is_on_hub((*paths)[first]))
		first++;
	if (first == count)
		return 0;
	pinned = ps_arena_take(arena, count * sizeof(*pinned));
	if (!pinned)
		return ps_fail_memory();
	memcpy(pinned, *paths, count * sizeof(*pinned));
	*paths = pinned;
	return pin_paths(pinned, count, arena);
}

static bool is_plain(const struct pinstage_file *file)
{
	return file->source == &ps_http_source && ps_url_scheme(file->name) == PS_SCHEME_HTTP;
}

/* Moves a text to a path, and frees it. */
static bool take_path(char path[PATH_MAX], struct ps_text *text)
{
	bool fits = !text->lost && text->bytes < PATH_MAX;

	if (fits)
		memcpy(path, text->data, text->bytes + 1);
	free(text->data);
	errno = text->lost ? ENOMEM : ENAMETOOLONG;
	return fits;
}

bool ps_file_share_secrets(char path[PATH_MAX], const struct pinstage_file *file)
{
	struct ps_text url = { 0 };
	const char *opened;

	if (!is_plain(file) || !ps_is_url(path) || !ps_url_same_origin(path, file->name))
		return true;
	opened = ps_http(file)->resource->path;
	ps_text_print(&url, "%.*s%s%s", (int)ps_url_origin_length(opened), opened,
		      path + ps_url_origin_length(path), opened + strcspn(opened, "?#"));
	return take_path(path, &url);
}

bool ps_file_beside(char path[PATH_MAX], const struct pinstage_file *file, const char *name)
{
	struct ps_text url = { 0 };
	size_t folder;

	if (!is_plain(file))
		return ps_path_beside(path, file->name, name);
	folder = (size_t)(ps_path_last(file->name) - file->name) - 1;
	ps_text_print(&url, "%.*s/", (int)ps_max(folder, ps_url_origin_length(file->name)),
		      file->name);
	ps_url_encode(&url, name, strlen(name), "/");
	return take_path(path, &url) && ps_file_share_secrets(path, file);
}
