/* SPDX-License-Identifier: MIT */
/* Fields whose files are NumPy's arrays. */
#ifndef PS_LOADER_ARRAY_H
#define PS_LOADER_ARRAY_H

#include "loader/members.h"

#include <pinstage/loader.h>
#include <pinstage/tensors.h>

struct ps_shard;

/* What all of them have in common. */
struct ps_array_form {
	const char *path; /* of the first */
	uint64_t element_bytes;
	uint32_t reordering; /* enum pinstage_conversion */
	uint32_t rank;	     /* without the first axis */
	uint64_t shape[PINSTAGE_TENSOR_MAX_RANK];
	const char *delivered; /* the type after any conversion */
	char dtype[];
};

/* Whether a field's file is worth a look. After a raw one only its name can make it so. */
bool ps_array_suspected(const struct ps_array_form *form, const char *path, bool first);

/*
 * Has a shard, which is open, cover just its array if it is one. The first of a field that is not
 * empty decides whether all are; it sets the form, which the caller frees, or leaves that NULL.
 */
int ps_array_admit(struct ps_array_form **form, struct ps_shard *shard, bool first);

/* Completes and checks the field's sizes and conversion, and makes the form that of a record. */
int ps_array_complete(struct ps_array_form *form, struct pinstage_field *field);

#endif
