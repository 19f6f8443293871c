/* SPDX-License-Identifier: MIT */
/* Queues and transfers, on every engine and route. All that is made here is owned by the scope. */
#ifndef TESTS_SUPPORT_ENGINE_SETUP_H
#define TESTS_SUPPORT_ENGINE_SETUP_H

#include "support/device/objects.h"
#include "support/files/sample.h"

/* One way to move bytes. Copy it to change its options. */
struct setup {
	struct pinstage_queue *queue;
	struct pinstage_transfer_options options;
	uint64_t file_flags; /* for the files of loads */
};

/* Budgets that cut a few MiB into several pieces. */
#define SMALL_QUEUE SIZED(pinstage_queue_options, .max_pinned_bytes = 3 * MIB, .max_lanes = 3)
#define ONE_LANE SIZED(pinstage_queue_options, .max_pinned_bytes = MIB, .max_lanes = 1)
#define SMALLEST_QUEUE SIZED(pinstage_queue_options, .max_pinned_bytes = 64 * KIB)
#define DEFAULT_QUEUE SIZED(pinstage_queue_options, .flags = 0)

/* On the automatic route. */
struct setup make_setup(struct pinstage_queue_options options);
struct setup make_setup_on(struct pinstage_device *device, struct pinstage_queue_options options);

/* Each run has a scope of its own and a new queue, with all lanes up if max_lanes is given. */
void for_each_engine(struct pinstage_queue_options options, void (*run)(const struct setup *));
void for_each_engine_and_route(struct pinstage_queue_options options,
			       void (*run)(const struct setup *));

/* Whether a large straight range is loaded from a mapping, with no read. */
bool setup_maps(const struct setup *setup);

struct pinstage_extent range(struct pinstage_file *file, uint64_t file_offset,
			     struct pinstage_buffer *buffer, uint64_t buffer_offset,
			     uint64_t length);

/* A whole file and a buffer of the same size. */
struct job {
	struct sample *sample;
	struct pinstage_extent extent;
	const uint8_t *bytes; /* what the source holds */
};

/* From a random file into a guarded buffer, and from a random buffer into an empty file. */
struct job make_load(const struct setup *setup, uint64_t size);
struct job make_save(uint64_t size);

#define CHECK_LOADED(job) CHECK_BUFFER((job).extent.buffer, 0, (job).bytes, (job).extent.length)
#define CHECK_SAVED(job) CHECK_SAMPLE((job).sample, 0, (job).bytes, (job).extent.length)

struct pinstage_transfer *start_load(const struct setup *setup,
				     const struct pinstage_extent *extents, uint64_t count);
struct pinstage_transfer *start_save(const struct setup *setup,
				     const struct pinstage_extent *extents, uint64_t count);

/* Repeats a load so often that it is still running whenever the test looks. */
struct pinstage_transfer *start_endless_load(const struct setup *setup, const struct job *job);

/* Waits for success, checks that every byte is counted, and gives the report. */
struct pinstage_transfer_info finish(struct pinstage_transfer *transfer);

/* Submits, waits, and gives the first error of the two. */
int try_load(const struct setup *setup, const struct pinstage_extent *extents, uint64_t count);
int try_save(const struct setup *setup, const struct pinstage_extent *extents, uint64_t count);

/* Loads a new file, and saves a new buffer, and checks the bytes. */
struct pinstage_transfer_info load_and_check(const struct setup *setup, uint64_t size);
struct pinstage_transfer_info save_and_check(const struct setup *setup, uint64_t size);

/* Loads into, and saves from, the whole of a buffer that the test has made in its own way. */
void round_trip(const struct setup *setup, struct pinstage_buffer *buffer, struct sample *source);

#endif
