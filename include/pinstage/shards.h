/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_SHARDS_H
#define PINSTAGE_SHARDS_H

#include <pinstage/tensors.h>

PINSTAGE_BEGIN_DECLS

/* A save of tensors as shards with an index. It serves one thread at a time. */
struct pinstage_shards;

/*
 * Starts saving the sources in order, as pinstage_tensors_save() does, in files that each hold at
 * most max_shard_bytes of tensors, or one tensor. For the path DIR/NAME.safetensors the files are
 * DIR/NAME-00001-of-0000N.safetensors and so on, with the index DIR/NAME.safetensors.index.json.
 * Where they replace an old save, NAME is followed by a random tag. If one file is enough, it is
 * the path itself and has no index. The result is owned by the caller.
 *
 * Errors are those of pinstage_file_set_create() and pinstage_tensors_save(). -EINVAL: the path
 * has another ending, or max_shard_bytes is 0. -EFBIG: there would be more than 99,999 shards.
 */
PINSTAGE_API int pinstage_shards_save(struct pinstage_queue *queue, const char *path,
				      const struct pinstage_tensor_source *sources, uint64_t count,
				      const char *const *metadata, uint64_t max_shard_bytes,
				      const struct pinstage_transfer_options *options,
				      struct pinstage_shards **shards);

/* Waits until the sources may be changed, as pinstage_transfer_wait_reusable() does. */
PINSTAGE_API int pinstage_shards_wait_reusable(struct pinstage_shards *shards, int64_t timeout_ns);

/*
 * Waits for the shards, durably puts them in the place of the path's old file or old shards, and
 * removes those. Every call gives the same result, except that -ETIMEDOUT means only that some
 * shard is not durable yet. After a failure a reader finds the old tensors or the new ones, whole.
 */
PINSTAGE_API int pinstage_shards_commit(struct pinstage_shards *shards, int64_t timeout_ns);

/* Abandons a save that has not been committed, once nothing reads its sources. */
PINSTAGE_API void pinstage_shards_release(struct pinstage_shards *shards);

PINSTAGE_END_DECLS

#endif
