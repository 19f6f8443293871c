/* SPDX-License-Identifier: MIT */
/* OME-Zarr says in a group's attributes which nodes are an image's levels, labels or wells. */
#ifndef PS_FORMAT_ZARR_OME_H
#define PS_FORMAT_ZARR_OME_H

#include "format/zarr/node.h"

/* Returns the list of the levels of the group's first image, finest first, or NULL. */
const json_t *ps_ome_levels(const struct ps_zarr_node *group);

/* Returns the path that an item of such a list gives, relative to the group, or NULL. */
const char *ps_ome_path(const json_t *item);

/* Returns whether bioformats2raw wrote the group, whose images are then called "0", "1"... */
bool ps_ome_has_numbered_images(const struct ps_zarr_node *group);

/* Appends the relative paths that the attributes name to a JSON array. Some may not exist. */
int ps_ome_list_members(const struct ps_zarr_node *group, json_t *paths);

#endif
