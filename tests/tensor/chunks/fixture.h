/* SPDX-License-Identifier: MIT */
/* Volumes in catalogues. All that is made here is owned by the scope. */
#ifndef TESTS_TENSOR_CHUNKS_FIXTURE_H
#define TESTS_TENSOR_CHUNKS_FIXTURE_H

#include "support/tensor/catalogue.h"
#include "support/tensor/volume.h"

struct stored_table {
	const char *path;
	struct volume_table *table;
};

struct stored_table store_table(const struct volume *volume);
int try_open_table(struct stored_table stored, struct pinstage_tensors **tensors);
struct pinstage_tensors *open_table(struct stored_table stored);

/* Slices may be NULL, for all of the volume. Checking also looks at the byte after the box. */
void check_box(const struct setup *setup, const struct pinstage_tensors *tensors,
	       const struct volume *volume, const struct pinstage_slice *slices);
int try_box(const struct setup *setup, const struct pinstage_tensors *tensors,
	    const struct pinstage_slice *slices);

struct pinstage_chunk_cache_info cache_info(void);

#endif
