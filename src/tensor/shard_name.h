/* SPDX-License-Identifier: MIT */
/* Names that count shards, as model-00002-of-00005.gguf does. */
#ifndef PS_TENSOR_SHARD_NAME_H
#define PS_TENSOR_SHARD_NAME_H

#include "os/path.h"

struct ps_shard_name {
	const char *path;
	int start, width; /* of the number */
	uint64_t number;
	uint64_t total;
	int end; /* of the total */
};

/* False if the path's last part has no such numbers. */
bool ps_shard_name_read(struct ps_shard_name *numbered, const char *path);

/* The same for a name whose last number has no total, as in part-3.safetensors. */
bool ps_shard_name_read_bare(struct ps_shard_name *numbered, const char *path);

/* The same path with another number, perhaps padded with zeros to the width of this one. */
void ps_shard_name_path(const struct ps_shard_name *numbered, uint64_t number, bool padded,
			char path[PATH_MAX]);

#endif
