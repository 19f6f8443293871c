/* SPDX-License-Identifier: MIT */
/* A node is an array or a group of a Zarr hierarchy. Its path counts from the hierarchy's root. */
#ifndef PS_FORMAT_ZARR_NODE_H
#define PS_FORMAT_ZARR_NODE_H

#include "format/zarr/keys.h"

struct ps_zarr_node {
	unsigned int version; /* This is 2 or 3, or 0 if there is no such node. */
	bool is_array;
	const json_t *metadata;
	const json_t *attributes; /* This is an object, or NULL. */
	/* These hold the trees, unless they are part of consolidated metadata. */
	struct ps_zarr_document document, attributes_document;
};

/* Reads the node in a folder. A version of 0 takes either. Close the node also after a failure. */
int ps_zarr_node_open(struct ps_zarr_node *node, const char *folder, unsigned int version,
		      uint64_t file_flags);
void ps_zarr_node_close(struct ps_zarr_node *node);

/* Returns the name of the file that has the node's metadata. */
const char *ps_zarr_node_file(const struct ps_zarr_node *node);

/* Returns whether a file of this name has a node's metadata. */
bool ps_zarr_is_node_file(const char *name);

/* Returns 1 if a local directory has an entry of this name, 0 if it has none, or an error. */
int ps_zarr_has_entry(const char *directory, const char *name);

/* Returns the same for the files that have a node's metadata. */
int ps_zarr_has_node_file(const char *directory);

/* Consolidated metadata is a copy, in a group, of that of all the nodes below it. */
struct ps_zarr_consolidated {
	unsigned int version;
	const json_t *entries;		  /* This is NULL if the group has none. */
	struct ps_zarr_document document; /* Only version 2 has a file of its own for it. */
};

/* The root must outlive the result. Close its document also after a failure. */
int ps_zarr_consolidated_open(struct ps_zarr_consolidated *all, const struct ps_zarr_node *root,
			      const char *folder, uint64_t file_flags);

/* Appends the path of each node to a JSON array. Errors of both functions name no file. */
int ps_zarr_consolidated_list(const struct ps_zarr_consolidated *all, json_t *paths);
int ps_zarr_consolidated_get(const struct ps_zarr_consolidated *all, const char *path,
			     struct ps_zarr_node *node);

#endif
