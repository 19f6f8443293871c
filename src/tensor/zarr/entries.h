/* SPDX-License-Identifier: MIT */
/* A node of a Zarr hierarchy gives a catalogue some metadata and, if it is an array, a tensor. */
#ifndef PS_TENSOR_ZARR_ENTRIES_H
#define PS_TENSOR_ZARR_ENTRIES_H

#include "format/zarr/node.h"
#include "tensor/catalogue.h"

struct ps_zarr_entry {
	const struct ps_zarr_node *node;
	const char *folder; /* This is the node's own. */
	const char *path;   /* This counts from the root, for which it is empty. */
};

/*
 * Adds an array, whose metadata the contents' reader has read. Below the root, one that cannot be
 * loaded is listed with the reason, so that it does not keep the others from loading.
 */
int ps_zarr_add_array(struct ps_contents *contents, const struct ps_zarr_entry *entry,
		      uint64_t file_flags);

/* Adds the attributes and the names of the dimensions, with the node's path before each key. */
int ps_zarr_add_attributes(struct ps_contents *contents, const struct ps_zarr_entry *entry);

/* Makes the levels of a group, if it is an OME-Zarr image, those of the catalogue. */
int ps_zarr_add_levels(struct pinstage_tensors *tensors, const struct ps_zarr_entry *entry);

#endif
