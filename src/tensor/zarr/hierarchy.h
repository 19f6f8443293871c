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

/* Returns whether a path is a directory with Zarr metadata, or is named as only Zarr's are. */
bool ps_zarr_is_likely(const char *path);

#endif
