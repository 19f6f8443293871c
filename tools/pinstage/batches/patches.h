/* SPDX-License-Identifier: MIT */
/* With --patch, the records are random boxes of arrays. */
#ifndef BATCHES_PATCHES_H
#define BATCHES_PATCHES_H

#include "common/catalogue.h"
#include "common/verify/host_copy.h"

/* The parser of the command line sets the members down to the level. The rest starts as zeros. */
struct patches {
	const char *shape_text; /* This is NULL without --patch. */
	uint64_t count;		/* This is 0 without --count. */
	struct words patterns;
	struct level_option level;

	uint64_t shape[PINSTAGE_TENSOR_MAX_RANK], rank;
	struct catalogue *catalogues; /* There is one for each path. */
	uint64_t catalogue_count;
	struct pinstage_patch_array *arrays;
	uint64_t array_count;
	uint64_t elements; /* of all arrays together */
	struct pinstage_patches *patches;

	uint64_t seed, epoch; /* These are the loader's, for verifying. */
	struct host_copy copy;
};

/* Reads the shape, and refuses the options that need one if there is none. */
int patches_parse(struct patches *patches);

/* The patches must be closed even if this fails. */
int patches_open(struct patches *patches, const struct common_options *common);

/* Reads a batch's field back, and checks that it holds the boxes of these records, packed. */
int patches_verify(struct patches *patches, const struct pinstage_batch_field_info *field,
		   const uint64_t *records, uint64_t count);

void patches_close(struct patches *patches);

#endif
