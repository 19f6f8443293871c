/* SPDX-License-Identifier: MIT */
/* A view exists only on a little-endian machine, so these structs are the file's own bytes. */
#include "format/packed/packed.h"

#include "codec/pack/host.h"
#include "format/contents.h"

#include <pinstage/pack.h>
#include <stdlib.h>
#include <string.h>

#define VERSION 1

/* Each tensor has a span, and so may the bytes before it and those after the last. */
#define MAX_SPANS (2 * PS_MAX_TENSORS + 1)

/* No block is stored in less, which bounds what a file of some size can make a reader allocate. */
#define SMALLEST_BLOCK 32

#define DAMAGED "; the file is damaged, so fetch or pack it again"

struct header {
	char magic[8];
	uint32_t version;
	uint32_t zero;
	uint64_t bytes;
	uint64_t span_count;
	uint64_t block_count;
	uint64_t checksum;
};

struct span_record {
	uint64_t bytes;
	uint64_t type;
};

struct footer {
	uint64_t checksum;
	char magic[8];
};

_Static_assert(sizeof(struct header) == PS_PACKED_HEADER_BYTES, "the header has no padding");

static uint64_t index_bytes(uint64_t span_count, uint64_t block_count)
{
	return span_count * sizeof(struct span_record) +
	       block_count * sizeof(struct ps_block_record) + sizeof(struct footer);
}

static uint64_t header_checksum(const struct header *header)
{
	return ps_checksum(header, offsetof(struct header, checksum), 0);
}

/* The checksum is that of the header, the spans and the blocks' records, end to end. */
static uint64_t index_checksum(const struct header *header, const void *spans, const void *records)
{
	uint64_t span_bytes = header->span_count * sizeof(struct span_record);

	return ps_checksum(header, sizeof(*header), 0) +
	       ps_checksum(spans, span_bytes, sizeof(*header) / 8) +
	       ps_checksum(records, header->block_count * sizeof(struct ps_block_record),
			   (sizeof(*header) + span_bytes) / 8);
}

static int fail_cut(const struct ps_reader *reader)
{
	return ps_reader_fail(reader, ENODATA,
			      "it is packed, but its %" PRIu64
			      " bytes do not end with the index" PS_FETCH_AGAIN,
			      reader->file_bytes);
}

static int read_header(const struct ps_reader *reader, struct header *header)
{
	int err = ps_reader_copy(reader, 0, sizeof(*header), (char *)header);

	if (err)
		return err;
	if (header->version > VERSION)
		return ps_reader_fail(reader, ENOTSUP,
				      "it is packed in version %u, and this pinstage reads version "
				      "%d; upgrade pinstage",
				      header->version, VERSION);
	if (header->checksum != header_checksum(header) || !header->version || header->zero)
		return ps_reader_fail(reader, EBADMSG,
				      "its header does not match its checksum" DAMAGED);
	if (header->span_count > MAX_SPANS)
		return ps_reader_fail(reader, EFBIG,
				      "it has %" PRIu64 " spans, and the limit is %" PRIu64 DAMAGED,
				      header->span_count, MAX_SPANS);
	if (header->block_count > reader->file_bytes / SMALLEST_BLOCK ||
	    index_bytes(header->span_count, header->block_count) >
		    reader->file_bytes - sizeof(*header))
		return fail_cut(reader);
	return 0;
}

static int fail_inconsistent(const struct ps_reader *reader)
{
	return ps_reader_fail(reader, EBADMSG, "its index does not describe its blocks" DAMAGED);
}

static int add_spans(const struct ps_reader *reader, const struct header *header,
		     const struct span_record *spans, struct ps_blocks *blocks)
{
	int err = 0;

	for (const struct span_record *span = spans; !err && span < spans + header->span_count;
	     span++) {
		if (!span->bytes || span->type >= PS_BLOCK_TYPES ||
		    !ps_range_within(blocks->bytes, span->bytes, ps_min(header->bytes, INT64_MAX)))
			return fail_inconsistent(reader);
		err = ps_blocks_add_span(blocks, span->bytes, (enum ps_block_type)span->type);
	}
	if (!err && (blocks->bytes != header->bytes || blocks->count != header->block_count))
		return fail_inconsistent(reader);
	return err;
}

/* The kernels and the planner rely on this: a block is aligned, and no larger than it is plain. */
static bool has_possible_size(const struct ps_blocks *blocks, const struct ps_packed_block *block)
{
	uint64_t stored = blocks->records[block->number].end - block->stored_at;
	uint32_t padded = ps_block_padded_bytes(block->type, block->bytes);

	return stored == padded || (block->type != PS_BLOCK_PLAIN && stored >= SMALLEST_BLOCK &&
				    stored < padded && stored % PS_BLOCK_ALIGNMENT == 0);
}

static int check_records(const struct ps_reader *reader, const struct ps_blocks *blocks)
{
	const struct ps_span *span = blocks->spans;

	for (uint64_t number = 0; number < blocks->count; number++) {
		struct ps_packed_block block;

		if (span + 1 < blocks->spans + blocks->span_count && span[1].first_block == number)
			span++;
		block = ps_span_block(blocks, span, number);
		if (!has_possible_size(blocks, &block))
			return fail_inconsistent(reader);
	}
	return ps_packed_bytes(blocks) == reader->file_bytes ? 0 : fail_inconsistent(reader);
}

