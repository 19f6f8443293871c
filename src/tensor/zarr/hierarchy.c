/* SPDX-License-Identifier: MIT */
/*
 * A directory is listed, since its consolidated metadata may be out of date. A URL gives its nodes
 * by that metadata, or else by a listing, or else by what the attributes of OME-Zarr name.
 */
#include "tensor/zarr/hierarchy.h"

#include "format/zarr/ome.h"
#include "tensor/model/directory_listing.h"
#include "tensor/zarr/entries.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_NODES (UINT64_C(1) << 18)

/* A folder is known by its files and not by a probe, so this format has no functions. */
static const struct ps_format zarr_format = { .name = "Zarr", .id = PINSTAGE_TENSORS_FORMAT_ZARR };

struct walk {
	struct pinstage_tensors *tensors;
	const char *folder;
	struct ps_zarr_node root;
	struct ps_zarr_consolidated consolidated;
	/* These have all the metadata, and the arrays that have no file of their own. */
	struct ps_contents contents;
	json_t *paths; /* This array has the nodes to visit, and those that have been. */
	json_t *seen;  /* This object has a key for each of them. */
	bool guesses;  /* The group cannot be listed, so a path need not lead to a node. */
};

static int add_path(struct walk *walk, const char *parent, const char *name)
{
	char path[PATH_MAX];

	if (snprintf(path, sizeof(path), "%s%s%s", parent, *parent ? "/" : "", name) >= PATH_MAX)
		return ps_reader_fail(walk->contents.reader, ENAMETOOLONG,
				      "the path of " PS_NAME " is too long", name);
	if (json_object_get(walk->seen, path))
		return 0;
	if (json_array_size(walk->paths) == MAX_NODES)
		return ps_reader_fail(walk->contents.reader, EFBIG,
				      "the group has more than %" PRIu64
				      " members, which is the limit; name a part of it",
				      MAX_NODES);
	if (json_object_set_new_nocheck(walk->seen, path, json_null()) ||
	    json_array_append_new(walk->paths, json_string_nocheck(path)))
		return ps_fail_memory();
	return 0;
}

/* Takes over the list, and the error of making it, which is that of the reader's file. */
static int add_paths(struct walk *walk, const char *parent, json_t *names, int err,
		     const struct ps_reader *reader)
{
	err = ps_reader_blame(reader, err);
	for (size_t i = 0; !err && i < json_array_size(names); i++)
		err = add_path(walk, parent, json_string_value(json_array_get(names, i)));
	json_decref(names);
	return err;
}

/* A link that leads nowhere may stand for an array on a disk that is not mounted. */
static int refuse_broken_link(const char *path)
{
	struct stat status;

	if (lstat(path, &status))
		return errno == ENOENT ? 0 : ps_fail_errno(errno, "cannot examine %s", path);
	return ps_fail(ENOENT,
		       "%s is a link that leads nowhere; fetch what it stands for, or name one "
		       "array of the group",
		       path);
}

/*
 * Returns 1 for a directory, unless it is one of those that its own path passes through, as with a
 * link back to a group above it. Returns 0 for anything else, or an error.
 */
static int is_new_directory(const struct walk *walk, const char *folder)
{
	struct stat ours, theirs;
	char above[PATH_MAX];

	if (stat(folder, &ours))
		return errno == ENOENT ? refuse_broken_link(folder)
				       : ps_fail_errno(errno, "cannot examine %s", folder);
	snprintf(above, sizeof(above), "%s", folder);
	while (S_ISDIR(ours.st_mode) && strlen(above) > strlen(walk->folder)) {
		char *slash = strrchr(above, '/');

		slash[slash == above] = '\0';
		if (stat(above, &theirs))
			return ps_fail_errno(errno, "cannot examine %s", above);
		if (theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino)
			return 0;
	}
	return S_ISDIR(ours.st_mode);
}

