/* SPDX-License-Identifier: MIT */
/* Records of any length, as batches and inspect both find them from their arguments. */
#ifndef COMMON_RECORDS_RECORD_INDEX_H
#define COMMON_RECORDS_RECORD_INDEX_H

#include "common/options.h"

enum record_format {
	RECORDS_NONE,
	RECORDS_TAR,
	RECORDS_FILES,
	RECORDS_MEGATRON
};

/* These names are indexed by enum record_format. */
extern const char *const record_format_names[];

struct record_index {
	/* The options set these three. */
	const char *member;
	bool each_file;
	const char *list;

	enum record_format format;
	struct pinstage_records *records;
	struct pinstage_records_info info;
	uint64_t bytes, shortest, longest;
};

static inline bool record_index_has_options(const struct record_index *index)
{
	return index->member || index->each_file || index->list;
}

/* Sets the format, from the options or else from the first operand. */
int record_index_choose(struct record_index *index, const struct common_options *common);

/* The format must have been chosen. Tar shards need a member. */
int record_index_open(struct record_index *index, const struct common_options *common);

/* An index that has not been opened may be closed too. */
void record_index_close(struct record_index *index);

#endif
