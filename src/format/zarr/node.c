/* SPDX-License-Identifier: MIT */
#include "format/zarr/node.h"

#include "os/path.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define ARRAY_FILE ".zarray"
#define GROUP_FILE ".zgroup"
#define ATTRIBUTES_FILE ".zattrs"
#define CONSOLIDATED_FILE ".zmetadata"

/* Where a folder has several, zarr-python takes the first too. */
static const char *const node_files[] = { PS_ZARR_METADATA, ARRAY_FILE, GROUP_FILE };

const char *ps_zarr_node_file(const struct ps_zarr_node *node)
{
	if (node->version == 3)
		return PS_ZARR_METADATA;
	return node->is_array ? ARRAY_FILE : GROUP_FILE;
}

bool ps_zarr_is_node_file(const char *name)
{
	for (size_t i = 0; i < PS_COUNT(node_files); i++)
		if (strcmp(name, node_files[i]) == 0)
			return true;
	return false;
}

/* Whoever goes on to use a directory that may not be searched has better words for that. */
int ps_zarr_has_entry(const char *directory, const char *name)
{
	char path[PATH_MAX];
	struct stat status;

	if (snprintf(path, sizeof(path), "%s/%s", directory, name) >= PATH_MAX)
		return 0;
	if (lstat(path, &status) == 0)
		return 1;
	if (errno == ENOENT || errno == ENOTDIR || errno == EACCES)
		return 0;
	return ps_fail_errno(errno, "cannot examine %s", path);
}

int ps_zarr_has_node_file(const char *directory)
{
	int found = 0;

	for (size_t i = 0; !found && i < PS_COUNT(node_files); i++)
		found = ps_zarr_has_entry(directory, node_files[i]);
	return found;
}

/* The node has its version and its trees already, and for version 2 its kind. */
static int check_node(struct ps_zarr_node *node)
{
	const json_t *format = json_object_get(node->metadata, "zarr_format");
	const json_t *type = json_object_get(node->metadata, "node_type");

	if (!json_is_integer(format))
		return ps_zarr_fail("it has no zarr_format, so it is not Zarr's metadata");
	if (json_integer_value(format) != node->version)
		return ps_fail(
			ENOTSUP,
			"its zarr_format is %lld, and only %u is known in a file of this name",
			(long long)json_integer_value(format), node->version);
	if (node->version == 3) {
		node->is_array = ps_zarr_is(type, "array");
		node->attributes = json_object_get(node->metadata, "attributes");
		if (!node->is_array && !ps_zarr_is(type, "group"))
			return ps_zarr_fail("its node_type is neither 'array' nor 'group'");
	}
	if (ps_zarr_is_unset(node->attributes))
		node->attributes = NULL;
	if (node->attributes && !json_is_object(node->attributes))
		return ps_zarr_fail("its attributes are not an object");
	return 0;
}

/* A link that leads nowhere stands for a file that has not been fetched, and not for none. */
static int open_document(struct ps_zarr_document *document, const char *folder, const char *name,
			 uint64_t file_flags)
{
	char path[PATH_MAX];
	int err = ps_zarr_join(path, folder, name);

	if (!err)
		err = ps_zarr_document_open(document, path, file_flags);
	if (!err && !document->tree && !ps_is_url(folder))
		err = ps_zarr_has_entry(folder, name);
	return err > 0 ? ps_fail(ENOENT, "%s is a link that leads nowhere; fetch its file", path)
		       : err;
}

/* A store that may not be listed denies access to whatever it lacks, so the next name is tried. */
static int find_document(struct ps_zarr_node *node, const char *folder, unsigned int version,
			 uint64_t file_flags)
{
	struct ps_error denial = { 0 };

	for (size_t i = version == 2; i < (version == 3 ? 1 : PS_COUNT(node_files)); i++) {
		int err = open_document(&node->document, folder, node_files[i], file_flags);

		if (err == -EACCES && ps_is_url(folder) && !node->document.reader.file) {
			ps_error_save(&denial, err);
		} else if (err || node->document.tree) {
			node->version = i ? 2 : 3;
			node->is_array = strcmp(node_files[i], ARRAY_FILE) == 0;
			return err;
		}
	}
	return ps_error_raise(&denial);
}

int ps_zarr_node_open(struct ps_zarr_node *node, const char *folder, unsigned int version,
		      uint64_t file_flags)
{
	int err;

	*node = (struct ps_zarr_node){ 0 };
	err = find_document(node, folder, version, file_flags);
	if (!err && node->version == 2)
		err = open_document(&node->attributes_document, folder, ATTRIBUTES_FILE,
				    file_flags);
	if (err || !node->version)
		return err;
	node->metadata = node->document.tree;
	node->attributes = node->attributes_document.tree;
	return ps_reader_blame(&node->document.reader, check_node(node));
}

void ps_zarr_node_close(struct ps_zarr_node *node)
{
	ps_zarr_document_close(&node->document);
	ps_zarr_document_close(&node->attributes_document);
}

int ps_zarr_consolidated_open(struct ps_zarr_consolidated *all, const struct ps_zarr_node *root,
			      const char *folder, uint64_t file_flags)
{
	const json_t *holder = json_object_get(root->metadata, "consolidated_metadata");
	int err = 0;

	*all = (struct ps_zarr_consolidated){ .version = root->version };
	if (root->version == 2) {
		err = open_document(&all->document, folder, CONSOLIDATED_FILE, file_flags);
		holder = all->document.tree;
	}
	if (!err && json_is_object(json_object_get(holder, "metadata")))
		all->entries = json_object_get(holder, "metadata");
	return err;
}

/* Version 2 has an entry for each file, and version 3 one for each node. */
static size_t node_path_length(const struct ps_zarr_consolidated *all, const char *key)
{
	const char *name = ps_path_last(key);

	if (all->version == 3)
		return strlen(key);
	return name > key && ps_zarr_is_node_file(name) ? (size_t)(name - key) - 1 : 0;
}

int ps_zarr_consolidated_list(const struct ps_zarr_consolidated *all, json_t *paths)
{
	const char *key;
	json_t *value;

	json_object_foreach(ps_mutable(all->entries), key, value) {
		size_t length = node_path_length(all, key);

		if (!ps_zarr_is_node_path(key))
			return ps_zarr_fail("its consolidated metadata names " PS_NAME
					    ", which is no path within the group",
					    key);
		if (length && json_array_append_new(paths, json_stringn_nocheck(key, length)))
			return ps_fail_memory();
	}
	return 0;
}

static const json_t *get_entry(const struct ps_zarr_consolidated *all, const char *path,
			       const char *name)
{
	char key[PATH_MAX + sizeof(ATTRIBUTES_FILE)];

	snprintf(key, sizeof(key), "%s/%s", path, name);
	return json_object_get(all->entries, key);
}

int ps_zarr_consolidated_get(const struct ps_zarr_consolidated *all, const char *path,
			     struct ps_zarr_node *node)
{
	*node = (struct ps_zarr_node){ .version = all->version };
	if (all->version == 3) {
		node->metadata = json_object_get(all->entries, path);
	} else {
		node->is_array = get_entry(all, path, ARRAY_FILE);
		node->metadata = get_entry(all, path, ps_zarr_node_file(node));
		node->attributes = get_entry(all, path, ATTRIBUTES_FILE);
	}
	return check_node(node);
}