/* The blocks get their records, and the spans have room for theirs. */
static int read_tables(const struct ps_reader *reader, const struct header *header,
		       struct span_record *spans, struct ps_block_record *records)
{
	uint64_t at = reader->file_bytes - index_bytes(header->span_count, header->block_count);
	uint64_t span_bytes = header->span_count * sizeof(*spans);
	struct footer footer;
	int err = ps_reader_copy(reader, reader->file_bytes - sizeof(footer), sizeof(footer),
				 (char *)&footer);

	if (!err && memcmp(footer.magic, PS_PACKED_MAGIC, sizeof(footer.magic)) != 0)
		return fail_cut(reader);
	if (!err)
		err = ps_reader_copy(reader, at, span_bytes, (char *)spans);
	if (!err)
		err = ps_reader_copy(reader, at + span_bytes,
				     header->block_count * sizeof(*records), (char *)records);
	if (!err && footer.checksum != index_checksum(header, spans, records))
		return ps_reader_fail(reader, EBADMSG,
				      "its index does not match its checksum" DAMAGED);
	return err;
}

static int read_index(const struct ps_reader *reader, const struct header *header,
		      struct ps_blocks *blocks)
{
	uint64_t record_bytes = (header->block_count + 1) * sizeof(*blocks->records);
	struct span_record *spans = calloc(header->span_count + 1, sizeof(*spans));
	int err;

	blocks->records = malloc(record_bytes);
	err = spans && blocks->records ? 0 : ps_fail_memory();
	if (!err) {
		ps_pages_prefer_huge(blocks->records, record_bytes);
		err = read_tables(reader, header, spans, blocks->records);
	}
	if (!err)
		err = add_spans(reader, header, spans, blocks);
	free(spans);
	return err ? err : check_records(reader, blocks);
}

static int open_view(const struct ps_reader *reader, struct pinstage_file **view)
{
	struct pinstage_file *made;
	struct header header;
	int err = ps_reader_blame(reader, ps_view_new(&made));

	if (err)
		return err;
	err = read_header(reader, &header);
	if (!err)
		err = read_index(reader, &header, ps_view_blocks(made));
	if (err) {
		pinstage_file_release(made);
		return err;
	}
	ps_view_attach(made, reader->file);
	*view = made;
	return 0;
}

int ps_reader_unpack(struct ps_reader *reader)
{
	struct pinstage_file *view;
	int err;

	if (!ps_reader_has(reader, 0, PS_MAGIC(PS_PACKED_MAGIC)))
		return 0;
	err = open_view(reader, &view);
	if (err)
		return err;
	ps_reader_close(reader);
	pinstage_file_release(reader->file);
	return ps_reader_open(reader, view);
}

int pinstage_file_unpack(struct pinstage_file *file, struct pinstage_file **original)
{
	struct pinstage_file_info info = { .struct_size = sizeof(info) };
	struct ps_reader reader;
	/* The query brings the file's size up to date. */
	int err = original ? pinstage_file_query(file, &info) : ps_fail_null("the out-pointer");

	if (err)
		return err;
	if (info.flags & PINSTAGE_FILE_WRITE)
		return ps_fail(EBADF, "%s is open for writing; open it for reading to unpack it",
			       file->name);
	err = ps_reader_open(&reader, file);
	if (!err && !ps_reader_has(&reader, 0, PS_MAGIC(PS_PACKED_MAGIC)))
		err = ps_fail(EBADMSG, "%s is not packed; read it as it is", file->name);
	if (!err)
		err = open_view(&reader, original);
	ps_reader_close(&reader);
	return err;
}

static struct header header_of(const struct ps_blocks *blocks)
{
	struct header header = { .version = VERSION,
				 .bytes = blocks->bytes,
				 .span_count = blocks->span_count,
				 .block_count = blocks->count };

	memcpy(header.magic, PS_PACKED_MAGIC, sizeof(header.magic));
	header.checksum = header_checksum(&header);
	return header;
}

void ps_packed_put_header(const struct ps_blocks *blocks, char header[PS_PACKED_HEADER_BYTES])
{
	struct header made = header_of(blocks);

	memcpy(header, &made, sizeof(made));
}

uint64_t ps_packed_index_bytes(const struct ps_blocks *blocks)
{
	return index_bytes(blocks->span_count, blocks->count);
}

void ps_packed_put_index(const struct ps_blocks *blocks, char *index)
{
	struct header header = header_of(blocks);
	struct footer footer;
	char *next = index;

	for (uint64_t i = 0; i < blocks->span_count; i++) {
		uint64_t end =
			i + 1 < blocks->span_count ? blocks->spans[i + 1].offset : blocks->bytes;
		struct span_record span = { end - blocks->spans[i].offset, blocks->spans[i].type };

		next = mempcpy(next, &span, sizeof(span));
	}
	next = mempcpy(next, blocks->records, blocks->count * sizeof(*blocks->records));
	footer.checksum = index_checksum(&header, index, blocks->records);
	memcpy(footer.magic, PS_PACKED_MAGIC, sizeof(footer.magic));
	memcpy(next, &footer, sizeof(footer));
}
