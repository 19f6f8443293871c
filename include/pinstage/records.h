/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_RECORDS_H
#define PINSTAGE_RECORDS_H

#include <pinstage/loader.h>

PINSTAGE_BEGIN_DECLS

/*
 * An index says where records of any length lie, for a loader's field. It is made of one version of
 * each file, and keeps no file open. An index never changes, so threads, loaders and children of
 * fork() may share it. Every call that makes one gives it to the caller to own.
 */

/* The pointers of this report are borrowed from the index. */
struct pinstage_records_info {
	uint64_t struct_size;
	const char *const *paths; /* of the files that hold the records */
	uint64_t path_count;
	const struct pinstage_record *table;
	uint64_t count;	   /* of the records */
	const char *dtype; /* of their elements, if the files say; otherwise NULL */
};

/*
 * Makes an index of a copy of the caller's table. -ERANGE: a record leaves its file. Or an error of
 * pinstage_file_open().
 */
PINSTAGE_API int pinstage_records_create(const char *const *paths, uint64_t path_count,
					 const struct pinstage_record *table, uint64_t count,
					 struct pinstage_records **records);

PINSTAGE_API int pinstage_records_query(const struct pinstage_records *records,
					struct pinstage_records_info *info);

/* A loader keeps what it needs of an index, which may therefore be released first. */
PINSTAGE_API void pinstage_records_release(struct pinstage_records *records);

PINSTAGE_END_DECLS

#endif
