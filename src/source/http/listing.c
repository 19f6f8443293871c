/* SPDX-License-Identifier: MIT */
#include "source/http/listing.h"

#include "base/error.h"
#include "os/path.h"

#include <stdlib.h>
#include <string.h>

static const char *slash_after(const char *path)
{
	return !*path || ps_path_ends(path, "/") ? "" : "/";
}

int ps_url_listing_begin(struct ps_url_listing *listing, struct ps_resource *directory,
			 const char *path)
{
	listing->directory = directory;
	listing->prefix = ps_resource_keep(directory, "%s%s", path, slash_after(path));
	return directory->lost ? ps_fail_memory() : 0;
}

int ps_url_listing_add(const struct ps_url_listing *listing, const char *name,
		       struct pinstage_url_entry entry)
{
	const char *directory = listing->directory->name;
	struct ps_text url = { 0 };
	size_t length;
	int err;

	if (strncmp(name, listing->prefix, strlen(listing->prefix)) != 0)
		return 0;
	name += strlen(listing->prefix);
	length = strcspn(name, "/");
	if ((name[length] && (!entry.flags || name[length + 1])) ||
	    (length <= 2 && strspn(name, ".") == length))
		return 0;
	ps_text_print(&url, "%s%s%.*s", directory, slash_after(directory), (int)length, name);
	entry.struct_size = sizeof(entry);
	entry.url = url.data;
	err = url.lost ? ps_fail_memory() : listing->take(listing->context, &entry);
	free(url.data);
	return err;
}

int ps_url_listing_fail(const struct ps_url_listing *listing, const char *why)
{
	return ps_fail(EPROTO, "cannot list %s: the server's answer %s; check the endpoint",
		       listing->directory->name, why);
}
