/* SPDX-License-Identifier: MIT */
/* An index in which each file is a record. No file is opened until a batch needs it. */
#include "base/parallel.h"
#include "loader/records/records.h"

#include <stdlib.h>

#define FILES_PER_TASK 256

static int stamp_files(uint64_t task, void *context)
{
	const struct pinstage_records *records = context;
	uint64_t first = task * FILES_PER_TASK;

	return ps_file_stamp_all(records->paths + first,
				 ps_min(records->count - first, FILES_PER_TASK),
				 records->stamps + first);
}

int pinstage_records_index_files(const char *const *paths, uint64_t path_count,
				 struct pinstage_records **records)
{
	struct pinstage_records *made = NULL;
	int err = ps_records_new(paths, path_count, "", &made);

	if (!err)
		err = ps_records_grow(made, path_count);
	if (!err) {
		free(made->versions);
		made->versions = NULL;
		made->stamps = calloc(path_count, sizeof(*made->stamps));
		err = made->stamps ? 0 : ps_fail_memory();
	}
	if (!err)
		err = ps_run_tasks(ps_divide_up(path_count, FILES_PER_TASK), 1, stamp_files, made);
	for (uint64_t i = 0; !err && i < path_count; i++)
		made->table[i] = (struct pinstage_record){ i, 0, made->stamps[i].bytes };
	return ps_records_finish(made, err, records);
}
