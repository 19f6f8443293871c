/* SPDX-License-Identifier: MIT */
/* A layout says which tensors of a sharded save go into which file, and writes their index. */
#ifndef PS_TENSOR_SHARDS_LAYOUT_H
#define PS_TENSOR_SHARDS_LAYOUT_H

#include "base/text.h"

#include <limits.h>
#include <pinstage/tensors.h>

#define PS_SHARD_SUFFIX ".safetensors"
/* Digits alone would pass for a date or a step in the name of another save. */
#define PS_SHARD_TAG_MARK "-pinstage-"
#define PS_SHARD_GLOB_BYTES (2 * NAME_MAX + 256)

/* A zeroed layout is empty. */
struct ps_shard_layout {
	char stem[NAME_MAX + 1]; /* Every shard's name begins with this. */
	char tag[24];		 /* This is empty, or the mark and eight hexadecimal digits. */
	const char **names;	 /* The tensors' names are borrowed from the sources. */
	uint64_t *starts;	 /* Each shard starts at this tensor, and one more marks the end. */
	uint64_t count;		 /* There is at least one shard. */
	uint64_t total_bytes;
};

/* The caller frees the layout also after a failure. */
int ps_shard_layout_plan(struct ps_shard_layout *layout, const char *path,
			 const struct pinstage_tensor_source *sources, uint64_t count,
			 uint64_t max_shard_bytes);

void ps_shard_layout_choose_tag(struct ps_shard_layout *layout);

/* Writes the name of a shard, which counts from 0. */
void ps_shard_layout_name(const struct ps_shard_layout *layout, uint64_t shard,
			  char name[PATH_MAX]);

/* Writes a glob for the shards of any save to the same path, either with a tag or without. */
void ps_shard_layout_glob(const struct ps_shard_layout *layout, bool tagged,
			  char glob[PS_SHARD_GLOB_BYTES]);

int ps_shard_layout_write_index(const struct ps_shard_layout *layout, struct ps_text *index);

void ps_shard_layout_free(struct ps_shard_layout *layout);

#endif
