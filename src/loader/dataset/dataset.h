/* SPDX-License-Identifier: MIT */
/* A data set is a loader's fields and files, with the route that each field takes. */
#ifndef PS_LOADER_DATASET_DATASET_H
#define PS_LOADER_DATASET_DATASET_H

#include "loader/dataset/field.h"

struct ps_dataset {
	struct ps_file_cache files;
	struct ps_field *fields;
	uint64_t field_count;
	uint64_t column_count; /* fields in a batch. A mix has so many for each source in turn */
	uint64_t paths;	       /* This counts the paths of all fields. */

	uint64_t pinned_bytes;
	uint64_t fallbacks;
};

/*
 * The flags are enum pinstage_file_flag, for every file. The caller frees the data set also after a
 * failure.
 */
int ps_dataset_import(struct ps_dataset *set, const struct pinstage_field *fields, uint64_t count,
		      uint64_t column_count, uint64_t file_flags);

/*
 * Chooses each field's route, and pins the files of mapped fields. Jumbled says that a batch's
 * records are not neighbours.
 */
int ps_dataset_route(struct ps_dataset *set, struct pinstage_queue *queue,
		     enum pinstage_route route, bool jumbled);

void ps_dataset_free(struct ps_dataset *set);

#endif
