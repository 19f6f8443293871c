/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_QUEUE_H
#define PINSTAGE_QUEUE_H

#include <pinstage/common.h>

PINSTAGE_BEGIN_DECLS

enum pinstage_engine {
	PINSTAGE_ENGINE_AUTO,
	PINSTAGE_ENGINE_URING,
	PINSTAGE_ENGINE_THREADS, /* pread and pwrite */
};

enum pinstage_queue_flag {
	/* Fail with -ENOTSUP, not fall back, if an engine or route asked for by name is refused. */
	PINSTAGE_QUEUE_STRICT = 1 << 0,
	/* The default for max_lanes leaves a quarter of the CPUs to the caller's threads. */
	PINSTAGE_QUEUE_SPARE_CPUS = 1 << 1,
};

struct pinstage_queue_options {
	uint64_t struct_size;
	uint64_t flags;		   /* enum pinstage_queue_flag */
	uint64_t max_pinned_bytes; /* at least 64 KiB. Default: 256 MiB, or half a smaller pool */
	uint32_t engine;	   /* enum pinstage_engine */
	/* At most 256. Default: this process's share of the CPUs that affinity and the cgroup's
	 * quota allow, up to 16. A small budget lowers the number in either case. */
	uint32_t max_lanes;
	/* How many processes share this machine and these files. With more than one, the automatic
	 * route of a load is buffered, so that the disk is read once for all. Default: 1 */
	uint32_t processes;
	uint32_t reserved; /* 0 */
	/* The queue takes its slots from this pool, and keeps them until it is freed. The first
	 * lane takes its slots at once; other lanes start only if the pool has room at the time,
	 * and never wait for it. */
	struct pinstage_pool *pool;
};

struct pinstage_queue_info {
	uint64_t struct_size;
	uint32_t engine; /* PINSTAGE_ENGINE_URING or PINSTAGE_ENGINE_THREADS */
	uint32_t lanes;	 /* how many have started so far */
	uint32_t max_lanes;
	uint32_t slots_per_lane;
	uint64_t slot_bytes;
	uint64_t pinned_bytes;	    /* the slots' pinned memory, which never shrinks */
	uint64_t peak_mapped_bytes; /* page cache held by the mapped route, outside the budget */
	uint64_t fallbacks;	    /* enum pinstage_fallback, except those of a transfer */
};

/*
 * Makes a queue, which runs the transfers of one device on lanes. A lane is a thread with two
 * pinned staging buffers, called slots. One lane starts now, and more when a transfer is large
 * enough to need them. The first queue of a CUDA device loads the library's kernel, which waits for
 * running kernels. The queue is owned by the caller.
 *
 * With a pool, -ENOMEM: the pool has no room for one lane, even with the smallest slots. -EXDEV:
 * its memory is not attached where the device can use it. -EINVAL: its memory is read-only or
 * write-combined.
 */
PINSTAGE_API int pinstage_queue_create(struct pinstage_device *device,
				       const struct pinstage_queue_options *options,
				       struct pinstage_queue **queue);

PINSTAGE_API int pinstage_queue_query(const struct pinstage_queue *queue,
				      struct pinstage_queue_info *info);

/*
 * Transfers that are under way go on. The queue's threads and memory are freed when its last
 * transfer has been released too. On CUDA that waits for running kernels.
 */
PINSTAGE_API void pinstage_queue_release(struct pinstage_queue *queue);

PINSTAGE_END_DECLS

#endif
