/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_POOL_H
#define PINSTAGE_POOL_H

#include <pinstage/common.h>
#include <pinstage/region.h>

PINSTAGE_BEGIN_DECLS

enum pinstage_pool_flag {
	/* A child of fork() finds the blocks that are lent, at their addresses and with their
	 * contents at the fork, as ordinary private memory. Each fork() copies what has changed
	 * since the last. */
	PINSTAGE_POOL_COPY_ON_FORK = 1 << 0,
};

struct pinstage_pool_options {
	uint64_t struct_size;
	uint64_t flags; /* enum pinstage_pool_flag */
	/* The pool never holds more than this budget, which is rounded down to a page of its
	 * regions. Default: half of the memory that is available. */
	uint64_t max_bytes;
	/* The reserve is pinned at once, as one region that blocks of any size share. It is
	 * released, for good, only at a trim, or when a block that it cannot hold needs its part of
	 * the budget. */
	uint64_t reserve_bytes;
	/* The device, label, flags, pages and placement of the pool's regions; copied. */
	const struct pinstage_region_options *regions;
};

struct pinstage_pool_info {
	uint64_t struct_size;
	const char *label; /* borrowed from the pool; "" if it has none */
	uint64_t max_bytes;
	uint64_t held_bytes;	/* in regions, counting those being made or released */
	uint64_t pinned_bytes;	/* the held bytes that are really pinned */
	uint64_t used_bytes;	/* in blocks, counting the next two */
	uint64_t pending_bytes; /* in returned blocks whose work may still be running */
	uint64_t slot_bytes;	/* in the slots of queues */
	uint64_t peak_held_bytes;
	uint64_t peak_used_bytes;
	uint64_t regions;
	uint64_t gets;	    /* the gets that succeeded */
	uint64_t misses;    /* the successful gets that had to make a region */
	uint64_t waits;	    /* gets that found the budget spent, whatever became of them */
	uint64_t fallbacks; /* enum pinstage_fallback, of any region that the pool has made */
};

/*
 * The pool is owned by the caller. Errors are those of pinstage_region_alloc(), and -EINVAL for a
 * budget below one page or below the reserve.
 */
PINSTAGE_API int pinstage_pool_create(const struct pinstage_pool_options *options,
				      struct pinstage_pool **pool);

/*
 * Lends a block with undefined contents: aligned and rounded up to a base page, and inside one
 * region. If the pool has a free block that suits, the call makes no system or driver call. If not,
 * the call makes a region, and may first release idle regions, which on CUDA waits for running
 * kernels.
 *
 * The timeout is for waiting while the budget is spent: 0 fails at once, PINSTAGE_FOREVER blocks.
 * Waiters are served as their sizes allow, in no order. A block lies in one region, so a get can
 * find the budget spent before all of the budget is in use.
 *
 * -ETIMEDOUT: the budget stayed spent. -EINVAL: size 0. -ENOMEM: more than the budget, or than
 * queues leave of it; or the system has no room. -EIO: the call would have to wait, and work that
 * was using a returned block has failed. Such a block is never lent again, or unmapped. A new
 * region can fail in all the ways of pinstage_region_alloc().
 */
PINSTAGE_API int pinstage_pool_get(struct pinstage_pool *pool, uint64_t size, int64_t timeout_ns,
				   void **block);

/*
 * Gives a block back: at once with a NULL stream, which makes no system or driver call unless it
 * frees the copy that a fork() left; otherwise
 * when the work now on the stream is complete. A NULL block does nothing. After a failure the block
 * is still the caller's.
 *
 * -EINVAL: not the start of a block that this pool has lent, or one that has been put already.
 * -EBUSY: the stream is being captured into a CUDA graph.
 */
PINSTAGE_API int pinstage_pool_put(struct pinstage_pool *pool, void *block,
				   struct pinstage_stream *after);

/* Releases idle regions until at most keep_bytes are held, or none is idle. */
PINSTAGE_API int pinstage_pool_trim(struct pinstage_pool *pool, uint64_t keep_bytes);

PINSTAGE_API int pinstage_pool_query(const struct pinstage_pool *pool,
				     struct pinstage_pool_info *info);

/*
 * Blocks that are lent stay valid, and can still be put back. The pool is freed with the last of
 * its blocks and queues, after a wait for the streams and events that still use its blocks.
 */
PINSTAGE_API void pinstage_pool_release(struct pinstage_pool *pool);

PINSTAGE_END_DECLS

#endif
