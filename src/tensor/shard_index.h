/* SPDX-License-Identifier: MIT */
/* An index of shards: JSON whose weight_map gives a file for each tensor's name. */
#ifndef PS_TENSOR_SHARD_INDEX_H
#define PS_TENSOR_SHARD_INDEX_H

#include "tensor/catalogue.h"

#include <jansson.h>

/* Adds the shards that an index names, less the tensors that it puts in another. */
int ps_shard_index_follow(struct pinstage_tensors *tensors, struct ps_reader *reader);

/* Gives an object, which is the caller's, with a key for each shard that an index names. */
int ps_shard_index_list(struct ps_reader *reader, json_t **shards);

/* Only a path's text counts. Whoever made the directory decides where its links lead. */
bool ps_stays_inside(const char *path);

#endif
