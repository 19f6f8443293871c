/* SPDX-License-Identifier: MIT */
/* An index of records of any length, and what its makers share. */
#ifndef PS_LOADER_RECORDS_RECORDS_H
#define PS_LOADER_RECORDS_RECORDS_H

#include "format/tar/webdataset.h"
#include "source/stamp.h"

#include <pinstage/records.h>

/* An index is only memory, so unlike other objects it may be used in a child of fork(). */
struct pinstage_records {
	atomic_ulong references;
	const char **paths; /* They are absolute, and in one allocation with their text. */
	uint64_t path_count;
	/* One of these two has the version of each file. Stamps are for files that are each a
	 * record, and that a loader does not keep open. */
	uint64_t *versions;
	struct ps_file_stamp *stamps;
	struct pinstage_record *table;
	uint64_t count;
	const char *dtype;
	struct ps_key_sums keys; /* These are 0 unless the records are members of tar shards. */
};

/* Makes an index with no record, of the paths with a suffix. */
int ps_records_new(const char *const *paths, uint64_t path_count, const char *suffix,
		   struct pinstage_records **out);

/* Adds room for so many records, which the caller fills in. */
int ps_records_grow(struct pinstage_records *records, uint64_t count);

/* Gives the index to the caller after a success, and otherwise releases it. Returns the code. */
int ps_records_finish(struct pinstage_records *records, int err, struct pinstage_records **out);

/* Opens a file that can seek, for one version. Release it also after a failure. */
int ps_records_open(const char *path, struct pinstage_file **file);

/* -ESTALE, -ENODATA: an open file has changed, so what was read of it may be of two versions. */
int ps_records_check_unchanged(struct pinstage_file *file);

/* Opens the file of a record, in an index with stamps. It makes no system call. */
int ps_records_open_stamped(const struct pinstage_records *records, uint64_t record, uint64_t flags,
			    struct pinstage_file **file);

/* -ESTALE unless the file is the version that was indexed, or is declared to grow. */
int ps_records_check_version(const struct pinstage_records *records, uint64_t index,
			     const struct pinstage_file *file);

/* -ERANGE unless a record's file is one of so many, of which the first has this name. */
int ps_record_check_file(const struct pinstage_record *entry, uint64_t record, uint64_t files,
			 const char *name);

/* -ERANGE unless the record lies within so many bytes of the file at this path. */
int ps_record_check_range(const struct pinstage_record *entry, uint64_t record, const char *path,
			  uint64_t bytes, bool after_header);

#endif
