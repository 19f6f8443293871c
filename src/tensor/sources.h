/* SPDX-License-Identifier: MIT */
/* What leads to several files: an index of shards, a split GGUF file, a directory. */
#ifndef PS_TENSOR_SOURCES_H
#define PS_TENSOR_SOURCES_H

#include "tensor/catalogue.h"
#include "tensor/model/directory_listing.h"

#include <jansson.h>

/* Adds the shards that an index names, less the tensors that it puts in another. */
int ps_shard_index_follow(struct pinstage_tensors *tensors, struct ps_reader *reader);

/* Gives an object, which is the caller's, with a key for each shard that an index names. */
int ps_shard_index_list(struct ps_reader *reader, json_t **shards);

/* Only a path's text counts. Where links lead is up to whoever made the directory, as in a cache.
 */
bool ps_stays_inside(const char *path);

/*
 * If the latest file is a part of a split one, and its name says where the others are, adds all of
 * them in order. The counts are as they were before that file.
 */
int ps_gguf_parts_follow(struct pinstage_tensors *tensors, uint64_t count, uint64_t metadata_count);

/* For parts that had to be named one by one: that none was left out. */
int ps_gguf_parts_check(const struct pinstage_tensors *tensors);

/* Gives the current snapshot of a repository in the Hugging Face cache, or leaves the path alone.
 */
int ps_huggingface_snapshot(const char *repository, char snapshot[PATH_MAX]);

/* Whether the directory is where such a repository keeps the files of all its snapshots. */
bool ps_huggingface_is_blobs(const char *directory);

/* Gives the file that config.json names as the weights, or leaves the path alone. */
int ps_huggingface_configured_weights(const char *directory, char path[PATH_MAX]);

/*
 * The files that make up the model in a directory, in order. The variant may be NULL. Free them
 * also after a failure.
 */
int ps_directory_list(const char *directory, const char *variant, struct ps_listing *listing);

#endif
