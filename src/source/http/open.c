/* SPDX-License-Identifier: MIT */
#include "source/http/open.h"

#include "os/path.h"
#include "source/http/hub/entry.h"
#include "source/http/plain.h"
#include "source/http/probe.h"
#include "source/http/s3/object.h"
#include "source/http/s3/upload.h"
#include "source/http/wire/client.h"
#include "source/local/file.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Every format is known by the first of these, and most shards' headers fit the second. */
#define FIRST_BYTES (4 * PS_KIB)
#define HEADER_BYTES (64 * PS_KIB)

/* A stamp of a URL has this as its filesystem, and its version as its inode. */
#define NO_FILESYSTEM (-1)

int ps_url_resource(const char *url, struct ps_resource **out)
{
	switch (ps_url_scheme(url)) {
	case PS_SCHEME_HTTP:
		return ps_plain_resource(url, out);
	case PS_SCHEME_S3:
		return ps_s3_resource(url, out);
	case PS_SCHEME_HUB:
		return ps_hub_resource(url, out);
	default:
		return ps_fail(EINVAL, "%s is no URL; start it with https://, s3:// or hf://", url);
	}
}

/* The server of a plain URL may have a file at any path. */
static int check_names_file(const struct ps_resource *resource)
{
	enum ps_scheme scheme = ps_url_scheme(resource->path);

	if (scheme != PS_SCHEME_HTTP && (ps_path_ends(resource->name, "/") ||
					 (scheme == PS_SCHEME_S3 && !*ps_s3(resource)->key)))
		return ps_fail_errno(EISDIR, "cannot open %s", resource->name);
	return 0;
}

/* Gives the path at which the hub's local cache has the file, or NULL. */
static int find_local(const struct ps_resource *resource, const char **local)
{
	const struct ps_hub_entry *entry = ps_hub(resource);
	struct stat status;

	*local = NULL;
	if (ps_url_scheme(resource->path) != PS_SCHEME_HUB)
		return 0;
	if (stat(entry->local, &status) == 0 && S_ISREG(status.st_mode))
		*local = entry->local;
	return *local || !entry->offline ? 0 : ps_hub_fail_offline(entry);
}

/* The file keeps the name of the URL, so that its neighbours may come from the hub. */
static int open_local(struct ps_resource *resource, const char *path,
		      struct pinstage_file_options options, struct pinstage_file **file)
{
	int err;

	if (!options.name || ps_is_url(options.name))
		options.name = resource->name;
	options.flags |= PINSTAGE_FILE_SAME_VERSION;
	err = ps_local_open(path, &options, file);
	if (!err) {
		(*file)->revision_users = resource->revision_users;
		resource->revision_users = NULL;
	}
	return err;
}

/* Makes the file, and sets its probe up unless it is local. */
static int begin_open(const char *url, const struct pinstage_file_options *options,
		      uint64_t head_bytes, struct ps_probe *probe, struct pinstage_file **out)
{
	struct ps_resource *resource;
	struct ps_http_file *file;
	const char *local = NULL;
	int err = ps_url_resource(url, &resource);

	if (err)
		return err;
	err = check_names_file(resource);
	if (!err)
		err = find_local(resource, &local);
	if (!err && local)
		err = open_local(resource, local, *options, out);
	if (err || local) {
		ps_resource_free(resource);
		return err;
	}
	err = ps_http_file_new(resource, options, &file);
	if (err)
		return err;
	*out = &file->base;
	return ps_probe_init(probe, file, head_bytes);
}

/* The info, unless it is NULL, describes the first file. */
static int open_files(const char *const *urls, unsigned int count,
		      const struct pinstage_file_options *options, uint64_t head_bytes,
		      struct pinstage_file **files, struct pinstage_url_info *info)
{
	struct ps_probe *probes = calloc(count, sizeof(*probes));
	struct ps_exchange *exchanges[PS_URLS_AT_ONCE];
	unsigned int remote = 0;
	int err = 0;

	for (unsigned int i = 0; i < count; i++)
		files[i] = NULL;
	if (!probes)
		return ps_fail_memory();
	for (unsigned int i = 0; !err && i < count; i++) {
		err = begin_open(urls[i], options, head_bytes, &probes[remote], &files[i]);
		exchanges[remote] = &probes[remote].exchange;
		remote += probes[remote].file != NULL;
	}
	if (!err && remote)
		err = ps_client_complete(exchanges, remote);
	for (unsigned int i = 0; !err && i < remote; i++)
		err = ps_probe_apply(&probes[i]);
	if (!err && info && remote)
		ps_probe_describe(probes, info);
	for (unsigned int i = 0; i < remote; i++)
		ps_exchange_clear(exchanges[i]);
	for (unsigned int i = 0; err && i < count; i++) {
		pinstage_file_release(files[i]);
		files[i] = NULL;
	}
	free(probes);
	return err;
}

