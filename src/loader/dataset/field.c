/* SPDX-License-Identifier: MIT */
#include "loader/dataset/field.h"

#include "base/sized.h"
#include "format/format.h"
#include "format/signatures.h"
#include "loader/order/order.h"
#include "loader/patches/patch_field.h"
#include "os/path.h"

#include <stdlib.h>
#include <string.h>

static int check_form(const struct pinstage_field *theirs)
{
	bool sized =
		theirs->record_bytes | theirs->stride | theirs->part_offset | theirs->part_bytes;

	if (theirs->reserved)
		return ps_fail(EINVAL, "its reserved member must be 0");
	if (theirs->conversion > PINSTAGE_CONVERT_I32_TO_64)
		return ps_fail(EINVAL, "unknown conversion %u", theirs->conversion);
	if (theirs->table ? sized : theirs->table_count)
		return ps_fail(EINVAL, "give it either record_bytes or a table");
	if (theirs->table && theirs->record_counts)
		return ps_fail(EINVAL,
			       "a table says itself which records there are; give no counts");
	return ps_check_flags(theirs->flags, PINSTAGE_FIELD_ALLOW_TAIL | PINSTAGE_FIELD_HOST_COPY,
			      "field");
}

static int check_sizes(const struct pinstage_field *theirs)
{
	if (!theirs->record_bytes)
		return ps_fail(EINVAL,
			       "give it either record_bytes or a table, since %s is not read as a "
			       ".npy file",
			       theirs->paths[0]);
	if (!ps_range_within(theirs->part_offset, ps_max(theirs->part_bytes, 1),
			     theirs->record_bytes))
		return ps_fail(EINVAL,
			       "a part of %" PRIu64 " bytes at offset %" PRIu64
			       " leaves a record of %" PRIu64 " bytes; move it or shrink it",
			       theirs->part_bytes, theirs->part_offset, theirs->record_bytes);
	return 0;
}

static int name_field(uint64_t index, int err)
{
	return err ? ps_fail(-err, "field %" PRIu64 ": %s", index, pinstage_last_error()) : 0;
}

static int check_elements(const struct ps_field *field, const char *path, uint64_t length)
{
	unsigned int unit = ps_codec_unit(field->conversion.codec);
	uint64_t period = field->conversion.period_bytes;

	if (length % unit)
		return ps_fail(
			EINVAL,
			"%" PRIu64
			" bytes of a record of %s are not a whole number of %u-byte elements",
			length, path, unit);
	if (length % period)
		return ps_fail(EINVAL,
			       "a record of %s has %" PRIu64
			       " bytes, but its type and channels repeat every %" PRIu64
			       "; give the scale and the bias a value for each channel",
			       path, length, period);
	return 0;
}

/* Fields that take different parts of the same records list the same files. */
static struct ps_cached_file *find_twin(const struct ps_field *fields, const struct ps_field *field,
					uint64_t index, const char *path)
{
	for (const struct ps_field *other = fields; other < field; other++)
		if (index < other->shard_count &&
		    strcmp(other->shards[index].cached->path, path) == 0)
			return other->shards[index].cached;
	return NULL;
}

static int add_shard(const struct ps_field *fields, struct ps_field *field,
		     const struct pinstage_field *theirs, struct ps_file_cache *files)
{
	uint64_t index = field->shard_count++;
	struct ps_shard *shard = &field->shards[index];
	const char *path = theirs->paths[index];
	int err = 0;

	if (!path)
		return ps_fail(EINVAL, "path %" PRIu64 " must not be NULL", index);
	shard->header_bytes = theirs->header_bytes ? theirs->header_bytes[index] : 0;
	shard->cached = find_twin(fields, field, index, path);
	if (!shard->cached)
		err = ps_file_cache_add(files, path, &shard->cached);
	if (!err && theirs->records && theirs->records->versions)
		err = ps_records_check_version(theirs->records, index, shard->cached->file);
	if (err)
		return err;
	/* A table says itself which records there are, so with one none can go missing. */
	if (!shard->cached->bytes && !theirs->table)
		return ps_fail(EINVAL, "%s is empty; fetch or write it again, or leave it out",
			       path);
	if (shard->cached->bytes < shard->header_bytes)
		return ps_fail(EINVAL,
			       "%s has %" PRIu64 " bytes, fewer than its header of %" PRIu64, path,
			       shard->cached->bytes, shard->header_bytes);
	shard->bytes = shard->cached->bytes - shard->header_bytes;
	return 0;
}

