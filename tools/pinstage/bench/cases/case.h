/* SPDX-License-Identifier: MIT */
/* The benchmark's cases. Each call of a case is one run, and fills in one sample. */
#ifndef BENCH_CASES_CASE_H
#define BENCH_CASES_CASE_H

#include "bench/fixture.h"
#include "common/array/destination.h"
#include "common/system/resource_usage.h"

struct sample {
	uint32_t route; /* for the cases that use a queue */
	bool first;	/* this is the row's first run */
	uint64_t bytes; /* the bytes that the run moves: the fixture's, unless the case sets them */

	struct resource_usage cost;
	double release_seconds;	 /* of the queue, region or pool that was made for the sample */
	const char *skip_reason; /* why the run has no cost; valid until the next library call */

	uint64_t operations;   /* the number of small reads or extents */
	uint64_t pinned_bytes; /* of a region whose making was timed */
	struct trace {
		uint64_t largest_bytes; /* the largest size that a block could have */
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

typedef int case_function(const struct fixture *fixture, struct sample *sample);

/* The disk's limits: direct I/O, many requests at a time, without the library's queue. */
case_function measure_disk;	   /* large reads, to nowhere */
case_function measure_disk_random; /* reads of 4 KiB */
case_function measure_disk_write;  /* large writes to a new file, and its fsync */

/* Moving the file, and then checking every byte that reached the device. */
case_function measure_naive;	 /* read(2) and a pageable copy, in turns */
case_function measure_new_queue; /* one load, on a queue that has yet to start its lanes */
case_function measure_old_queue; /* one load, on a queue that has done the same before */

/* Poisons the buffer that the extents share, and then times their load. */
int time_extents(const struct fixture *fixture, struct pinstage_queue *queue,
		 const struct pinstage_extent *extents, uint64_t count, struct sample *sample);

/* Saving random bytes as a new file, on a used queue. A row's first run checks every byte. */
case_function measure_link_back; /* the saves' limit: copies into the region */
case_function measure_save_durable;
case_function measure_save_reusable;

/* Up to a million extents, shuffled on both sides, on a used queue. The first run is checked. */
case_function measure_scatter_64;
case_function measure_scatter_4k;
case_function measure_gather_64;
case_function measure_gather_4k;

/* The cost is that of taking one prefetched batch. The last batch is checked. */
case_function measure_take;
case_function measure_take_put;

/* Moving the fixture's volume into new memory, on a used queue. The first run is checked. */
case_function measure_volume_linear;
case_function measure_volume_pitched;
case_function measure_volume_image;

/* Making two buffers from host data and copying one to the other by a kernel, which is checked. */
case_function measure_copy_host;
case_function measure_use_host;

/* Making a region of the buffer's size. */
case_function measure_pin;
case_function measure_pin_driver;

/* Moving random bytes out of a region, which are then checked. */
case_function measure_link;	   /* the fixture's own region, again and again */
case_function measure_link_driver; /* one copy of the buffer's size, from the driver's memory */
case_function measure_pin_copy;	   /* one such copy from the library's memory */
case_function measure_kernel;	   /* a kernel reads the region in place */

/* Allocating blocks. malloc and pool cost what freeing one block and taking it again does. */
case_function measure_malloc;
case_function measure_pool;
case_function measure_pool_trace; /* blocks of very different sizes, from a new pool */

#endif
