/* SPDX-License-Identifier: MIT */
/* A field says where each of its records is. */
#ifndef PS_LOADER_DATASET_FIELD_H
#define PS_LOADER_DATASET_FIELD_H

#include "codec/cast.h"
#include "loader/dataset/npy_field.h"
#include "loader/records/records.h"

#include <pinstage/loader.h>

struct ps_field {
	struct ps_shard *shards;
	uint64_t shard_count;
	uint64_t records;
	struct ps_npy_field *array;	  /* This is NULL unless the files are .npy. */
	struct pinstage_records *index;	  /* If there is an index, it owns the table. */
	struct pinstage_patches *patches; /* With patches, only part_bytes says more of a record. */
	struct ps_lookahead *lookahead;	  /* Only patches of chunked arrays have this. */
	/* Without a table, the next four members locate the records. */
	struct pinstage_record *table;
	uint64_t record_bytes;
	uint64_t stride;
	uint64_t part_offset;
	uint64_t part_bytes;
	uint64_t longest; /* This is the most that the field takes from a record. */
	uint64_t mean;
	struct ps_conversion conversion;
	struct ps_codec_set codecs;
	struct ps_template template;
	bool host_copy;
};

struct ps_range {
	struct ps_cached_file *cached;
	uint64_t offset;
	uint64_t length;
};

/*
 * Imports a copy of the caller's field, which has paths, as the last of count fields. Files that
 * the other fields do not have are added to the file cache. The caller frees the field also after a
 * failure.
 */
int ps_field_import(struct ps_field *fields, uint64_t count, struct pinstage_field *theirs,
		    struct ps_file_cache *files);

void ps_field_free(struct ps_field *field);

/* Returns the name that errors use for the field. */
static inline const char *ps_field_name(const struct ps_field *field)
{
	return field->shards[0].cached->path;
}

/* Whether each record is a file that has no shard, and that is opened whenever it is needed. */
static inline bool ps_field_is_stamped(const struct ps_field *field)
{
	return field->index && field->index->stamps;
}

/* Reads the start of a record on this thread. The length is lowered to the record's. */
int ps_field_read(const struct ps_field *field, uint64_t record, char *data, uint64_t *length);

/* The field must not be stamped. */
static inline struct ps_range ps_field_locate(const struct ps_field *field, uint64_t record)
{
	const struct ps_shard *shard = field->shards;

	if (field->table) {
		const struct pinstage_record *entry = &field->table[record];

		shard += entry->file;
		return (struct ps_range){ shard->cached, shard->header_bytes + entry->offset,
					  entry->length };
	}
	/*
	 * Finds the last shard that starts at or before the record, which passes over empty shards.
	 */
	for (uint64_t left = field->shard_count; left > 1; left -= left / 2)
		shard += shard[left / 2].first <= record ? left / 2 : 0;
	return (struct ps_range){ shard->cached,
				  shard->header_bytes + (record - shard->first) * field->stride +
					  field->part_offset,
				  field->part_bytes };
}

#endif
