/* SPDX-License-Identifier: MIT */
/*
 * The user's cache of what scans of tar shards have found. The cache only saves time: an entry that
 * is missing, damaged, somebody else's or of another version is no error, and neither is a failure
 * to write one.
 */
#ifndef PS_LOADER_RECORDS_INDEX_CACHE_H
#define PS_LOADER_RECORDS_INDEX_CACHE_H

#include "format/tar/webdataset.h"

/* Fills in a zeroed shard, all but its keys, or returns false and leaves it zeroed. */
bool ps_index_cache_load(const struct pinstage_file *file, struct ps_webdataset *shard);

void ps_index_cache_store(const struct pinstage_file *file, const struct ps_webdataset *shard);

#endif