static int probe_shard(struct ps_shard *shard, void *unused)
{
	struct ps_reader reader;
	int err = ps_reader_open(&reader, shard->cached->file);

	(void)unused;
	if (!err)
		err = ps_signature_find(&reader, &shard->format);
	ps_reader_close(&reader);
	return err;
}

/* Fails with what a file is instead, such as a server's error page, if it is no tensor file. */
static int diagnose_shard(const struct ps_shard *shard)
{
	struct ps_reader reader;
	const struct ps_format *format;
	int err = ps_reader_open(&reader, shard->cached->file);

	if (!err)
		err = ps_format_identify(&reader, &format);
	ps_reader_close(&reader);
	return err;
}

static int fail_format(const struct ps_shard *shard)
{
	if (strcmp(shard->format, "tar") == 0)
		return ps_fail(
			EINVAL,
			"%s has the format tar, and is not raw records; index its members with "
			"pinstage_records_index_tar() or Python's Records.tar(), or give "
			"header_bytes to say where the records start",
			shard->cached->path);
	if (strcmp(shard->format, "packed") == 0)
		return ps_fail(EINVAL,
			       "%s is packed, so its records cannot be read in any order; run "
			       "'pinstage unpack' on it",
			       shard->cached->path);
	if (strstr(shard->format, "pointer"))
		return ps_fail(EINVAL,
			       "%s is a %s, not the data; fetch that, or give header_bytes to read "
			       "the file as it is",
			       shard->cached->path, shard->format);
	return ps_fail(EINVAL,
		       "%s has the format %s, and is not raw records; convert it to .npy, or give "
		       "header_bytes to say where the records start",
		       shard->cached->path, shard->format);
}

/* The first file decides whether all are arrays. A file's name only chooses a refusal's words. */
static int admit_shard(struct ps_field *field, struct ps_shard *shard, bool sized)
{
	bool is_array = shard->format && strcmp(shard->format, PS_PROBE_NPY) == 0;
	bool must_be_array = field->array || !sized;
	const char *path = shard->cached->path;
	int err = 0;

	if (!shard->format && !must_be_array)
		return 0;
	if (!is_array && must_be_array && ps_path_ends(path, ".npy"))
		err = diagnose_shard(shard);
	if (err)
		return err;
	if (shard->format && !is_array)
		return fail_format(shard);
	if (shard != field->shards && is_array != (field->array != NULL))
		return ps_fail(EINVAL,
			       "%s is %sa .npy file, unlike %s; give a field files of one kind",
			       path, is_array ? "" : "not ", ps_field_name(field));
	return is_array ? ps_npy_field_add(&field->array, shard) : 0;
}

/* Files are probed a round at a time, so that they need not be opened again for it. */
static int add_round(const struct ps_field *fields, struct ps_field *field,
		     const struct pinstage_field *theirs, struct ps_file_cache *files)
{
	struct ps_shard *shards = field->shards + field->shard_count;
	uint64_t count = ps_min(theirs->path_count - field->shard_count, PS_SHARDS_PER_ROUND);
	int err = 0;

	for (uint64_t i = 0; !err && i < count; i++)
		err = add_shard(fields, field, theirs, files);
	if (err || theirs->table || theirs->header_bytes)
		return err;
	err = ps_shards_read(shards, count, probe_shard, NULL);
	for (uint64_t i = 0; !err && i < count; i++)
		err = admit_shard(field, &shards[i], theirs->record_bytes);
	return err;
}

