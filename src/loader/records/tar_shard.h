/* SPDX-License-Identifier: MIT */
/* The samples of one tar shard, from the cache or from a scan. */
#ifndef PS_LOADER_RECORDS_TAR_SHARD_H
#define PS_LOADER_RECORDS_TAR_SHARD_H

#include "format/tar/webdataset.h"

#include <pinstage/loader.h>

struct ps_tar_shard {
	struct pinstage_file *file;
	struct ps_webdataset samples;
};

/* The shard starts as zeros. It must be closed also after a failure, and is then zeros again. */
int ps_tar_shard_open(struct ps_tar_shard *shard, const char *path);
void ps_tar_shard_close(struct ps_tar_shard *shard);

/*
 * Fills in the offset and length of each sample's member with one of the wanted extensions, which
 * semicolons separate. The first sample is the record of this number in the data set.
 */
int ps_tar_shard_select(const struct ps_tar_shard *shard, const char *wanted, uint64_t first,
			struct pinstage_record *table);

#endif
