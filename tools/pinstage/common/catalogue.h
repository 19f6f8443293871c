/* SPDX-License-Identifier: MIT */
/* The tensors that paths hold, as inspect, load and batches all see them. */
#ifndef COMMON_CATALOGUE_H
#define COMMON_CATALOGUE_H

#include "common/options.h"

/* Tables show at most this many characters of a type. That of NumPy's records can fill pages. */
#define LONGEST_DTYPE 40

struct catalogue {
	struct pinstage_tensors *tensors;
	struct pinstage_tensors_info info;
};

/* This is --level, which chooses an array of an OME-Zarr image. */
struct level_option {
	uint32_t number;
	bool given;
	bool by_default; /* An image gives its level 0 unless something else is chosen. */
};

/* These names are indexed by enum pinstage_tensors_format. */
extern const char *const format_names[];

bool is_http_url(const char *path);

/* Over plain HTTP only its name tells a folder from a file. */
bool is_named_as_folder(const char *url);

/* Returns whether the path is a directory or an index of shards, which nobody means as bytes. */
bool is_model_path(const char *path);

/* The catalogue must be closed even if opening it fails. */
int catalogue_open(struct catalogue *catalogue, const char *const *paths, uint64_t count,
		   const struct common_options *common);

/* The index must be below the count, and then the query cannot fail. */
struct pinstage_tensor_info catalogue_tensor(const struct catalogue *catalogue, uint64_t index);

int catalogue_metadata(const struct catalogue *catalogue, uint64_t index,
		       struct pinstage_metadata_info *info);

/*
 * Makes a target of the level, or of each tensor that a pattern matches; with neither, of all. The
 * caller frees the targets, also after a failure.
 */
int catalogue_select(const struct catalogue *catalogue, const struct words *patterns,
		     const struct level_option *level, struct pinstage_tensor_target **out,
		     uint64_t *count);

/* The packed files of a catalogue, and their sizes in both forms. */
struct packed_files {
	uint64_t count, bytes, packed_bytes;
};

struct packed_files catalogue_packed_files(const struct catalogue *catalogue);

/* A zeroed catalogue may be closed too. */
void catalogue_close(struct catalogue *catalogue);

/* Returns the size of the numbers whose bytes a load reverses, or 1 if it reverses none. */
uint64_t tensor_swap_bytes(const struct pinstage_tensor_info *tensor);

#endif
