/* SPDX-License-Identifier: MIT */
/* This file lists a folder of a repository, from the hub or from its local cache. */
#include "source/http/hub/entry.h"
#include "source/http/listing.h"
#include "source/http/wire/client.h"

#include <dirent.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* A link without its blob is listed, so that opening it says what is missing. */
static int add_local_entry(const struct ps_url_listing *listing, DIR *folder, const char *name)
{
	struct pinstage_url_entry entry = { 0 };
	struct ps_text path = { 0 };
	struct stat status = { 0 };
	int err;

	fstatat(dirfd(folder), name, &status, 0);
	if (S_ISDIR(status.st_mode))
		entry.flags = PINSTAGE_URL_DIRECTORY;
	else
		entry.bytes = (uint64_t)status.st_size;
	ps_text_print(&path, "%s%s", listing->prefix, name);
	err = path.lost ? ps_fail_memory() : ps_url_listing_add(listing, path.data, entry);
	free(path.data);
	return err;
}

static int list_local(const struct ps_url_listing *listing, const struct ps_hub_entry *directory)
{
	DIR *folder = opendir(directory->local);
	const struct dirent *entry;
	int err = 0;

	if (!folder && (errno == ENOENT || errno == ENOTDIR))
		return ps_hub_fail_offline(directory);
	if (!folder)
		return ps_fail_errno(errno, "cannot list %s", directory->local);
	while (!err && (errno = 0, entry = readdir(folder)))
		err = add_local_entry(listing, folder, entry->d_name);
	if (!err && errno)
		err = ps_fail_errno(errno, "cannot list %s", directory->local);
	closedir(folder);
	return err;
}

static int add_entry(const struct ps_url_listing *listing, const json_t *item)
{
	const char *type = json_string_value(json_object_get(item, "type"));
	const char *path = json_string_value(json_object_get(item, "path"));
	struct pinstage_url_entry entry = { 0 };

	if (!type || !path)
		return ps_url_listing_fail(listing, "has an entry without a type or a path");
	if (strcmp(type, "directory") == 0)
		entry.flags = PINSTAGE_URL_DIRECTORY;
	else
		entry.bytes = (uint64_t)json_integer_value(json_object_get(item, "size"));
	return ps_url_listing_add(listing, path, entry);
}

static int read_page(const struct ps_url_listing *listing, const struct ps_exchange *exchange)
{
	json_t *items = json_loadb(exchange->text.data, exchange->text.bytes, 0, NULL);
	const char *next = exchange->reply.next_page;
	int err = json_is_array(items) ? 0 : ps_url_listing_fail(listing, "is no list of files");

	for (size_t i = 0; !err && i < json_array_size(items); i++)
		err = add_entry(listing, json_array_get(items, i));
	json_decref(items);
	if (!err && next &&
	    (!ps_is_url(next) || !ps_url_same_origin(next, exchange->detail) ||
	     strcmp(next, exchange->detail) == 0))
		return ps_url_listing_fail(listing, "leads to another host or back to itself");
	return err;
}

/* Replaces the URL by that of the next page, or by NULL. */
static int list_page(const struct ps_url_listing *listing, char **url)
{
	struct ps_exchange exchange = { .resource = listing->directory,
					.ops = &ps_collect_text,
					.detail = *url };
	int err = ps_exchange_complete(&exchange);

	if (!err)
		err = read_page(listing, &exchange);
	free(*url);
	*url = exchange.reply.next_page;
	exchange.reply.next_page = NULL;
	ps_exchange_clear(&exchange);
	return err;
}

int ps_hub_list(struct ps_resource *resource, ps_url_entry_fn *take, void *context)
{
	const struct ps_hub_entry *directory = ps_hub(resource);
	struct ps_url_listing listing = { .take = take, .context = context };
	struct ps_text url = { 0 };
	int err = ps_url_listing_begin(&listing, resource, directory->path);

	if (err || directory->offline)
		return err ? err : list_local(&listing, directory);
	ps_text_print(&url, "%s/api/%s/%s/tree/%s%s", directory->endpoint, directory->kind,
		      directory->repository, directory->commit, *listing.prefix ? "/" : "");
	if (*listing.prefix)
		ps_url_encode(&url, listing.prefix, strlen(listing.prefix) - 1, "");
	if (url.lost)
		err = ps_fail_memory();
	while (!err && url.data)
		err = list_page(&listing, &url.data);
	free(url.data);
	return err;
}