static int list_directory(struct walk *walk, const struct ps_zarr_entry *group)
{
	struct ps_listing listing = { 0 };
	int err = ps_listing_read(group->folder, &listing);

	for (uint64_t i = 0; !err && i < listing.count; i++) {
		err = listing.remote ? ps_listing_is_directory(&listing, listing.paths[i])
				     : is_new_directory(walk, listing.paths[i]);
		if (err > 0)
			err = add_path(walk, group->path, ps_path_last(listing.paths[i]));
	}
	ps_listing_free(&listing);
	return err;
}

/* An image that bioformats2raw has numbered may be followed by another. */
static int guess_next_image(struct walk *walk, const char *path)
{
	char next[24];

	if (!ps_ome_has_numbered_images(&walk->root) || path[strspn(path, "0123456789")])
		return 0;
	snprintf(next, sizeof(next), "%llu", *path ? strtoull(path, NULL, 10) + 1 : 0);
	return add_path(walk, "", next);
}

static int guess_members(struct walk *walk, const struct ps_zarr_entry *group)
{
	json_t *names = json_array();
	int err = names ? ps_ome_list_members(group->node, names) : ps_fail_memory();

	walk->guesses = true;
	err = add_paths(walk, group->path, names, err, &group->node->document.reader);
	return err ? err : guess_next_image(walk, group->path);
}

/* HTTP has no listings, and a store may refuse them. */
static int list_members(struct walk *walk, const struct ps_zarr_entry *group)
{
	int err;

	if (walk->consolidated.entries)
		return 0;
	err = ps_url_scheme(group->folder) == PS_SCHEME_HTTP ? -EACCES
							     : list_directory(walk, group);
	return err == -EACCES && ps_is_url(group->folder) ? guess_members(walk, group) : err;
}

static int add_array(struct walk *walk, const struct ps_zarr_entry *entry)
{
	struct pinstage_tensors *tensors = walk->tensors;
	struct ps_contents own = { .reader = ps_mutable(&entry->node->document.reader),
				   .arena = &tensors->arena };
	int err;

	if (!*entry->path || walk->consolidated.entries)
		return ps_zarr_add_array(&walk->contents, entry, tensors->file_flags);
	err = ps_zarr_add_array(&own, entry, tensors->file_flags);
	if (!err)
		err = ps_catalogue_add_contents(tensors, &own);
	ps_contents_free(&own);
	return err;
}

static int add_node(struct walk *walk, const struct ps_zarr_entry *entry)
{
	int err = ps_zarr_add_attributes(&walk->contents, entry);

	if (err || entry->node->is_array)
		return err ? err : add_array(walk, entry);
	if (strcmp(entry->path, ps_ome_has_numbered_images(&walk->root) ? "0" : "") == 0)
		err = ps_zarr_add_levels(walk->tensors, entry);
	return err ? err : list_members(walk, entry);
}

static int open_node(struct walk *walk, const struct ps_zarr_entry *entry,
		     struct ps_zarr_node *node)
{
	int err;

	if (walk->consolidated.entries) {
		err = ps_zarr_consolidated_get(&walk->consolidated, entry->path, node);
		return err ? ps_reader_fail(walk->contents.reader, -err, "node " PS_NAME ": %s",
					    entry->path, pinstage_last_error())
			   : 0;
	}
	err = ps_zarr_node_open(node, entry->folder, walk->root.version, walk->tensors->file_flags);
	/* A store that may not be listed denies access to whatever it lacks. */
	return err == -EACCES && walk->guesses && !node->version ? 0 : err;
}

static int visit_path(struct walk *walk, const char *path)
{
	struct ps_zarr_node node = { 0 };
	char folder[PATH_MAX];
	const struct ps_zarr_entry entry = { &node, folder, path };
	int err = ps_zarr_join(folder, walk->folder, path);

	if (!err)
		err = open_node(walk, &entry, &node);
	if (!err && node.version)
		err = add_node(walk, &entry);
	ps_zarr_node_close(&node);
	return err;
}

static int use_consolidated(struct walk *walk)
{
	struct ps_zarr_consolidated *all = &walk->consolidated;
	int err = ps_zarr_consolidated_open(all, &walk->root, walk->folder,
					    walk->tensors->file_flags);
	json_t *names;

	if (err || !all->entries)
		return err == -EACCES ? 0 : err;
	if (all->document.tree)
		walk->contents.reader = &all->document.reader;
	names = json_array();
	err = names ? ps_zarr_consolidated_list(all, names) : ps_fail_memory();
	return add_paths(walk, "", names, err, walk->contents.reader);
}

