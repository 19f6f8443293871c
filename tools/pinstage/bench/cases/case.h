/* SPDX-License-Identifier: MIT */
/* What the benchmark times. */
#ifndef BENCH_CASES_CASE_H
#define BENCH_CASES_CASE_H

#include "bench/fixture.h"
#include "common/array/destination.h"
#include "common/resource_usage.h"

struct trial {
	uint32_t route; /* for those that use a queue */
	bool first;	/* of its row's runs */
	uint64_t bytes; /* that it moves: the rig's, unless it says otherwise */

	struct meter cost;
	double release_seconds; /* of the queue, region or pool that was made for the trial */
	const char *impossible; /* why there is no cost; it holds until the next library call */

	uint64_t operations;   /* small reads or extents, which the bytes came in */
	uint64_t pinned_bytes; /* of a region whose making was timed */
	struct trace {
		uint64_t largest_bytes; /* that a block could have */
		uint64_t peak_used_bytes, peak_held_bytes;
		double miss_share;
	} trace;
	struct volume {
		const struct array *array;
		enum into into;
		struct layout layout;
	} volume;
	struct phases {
		double create_seconds, profiled_seconds, read_seconds;
	} phases;
	struct takes {
		double mean_seconds, p99_seconds;
		bool behind_stream;
	} takes;
};

typedef int trial_function(const struct rig *rig, struct trial *trial);

/* The disk's limits: direct I/O, many requests at a time, without the library's queue. */
trial_function try_disk;	/* large reads, to nowhere */
trial_function try_disk_random; /* reads of 4 KiB */
trial_function try_disk_write;	/* large writes to a new file, and its fsync */

/* Moving the file, and then checking every byte that reached the device. */
trial_function try_naive;     /* read(2) and a pageable copy, in turns */
trial_function try_new_queue; /* one load, on a queue that has yet to start its lanes */
trial_function try_old_queue; /* one load, on a queue that has done the same before */

/* Spoils the buffer that the extents share, and then times their load. */
int time_extents(const struct rig *rig, struct pinstage_queue *queue,
		 const struct pinstage_extent *extents, uint64_t count, struct trial *trial);

/* Saving random bytes as a new file, on a used queue. A row's first run checks every byte. */
trial_function try_link_back; /* their limit: copies into the rig's region */
trial_function try_save_durable;
trial_function try_save_reusable;

/* Up to a million extents, shuffled on both sides, on a used queue. Checked likewise. */
trial_function try_scatter_64;
trial_function try_scatter_4k;
trial_function try_gather_64;
trial_function try_gather_4k;

/* The cost is that of taking one batch that has been prefetched. The last is checked. */
trial_function try_take;
trial_function try_take_put;

/* Moving the rig's volume into new memory, on a used queue. A row's first run checks every byte. */
trial_function try_volume_linear;
trial_function try_volume_pitched;
trial_function try_volume_image;

/* Making two buffers from host data and copying one to the other by a kernel, which is checked. */
trial_function try_copy_host;
trial_function try_use_host;

/* Making a region of the buffer's size. */
trial_function try_pin;
trial_function try_pin_driver;

/* Moving random bytes out of a region, which are then checked. */
trial_function try_link;	/* the rig's own region, again and again */
trial_function try_link_driver; /* one copy of the buffer's size, from the driver's memory */
trial_function try_pin_copy;	/* the same from the library's */
trial_function try_kernel;	/* a kernel reads the region in place */

/* Blocks. The cost of the first two is that of one block, given back and taken again. */
trial_function try_malloc;
trial_function try_pool;
trial_function try_pool_trace; /* blocks of very different sizes, from a new pool */

#endif
