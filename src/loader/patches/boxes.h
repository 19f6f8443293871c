/* SPDX-License-Identifier: MIT */
#ifndef PS_LOADER_PATCHES_BOXES_H
#define PS_LOADER_PATCHES_BOXES_H

#include "loader/patches/patches.h"
#include "tensor/target.h"

/* Prepares an array, which has its axes, for ps_patches_list(), and sets the size of a patch. */
int ps_patch_array_outline(struct pinstage_patches *patches, struct ps_patch_array *array,
			   const struct ps_target *target);

#endif
