/* SPDX-License-Identifier: MIT */
/* A key names a document or a chunk within a Zarr folder, which is a directory or a URL. */
#ifndef PS_FORMAT_ZARR_KEYS_H
#define PS_FORMAT_ZARR_KEYS_H

#include "base/url.h"
#include "format/zarr/array.h"

/* Gives the path or URL of a key. An empty key gives the folder's own. */
int ps_zarr_join(char path[PATH_MAX], const char *folder, const char *key);

/* Returns whether a node's path from metadata is a plain one that stays within the folder. */
bool ps_zarr_is_node_path(const char *path);

void ps_zarr_chunk_key(char key[PS_KEY_BYTES], struct ps_zarr_keys keys,
		       const uint64_t *coordinates, uint32_t rank);

#endif
