/* SPDX-License-Identifier: MIT */
/* What leads to several files: an index of shards, a split GGUF file, a directory. */
#ifndef PS_TENSOR_SOURCES_H
#define PS_TENSOR_SOURCES_H

#include "tensor/catalogue.h"

/* Adds the shards that an index names, less the tensors that it puts in another. */
int ps_index_follow(struct pinstage_tensors *tensors, struct ps_header *header);

/* Whether a part of a split file has been added by way of another. */
bool ps_split_has(const struct pinstage_tensors *tensors, const char *path);

/*
 * If the latest file is a part of a split one, and its name says where the others are, adds all of
 * them in order. The counts are as they were before that file.
 */
int ps_split_follow(struct pinstage_tensors *tensors, uint64_t count, uint64_t metadata_count);

/* For parts that had to be named one by one: that none was left out. */
int ps_split_check(const struct pinstage_tensors *tensors);

struct ps_listing {
	const char **paths;
	uint64_t count;
	struct ps_arena arena;
};

/* The files that make up the model in a directory, in order. Free them also after a failure. */
int ps_directory_list(const char *directory, struct ps_listing *listing);
void ps_listing_free(struct ps_listing *listing);

#endif
