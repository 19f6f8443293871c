/* SPDX-License-Identifier: MIT */
/* The tensors that paths hold, as inspect, load and batches all see them. */
#ifndef COMMON_CATALOGUE_H
#define COMMON_CATALOGUE_H

#include "common/options.h"

/* In characters, for people to read. That of NumPy's records can run to pages. */
#define LONGEST_DTYPE 40

struct catalogue {
	struct pinstage_tensors *tensors;
	struct pinstage_tensors_info info;
};

/* Indexed by enum pinstage_tensors_format. */
extern const char *const format_names[];

/* A directory or an index of shards, which nobody means as bytes. */
bool is_model_path(const char *path);

/* It must be closed even if this fails. */
int catalogue_open(struct catalogue *catalogue, const char *const *paths, uint64_t count,
		   const struct common_options *common);

/* For an index below the count, which is all that could go wrong. */
struct pinstage_tensor_info catalogue_tensor(const struct catalogue *catalogue, uint64_t index);

int catalogue_metadata(const struct catalogue *catalogue, uint64_t index,
		       struct pinstage_metadata_info *info);

/* Safe on a zeroed one. */
void catalogue_close(struct catalogue *catalogue);

/* The size of the numbers whose bytes a load reverses; 1 if it reverses none. */
uint64_t tensor_swap_bytes(const struct pinstage_tensor_info *tensor);

#endif