static int fail_empty(const struct walk *walk)
{
	if (walk->guesses)
		return ps_reader_fail(walk->contents.reader, ENOENT,
				      "the group cannot be listed, and has no consolidated "
				      "metadata; name one of its arrays");
	return ps_reader_fail(walk->contents.reader, ENOENT,
			      "the group holds no arrays; check the path");
}

static int add_hierarchy(struct walk *walk)
{
	struct pinstage_tensors *tensors = walk->tensors;
	const struct ps_zarr_entry root = { &walk->root, walk->folder, "" };
	uint64_t count = tensors->count;
	int err = walk->paths && walk->seen ? 0 : ps_fail_memory();

	if (tensors->file_count && tensors->format != &zarr_format)
		return ps_fail(EINVAL, "%s is Zarr, but %s is %s; open them separately",
			       walk->contents.reader->file->name, tensors->files->file->name,
			       tensors->format->name);
	tensors->format = &zarr_format;
	if (!err && !walk->root.is_array && ps_is_url(walk->folder))
		err = use_consolidated(walk);
	if (!err)
		err = add_node(walk, &root);
	for (size_t i = 0; !err && i < json_array_size(walk->paths); i++)
		err = visit_path(walk, json_string_value(json_array_get(walk->paths, i)));
	if (!err)
		err = ps_catalogue_add_contents(tensors, &walk->contents);
	return !err && tensors->count == count ? fail_empty(walk) : err;
}

/* Gives the path without the name of a metadata file, and without slashes at its end. */
static void find_folder(char folder[PATH_MAX], const char *path)
{
	size_t end = ps_is_url(path) ? strcspn(path, "?") : strlen(path), length = end;

	snprintf(folder, PATH_MAX, "%.*s", (int)end, path);
	if (ps_zarr_is_node_file(ps_path_last(folder)))
		length = (size_t)(ps_path_last(folder) - folder);
	while (length > 1 && path[length - 1] == '/')
		length--;
	snprintf(folder, PATH_MAX, "%.*s%s", (int)length, path, length ? path + end : ".");
}

static int refuse_unfinished(const char *folder)
{
	int found = ps_zarr_has_entry(folder, PS_ZARR_UNFINISHED);

	if (found <= 0)
		return found;
	return ps_fail(ENODATA,
		       "%s is a Zarr array that has not been committed; wait for its writer, or "
		       "write it again",
		       folder);
}

int ps_zarr_probe_directory(const char *path)
{
	int found = ps_zarr_has_node_file(path);

	return found ? found : refuse_unfinished(path);
}

bool ps_zarr_is_named(const char *path)
{
	char bare[PATH_MAX];

	if (strlen(path) >= PATH_MAX)
		return false;
	snprintf(bare, sizeof(bare), "%.*s", (int)strcspn(path, ps_is_url(path) ? "?" : ""), path);
	return ps_zarr_is_node_file(ps_path_last(bare)) ||
	       (ps_is_url(path) && (ps_path_ends(bare, ".zarr") || ps_path_ends(bare, ".zarr/")));
}

int ps_zarr_add(struct pinstage_tensors *tensors, const char *path)
{
	char folder[PATH_MAX];
	struct walk walk = { .tensors = tensors,
			     .folder = folder,
			     .contents = { .reader = &walk.root.document.reader,
					   .arena = &tensors->arena },
			     .paths = json_array(),
			     .seen = json_object() };
	int err;

	find_folder(folder, path);
	err = ps_zarr_node_open(&walk.root, folder, 0, tensors->file_flags);
	if (!err && walk.root.version)
		err = add_hierarchy(&walk);
	json_decref(walk.seen);
	json_decref(walk.paths);
	ps_contents_free(&walk.contents);
	ps_zarr_document_close(&walk.consolidated.document);
	ps_zarr_node_close(&walk.root);
	return err ? err : walk.root.version != 0;
}
