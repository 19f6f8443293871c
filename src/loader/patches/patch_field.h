/* SPDX-License-Identifier: MIT */
/* A field of patches has no files of its own, and no range for a record. */
#ifndef PS_LOADER_PATCHES_PATCH_FIELD_H
#define PS_LOADER_PATCHES_PATCH_FIELD_H

#include "loader/dataset/field.h"
#include "loader/patches/lookahead.h"

/* Fills the last of count fields, and holds its patches against those of the others. */
int ps_patch_field_import(struct ps_field *fields, uint64_t count,
			  const struct pinstage_field *theirs, struct ps_file_cache *files);

/* Appends the patch of the record at this place of the order, to a job with the field's template.
 */
int ps_patch_field_append(const struct ps_field *field, struct ps_job *job,
			  const struct ps_order *order, struct ps_cursor at, uint64_t record);

#endif