/* What follows the wanted records is no part of the data set. */
static int cut_shard(const struct ps_field *field, struct ps_shard *shard, uint64_t wanted)
{
	uint64_t held = shard->bytes < field->record_bytes
				? 0
				: (shard->bytes - field->record_bytes) / field->stride + 1;

	if (wanted > held)
		return ps_fail(EINVAL,
			       "%s has %" PRIu64 " whole records, fewer than its count of %" PRIu64
			       "; lower the count, or fetch the file again",
			       shard->cached->path, held, wanted);
	shard->bytes = wanted ? (wanted - 1) * field->stride + field->record_bytes : 0;
	return 0;
}

static int count_records(struct ps_field *field, struct ps_shard *shard, bool allow_tail)
{
	uint64_t bytes = shard->bytes;

	if (!allow_tail && bytes % field->record_bytes)
		return ps_fail(
			EINVAL,
			"%s has %" PRIu64 " bytes%s, which is %" PRIu64 " records of %" PRIu64
			" bytes and %" PRIu64 " more; check the size of a record",
			shard->cached->path, bytes, shard->header_bytes ? " after its header" : "",
			bytes / field->record_bytes, field->record_bytes,
			bytes % field->record_bytes);
	shard->first = field->records;
	if (bytes >= field->record_bytes)
		field->records += (bytes - field->record_bytes) / field->stride + 1;
	if (field->records > PS_MAX_RECORDS)
		return ps_fail(EOVERFLOW, "with %s there are more than 2^62 records",
			       shard->cached->path);
	return 0;
}

static int take_conversion(struct ps_field *field, const struct pinstage_field *theirs)
{
	int err = ps_conversion_of(&field->codecs, theirs->conversion, theirs->cast,
				   field->array ? field->array->dtype : NULL, &field->conversion);

	return err ? ps_fail(-err, "%s: %s", ps_field_name(field), pinstage_last_error()) : 0;
}

static int take_sizes(struct ps_field *field, uint64_t index, struct pinstage_field *theirs)
{
	bool allow_tail = theirs->stride || (theirs->flags & PINSTAGE_FIELD_ALLOW_TAIL);
	int err = field->array ? ps_npy_field_complete(field->array, theirs) : 0;

	if (!err)
		err = name_field(index, check_sizes(theirs));
	if (!err)
		err = take_conversion(field, theirs);
	if (err)
		return err;
	field->record_bytes = theirs->record_bytes;
	field->stride = theirs->stride ? theirs->stride : theirs->record_bytes;
	field->part_offset = theirs->part_offset;
	field->part_bytes = theirs->part_bytes ? theirs->part_bytes
					       : theirs->record_bytes - theirs->part_offset;
	field->longest = field->part_bytes;
	field->mean = field->part_bytes;
	err = check_elements(field, ps_field_name(field), field->part_bytes);
	for (uint64_t i = 0; !err && theirs->record_counts && i < field->shard_count; i++)
		err = cut_shard(field, &field->shards[i], theirs->record_counts[i]);
	for (uint64_t i = 0; !err && i < field->shard_count; i++)
		err = count_records(field, &field->shards[i], allow_tail);
	return err;
}

static int check_entry(const struct ps_field *field, uint64_t record)
{
	const struct pinstage_record *entry = &field->table[record];
	const struct ps_shard *shard;
	int err;

	if (ps_field_is_stamped(field))
		return check_elements(field, field->index->paths[record], entry->length);
	err = ps_record_check_file(entry, record, field->shard_count, ps_field_name(field));
	if (err)
		return err;
	shard = &field->shards[entry->file];
	err = ps_record_check_range(entry, record, shard->cached->path, shard->bytes,
				    shard->header_bytes);
	return err ? err : check_elements(field, shard->cached->path, entry->length);
}

