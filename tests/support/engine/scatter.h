/* SPDX-License-Identifier: MIT */
/*
 * A transfer of many extents, with what its files and buffers must hold afterwards. Both start as
 * random bytes, which guard whatever no extent writes. All is owned by the scope.
 */
#ifndef TESTS_SUPPORT_ENGINE_SCATTER_H
#define TESTS_SUPPORT_ENGINE_SCATTER_H

#include "support/engine/box_case.h"
#include "support/engine/reference_io.h"
#include "support/engine/setup.h"

struct scatter {
	const struct setup *setup;
	bool saving;
	uint64_t random;
	struct scatter_file {
		struct sample *sample;
		struct pinstage_file *file;
		uint64_t used; /* where the latest extent ends */
	} files[4];
	struct scatter_store {
		struct store store;
		uint64_t used;
	} stores[32];
	size_t file_count, store_count;
	struct pinstage_extent *extents;
	uint64_t count, capacity;
	uint64_t bytes;
	uint64_t widest_gap; /* between random extents, and between their rows */
};

/* The most that random extents have of each. */
struct mix {
	uint64_t length, rows, planes;
	uint32_t conversion;
};

/* Takes the next seed, and notes the case. It has no file or store yet. */
struct scatter *make_scatter(const struct setup *setup, bool saving, uint64_t capacity);
struct scatter *make_seeded_scatter(const struct setup *setup, bool saving, uint64_t capacity,
				    uint64_t seed);
void scatter_add_file(struct scatter *scatter, uint64_t size);
void scatter_add_store(struct scatter *scatter, struct store store);

/* Of any kind but the first two, with some tens of KiB of elements of four bytes. */
void scatter_add_shaped(struct scatter *scatter, enum store_kind kind);

/* Fills a buffer that the host may write and read. */
struct store store_of(struct pinstage_buffer *buffer);

/* With one file and one linear buffer. */
struct scatter *make_simple_scatter(const struct setup *setup, bool saving, uint64_t capacity,
				    uint64_t file_bytes, uint64_t buffer_bytes);

/* Ranges of one length, evenly spaced on each side, and shuffled. */
struct scatter *make_even_scatter(const struct setup *setup, bool saving, uint64_t count,
				  uint64_t length, uint64_t file_gap, uint64_t buffer_gap);

/* Gives the extent its file and buffer, and works out its effect. */
void scatter_add(struct scatter *scatter, size_t file, size_t store, struct pinstage_extent extent);

/* Adds a random extent of any file and store, if it fits. */
void scatter_add_random(struct scatter *scatter, struct mix mix);

/* The same up to the capacity, of which at least half must fit. Then it shuffles all. */
void scatter_fill(struct scatter *scatter, struct mix mix);

void shuffle_extents(struct pinstage_extent *extents, uint64_t count);

struct pinstage_transfer *scatter_start(const struct scatter *scatter);
void scatter_check(const struct scatter *scatter);

/* Waits, and checks the report and every byte. A kernel that was wanted must have run. */
struct pinstage_transfer_info scatter_finish(const struct scatter *scatter,
					     struct pinstage_transfer *transfer);
struct pinstage_transfer_info scatter_run(const struct scatter *scatter);

#endif
