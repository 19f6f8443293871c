/* SPDX-License-Identifier: MIT */
/* The arrays of a Zarr hierarchy become the tensors of a catalogue. */
#ifndef PS_TENSOR_ZARR_HIERARCHY_H
#define PS_TENSOR_ZARR_HIERARCHY_H

#include "tensor/catalogue.h"

/*
 * Takes a folder, or the file in it that has its metadata. Returns 1 once the arrays have been
 * added, 0 if the folder has no Zarr metadata, or an error.
 */
int ps_zarr_add(struct pinstage_tensors *tensors, const char *path);

/* Returns 1 if a local directory is a Zarr folder, 0 if it is not, or an error. */
int ps_zarr_probe_directory(const char *path);

/* Returns whether any other path is named as only Zarr's metadata, or the URL of a folder, is. */
bool ps_zarr_is_named(const char *path);

#endif
