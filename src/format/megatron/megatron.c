/* SPDX-License-Identifier: MIT */
/*
 * After the header come a 32-bit length in elements for each sequence, a 64-bit offset in bytes for
 * each, and the 64-bit numbers of the sequences at which documents start. All are little-endian.
 */
#include "format/megatron/megatron.h"

#define VERSION_AT 9
#define DTYPE_AT 17
#define SEQUENCES_AT 18
#define DOCUMENTS_AT 26
#define HEADER_BYTES 34

#define LENGTH_BYTES 4
#define OFFSET_BYTES 8
#define ENTRIES_AT_ONCE 2048

#define REMEDY "; check that the two files belong together, and are whole"

static const struct {
	const char *name;
	uint64_t bytes;
} dtypes[] = { [1] = { "U8", 1 },  [2] = { "I8", 1 },  [3] = { "I16", 2 }, [4] = { "I32", 4 },
	       [5] = { "I64", 8 }, [6] = { "F64", 8 }, [7] = { "F32", 4 }, [8] = { "U16", 2 } };

static int check_size(const struct ps_reader *reader, uint64_t sequences)
{
	uint64_t documents = ps_decode(reader->start + DOCUMENTS_AT, 8, false);
	uint64_t room = reader->file_bytes - HEADER_BYTES, each = LENGTH_BYTES + OFFSET_BYTES;

	if (sequences <= room / each && documents <= (room - sequences * each) / sizeof(uint64_t))
		return 0;
	return ps_reader_fail(reader, ENODATA,
			      "its %" PRIu64 " bytes are too few for its %" PRIu64
			      " sequences and their documents" PS_FETCH_AGAIN,
			      reader->file_bytes, sequences);
}

int ps_megatron_read_header(const struct ps_reader *reader, struct ps_megatron *index)
{
	uint64_t version, code;

	if (ps_reader_has(reader, 0, PS_MAGIC("TNTIDX\0\0")))
		return ps_reader_fail(reader, ENOTSUP,
				      "it has Megatron's old \"lazy\" format; preprocess the data "
				      "again with --dataset-impl mmap");
	if (!ps_reader_has(reader, 0, PS_MAGIC("MMIDIDX\0\0")) ||
	    reader->start_bytes < HEADER_BYTES)
		return ps_reader_fail(
			reader, EBADMSG,
			"it does not start with the header of a Megatron index; check "
			"the path, or fetch it again");
	version = ps_decode(reader->start + VERSION_AT, 8, false);
	code = ps_decode(reader->start + DTYPE_AT, 1, false);
	if (version != 1 || code >= PS_COUNT(dtypes) || !dtypes[code].name)
		return ps_reader_fail(reader, ENOTSUP,
				      "it has version %" PRIu64 " and type %" PRIu64
				      ", but only version 1 and types 1 to 8 are known; write it "
				      "with Megatron's own tools",
				      version, code);
	*index = (struct ps_megatron){ dtypes[code].name, dtypes[code].bytes,
				       ps_decode(reader->start + SEQUENCES_AT, 8, false) };
	return check_size(reader, index->sequences);
}

static int read_entries(const struct ps_reader *reader, const struct ps_megatron *index,
			uint64_t first, uint64_t count, struct pinstage_record *table)
{
	char lengths[ENTRIES_AT_ONCE * LENGTH_BYTES], offsets[ENTRIES_AT_ONCE * OFFSET_BYTES];
	uint64_t offsets_at = HEADER_BYTES + index->sequences * LENGTH_BYTES;
	int err = ps_reader_copy(reader, HEADER_BYTES + first * LENGTH_BYTES, count * LENGTH_BYTES,
				 lengths);

	if (!err)
		err = ps_reader_copy(reader, offsets_at + first * OFFSET_BYTES,
				     count * OFFSET_BYTES, offsets);
	for (uint64_t i = 0; !err && i < count; i++) {
		table[first + i].offset =
			ps_decode(offsets + i * OFFSET_BYTES, OFFSET_BYTES, false);
		table[first + i].length =
			ps_decode(lengths + i * LENGTH_BYTES, LENGTH_BYTES, false) *
			index->element_bytes;
	}
	return err;
}

/* Forks of Megatron differ in what the codes of types mean, which only this check would show. */
static int check_table(const struct ps_reader *reader, const struct pinstage_record *table,
		       uint64_t count, const char *data_name, uint64_t data_bytes)
{
	uint64_t end = 0;

	for (uint64_t i = 0; i < count; i++) {
		if (table[i].offset != end)
			return ps_reader_fail(reader, EBADMSG,
					      "sequence %" PRIu64 " starts at byte %" PRIu64
					      ", but the one before it ends at %" PRIu64
					      "; fetch or write the index again",
					      i, table[i].offset, end);
		if (!ps_range_within(end, table[i].length, data_bytes))
			return ps_reader_fail(reader, EBADMSG,
					      "sequence %" PRIu64 ", of %" PRIu64
					      " bytes at offset %" PRIu64
					      ", leaves %s, which has %" PRIu64 REMEDY,
					      i, table[i].length, end, data_name, data_bytes);
		end += table[i].length;
	}
	if (end == data_bytes)
		return 0;
	return ps_reader_fail(reader, EBADMSG,
			      "its %" PRIu64 " sequences end at byte %" PRIu64
			      ", but %s has %" PRIu64 REMEDY,
			      count, end, data_name, data_bytes);
}

int ps_megatron_read_table(const struct ps_reader *reader, const struct ps_megatron *index,
			   const char *data_name, uint64_t data_bytes,
			   struct pinstage_record *table)
{
	int err = 0;

	for (uint64_t at = 0; !err && at < index->sequences; at += ENTRIES_AT_ONCE)
		err = read_entries(reader, index, at,
				   ps_min(index->sequences - at, ENTRIES_AT_ONCE), table);
	return err ? err : check_table(reader, table, index->sequences, data_name, data_bytes);
}