/* An index's table is shared, so that many loaders take the memory of one. */
static int keep_table(struct ps_field *field, const struct pinstage_field *theirs)
{
	field->records = theirs->table_count;
	if (theirs->records) {
		field->index = ps_mutable(theirs->records);
		field->index->references++;
		field->table = field->index->table;
		return 0;
	}
	field->table = calloc(ps_max(field->records, 1), sizeof(*field->table));
	if (!field->table)
		return ps_fail_memory();
	memcpy(field->table, theirs->table, field->records * sizeof(*field->table));
	return 0;
}

static int take_table(struct ps_field *field, const struct pinstage_field *theirs)
{
	uint64_t total = 0;
	int err = take_conversion(field, theirs);

	if (!err)
		err = keep_table(field, theirs);
	for (uint64_t i = 0; !err && i < field->records; i++) {
		err = check_entry(field, i);
		field->longest = ps_max(field->longest, field->table[i].length);
		if (!ps_add(total, field->table[i].length, &total))
			total = UINT64_MAX;
	}
	field->mean = ps_divide_up(total, ps_max(field->records, 1));
	return err;
}

/* Fields are paired by position, which is surely not meant if they have the same keys. */
static int check_keys(const struct ps_field *fields, const struct ps_field *field)
{
	const struct ps_key_sums *keys = field->index ? &field->index->keys : NULL;

	for (const struct ps_field *other = fields; keys && other < field; other++)
		if (other->index && other->index->keys.plain == keys->plain &&
		    other->index->keys.weighted != keys->weighted)
			return ps_fail(
				EINVAL,
				"the shards from %s on have the keys of those from %s on, but in "
				"another order; list and pack both in one order",
				ps_field_name(field), ps_field_name(other));
	return 0;
}

static int take_files(struct ps_field *fields, uint64_t count, struct pinstage_field *theirs,
		      struct ps_file_cache *files)
{
	struct ps_field *field = &fields[count - 1];
	int err;

	field->shards = calloc(theirs->path_count, sizeof(*field->shards));
	if (!field->shards)
		return ps_fail_memory();
	do
		err = add_round(fields, field, theirs, files);
	while (!err && field->shard_count < theirs->path_count);
	if (!err)
		err = theirs->table ? take_table(field, theirs)
				    : take_sizes(field, count - 1, theirs);
	return err;
}

int ps_field_import(struct ps_field *fields, uint64_t count, struct pinstage_field *theirs,
		    struct ps_file_cache *files)
{
	struct ps_field *field = &fields[count - 1];
	int err = check_form(theirs);

	if (err)
		return name_field(count - 1, err);
	field->host_copy = theirs->flags & PINSTAGE_FIELD_HOST_COPY;
	err = theirs->patches ? ps_patch_field_import(fields, count, theirs, files)
			      : take_files(fields, count, theirs, files);
	if (!err && field->records != fields->records)
		return ps_fail(EINVAL,
			       "field %" PRIu64 " (%s) has %" PRIu64
			       " records, but field 0 (%s) has %" PRIu64 "; they must be in step",
			       count - 1, ps_field_name(field), field->records,
			       ps_field_name(fields), fields->records);
	return err ? err : check_keys(fields, field);
}

int ps_field_read(const struct ps_field *field, uint64_t record, char *data, uint64_t *length)
{
	struct pinstage_file *file = NULL;
	int err;

	if (!ps_field_is_stamped(field)) {
		struct ps_range range = ps_field_locate(field, record);

		*length = ps_min(*length, range.length);
		return ps_file_read(range.cached->file, data, range.offset, *length);
	}
	*length = ps_min(*length, field->table[record].length);
	err = ps_records_open_stamped(field->index, record, field->shards->cached->file->flags,
				      &file);
	if (!err)
		err = ps_file_read(file, data, 0, *length);
	pinstage_file_release(file);
	return err;
}

void ps_field_free(struct ps_field *field)
{
	ps_codec_set_free(&field->codecs);
	free(field->shards);
	free(field->array);
	ps_lookahead_free(field->lookahead);
	pinstage_patches_release(field->patches);
	if (!field->index)
		free(field->table);
	pinstage_records_release(field->index);
}
