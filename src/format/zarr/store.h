/* SPDX-License-Identifier: MIT */
/* A Zarr store finds each chunk of an array under its key, and watches the array's metadata. */
#ifndef PS_FORMAT_ZARR_STORE_H
#define PS_FORMAT_ZARR_STORE_H

#include "format/zarr/node.h"

/* Makes the store of the array in a folder, which has been read from this node. */
int ps_zarr_store_new(const struct ps_zarr_array *array, const char *folder,
		      const struct ps_zarr_node *node, struct ps_chunk_store **out);

#endif
