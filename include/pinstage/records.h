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
	const char *const *paths; /* These files hold the records. */
	uint64_t path_count;
	const struct pinstage_record *table;
	uint64_t count;	   /* The table has so many records. */
	const char *dtype; /* This is NULL unless the files declare a type of element. */
};

/*
 * Makes an index of a copy of the caller's table. -ERANGE: a record leaves its file. Or an error of
 * pinstage_file_open().
 */
PINSTAGE_API int pinstage_records_create(const char *const *paths, uint64_t path_count,
					 const struct pinstage_record *table, uint64_t count,
					 struct pinstage_records **records);

/*
 * Indexes WebDataset shards, and gives an index for each extension: one record for each key of each
 * shard, in the order in which the keys first come. An extension such as "jpg;png" takes the first
 * that a key has. What a scan finds is kept in the user's cache. After a failure there is no index.
 *
 * -EINVAL: a key lacks a member or has it twice, or a shard has no key. -ENODATA: a shard is cut.
 * -EBADMSG: it is damaged, or is no tar archive. -ENOTSUP: it is compressed, or a wanted member is
 * a link or is sparse. Or an error of pinstage_file_open().
 */
PINSTAGE_API int pinstage_records_index_tar(const char *const *paths, uint64_t path_count,
					    const char *const *extensions, uint64_t extension_count,
					    struct pinstage_records **records);

/*
 * Makes each local file a record, which may be empty. A loader opens a file only when a batch needs
 * it. -EISDIR, -EINVAL: a path is not a regular file. Or an error of statx(2).
 */
PINSTAGE_API int pinstage_records_index_files(const char *const *paths, uint64_t path_count,
					      struct pinstage_records **records);

/*
 * Makes a record of each sequence that PREFIX.idx lists in PREFIX.bin. -EBADMSG: an .idx file is
 * not Megatron's, or does not fit its data. -ENODATA: it is cut. -ENOTSUP: it has an unknown
 * version or type. -EINVAL: the types differ. Or an error of pinstage_file_open().
 */
PINSTAGE_API int pinstage_records_index_megatron(const char *const *prefixes, uint64_t prefix_count,
						 struct pinstage_records **records);

/* This report sums up the members of one shard that have one extension. */
struct pinstage_extension_info {
	uint64_t struct_size; /* The library sets this. */
	const char *name;     /* It is in lower case, and lasts until the visitor returns. */
	uint64_t members;
	uint64_t bytes;
	uint64_t samples; /* The shard has so many keys, with or without this extension. */
};

/* Visits each extension of a shard. It reads the shard as pinstage_records_index_tar() does. */
PINSTAGE_API int pinstage_records_list_extensions(
	const char *path, void (*visit)(const struct pinstage_extension_info *info, void *context),
	void *context);

PINSTAGE_API int pinstage_records_query(const struct pinstage_records *records,
					struct pinstage_records_info *info);

/* A loader keeps what it needs of an index, which may therefore be released first. */
PINSTAGE_API void pinstage_records_release(struct pinstage_records *records);

PINSTAGE_END_DECLS

#endif