static int check_flags(const char *url, uint64_t flags)
{
	if (flags & (PINSTAGE_FILE_GROWING | PINSTAGE_FILE_SEQUENTIAL))
		return ps_fail(
			EINVAL,
			"%s is a URL, which is neither growing nor sequential; drop that flag",
			url);
	return 0;
}

int ps_url_open(const char *url, const struct pinstage_file_options *options,
		struct pinstage_file **file)
{
	struct pinstage_file *made;
	int err = check_flags(url, options->flags);

	if (options->flags & PINSTAGE_FILE_WRITE)
		return ps_fail(ENOTSUP,
			       "%s cannot be written in place; save a whole new file instead", url);
	if (!err)
		err = open_files(&url, 1, options, FIRST_BYTES, &made, NULL);
	if (!err)
		*file = made;
	return err;
}

int ps_url_open_all(const char *const *urls, unsigned int count, uint64_t flags,
		    struct pinstage_file **files)
{
	const struct pinstage_file_options options = { .flags = flags };

	return open_files(urls, count, &options, HEADER_BYTES, files, NULL);
}

int ps_url_describe_file(const char *url, struct pinstage_url_info *info)
{
	const struct pinstage_file_options options = { 0 };
	struct pinstage_file *file;
	int err = open_files(&url, 1, &options, FIRST_BYTES, &file, info);

	if (!err && !file->remote) {
		info->flags = PINSTAGE_URL_LOCAL;
		info->bytes = file->bytes;
		info->version = file->version;
	}
	pinstage_file_release(file);
	return err;
}

int ps_url_create(const char *url, const struct pinstage_file_options *options,
		  struct pinstage_file **out)
{
	struct ps_resource *resource;
	struct ps_http_file *file;
	int err = check_flags(url, options->flags);

	if (ps_url_scheme(url) != PS_SCHEME_S3)
		return ps_fail(EROFS, "%s can only be read; save to a path or to s3://", url);
	if (!err)
		err = ps_s3_resource(url, &resource);
	if (!err)
		err = ps_resource_finish(resource, check_names_file(resource), &resource);
	if (!err)
		err = ps_http_file_new(resource, options, &file);
	if (err)
		return err;
	err = ps_upload_new(file);
	if (err)
		pinstage_file_release(&file->base);
	else
		*out = &file->base;
	return err;
}

static int stamp_file(const struct pinstage_file *file, struct ps_file_stamp *stamp)
{
	*stamp = (struct ps_file_stamp){ .bytes = file->bytes,
					 .inode = file->version,
					 .filesystem = file->remote ? NO_FILESYSTEM : 0 };
	if (file->remote && file->bytes && file->version_may_repeat)
		return ps_fail(
			ENOTSUP,
			"a change of %s would go unnoticed, so it cannot be a record; have the "
			"server send Content-Length, and ETag or Last-Modified",
			file->name);
	return 0;
}

int ps_url_stamp_all(const char *const *urls, unsigned int count, struct ps_file_stamp *stamps)
{
	const struct pinstage_file_options options = { 0 };
	struct pinstage_file *files[PS_URLS_AT_ONCE];
	int err = open_files(urls, count, &options, 1, files, NULL);

	for (unsigned int i = 0; i < count; i++) {
		if (!err)
			err = stamp_file(files[i], &stamps[i]);
		pinstage_file_release(files[i]);
	}
	return err;
}

/* A file of the hub's local cache belongs to one commit, and is opened in full. */
static int reopen_local(const char *url, const struct pinstage_file_options *options,
			const struct ps_file_stamp *stamp, struct pinstage_file **out)
{
	struct pinstage_file *file;
	int err = ps_url_open(url, options, &file);

	if (err)
		return err;
	if (file->bytes == stamp->bytes) {
		*out = file;
		return 0;
	}
	pinstage_file_release(file);
	return ps_fail(ESTALE, "%s has changed since it was indexed; index it again", url);
}

int ps_url_open_stamped(const char *url, const struct ps_file_stamp *stamp, uint64_t flags,
			struct pinstage_file **out)
{
	const struct pinstage_file_options options = { .flags = flags };
	struct ps_resource *resource;
	struct ps_http_file *file;
	int err;

	if (stamp->filesystem != NO_FILESYSTEM)
		return reopen_local(url, &options, stamp, out);
	err = ps_url_resource(url, &resource);
	if (!err)
		err = ps_http_file_new(resource, &options, &file);
	if (err)
		return err;
	err = ps_http_file_pin(file, stamp->bytes, stamp->inode);
	if (err)
		pinstage_file_release(&file->base);
	else
		*out = &file->base;
	return err;
}
