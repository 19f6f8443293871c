/* SPDX-License-Identifier: MIT */
/*
 * The index of a packed file. Its original bytes are cut into spans, each of one type, and those
 * into blocks, which are stored end to end. The lookups are pure, so the planner may use them.
 */
#ifndef PS_CODEC_PACK_BLOCKS_H
#define PS_CODEC_PACK_BLOCKS_H

#include "base/dtype.h"
#include "codec/codec.h"
#include "device/kernels/block.h"

/* The first block is stored at this offset. */
#define PS_PACKED_HEADER_BYTES 48

/* The block kernels need slots of this size. */
#define PS_BLOCK_SLOT_BYTES (UINT64_C(2) * PS_BLOCK_BYTES)

struct ps_span {
	uint64_t offset; /* in the original */
	uint64_t first_block;
	enum ps_block_type type;
};

/* This is a block's record as the file has it. */
struct ps_block_record {
	uint64_t end; /* of its stored bytes; UINT64_MAX until it has been measured */
	uint64_t checksum;
};

struct ps_blocks {
	struct pinstage_file *stored; /* This is NULL until there is a file to write to. */
	uint64_t bytes;		      /* of the original */
	struct ps_span *spans;
	uint64_t span_count;
	struct ps_block_record *records;
	uint64_t count;
	uint8_t (*symbols)[PS_BLOCK_SYMBOLS]; /* Only blocks that are to be packed have these. */
	struct ps_codec packing, unpacking;   /* Both point back here. */
};

struct ps_packed_block {
	uint64_t number;
	uint64_t offset; /* in the original */
	uint64_t stored_at;
	uint32_t bytes;
	uint32_t stored_bytes;
	enum ps_block_type type;
};

/* Returns the last span that starts by this offset and by this block. */
static inline const struct ps_span *ps_blocks_span(const struct ps_blocks *blocks, uint64_t offset,
						   uint64_t number)
{
	const struct ps_span *span = blocks->spans;

	for (uint64_t count = blocks->span_count; count > 1; count -= count / 2)
		if (span[count / 2].offset <= offset && span[count / 2].first_block <= number)
			span += count / 2;
	return span;
}

static inline uint64_t ps_blocks_stored_at(const struct ps_blocks *blocks, uint64_t number)
{
	return number ? blocks->records[number - 1].end : PS_PACKED_HEADER_BYTES;
}

static inline struct ps_packed_block ps_span_block(const struct ps_blocks *blocks,
						   const struct ps_span *span, uint64_t number)
{
	uint64_t full = ps_block_full_bytes(span->type);
	uint64_t offset = span->offset + (number - span->first_block) * full;
	uint64_t end =
		span + 1 < blocks->spans + blocks->span_count ? span[1].offset : blocks->bytes;
	uint64_t stored_at = ps_blocks_stored_at(blocks, number);

	return (struct ps_packed_block){ number,
					 offset,
					 stored_at,
					 (uint32_t)ps_min(end - offset, full),
					 (uint32_t)(blocks->records[number].end - stored_at),
					 span->type };
}

static inline struct ps_packed_block ps_blocks_nth(const struct ps_blocks *blocks, uint64_t number)
{
	return ps_span_block(blocks, ps_blocks_span(blocks, UINT64_MAX, number), number);
}

/* Returns the block that holds a byte of the original. */
static inline struct ps_packed_block ps_blocks_at(const struct ps_blocks *blocks, uint64_t offset)
{
	const struct ps_span *span = ps_blocks_span(blocks, offset, UINT64_MAX);

	return ps_span_block(blocks, span,
			     span->first_block +
				     (offset - span->offset) / ps_block_full_bytes(span->type));
}

/* Returns the block that holds a byte of the packed file. */
static inline struct ps_packed_block ps_blocks_stored(const struct ps_blocks *blocks,
						      uint64_t offset)
{
	uint64_t number = 0;

	for (uint64_t count = blocks->count; count > 1; count -= count / 2)
		if (ps_blocks_stored_at(blocks, number + count / 2) <= offset)
			number += count / 2;
	return ps_blocks_nth(blocks, number);
}

/* Returns the type in which so many bytes of a tensor are packed. The dtype may be NULL. */
enum ps_block_type ps_block_type_of(const struct ps_dtype *dtype, uint64_t bytes);

void ps_blocks_init(struct ps_blocks *blocks);

/* Adds bytes to the end of the original. Adding none does nothing. */
int ps_blocks_add_span(struct ps_blocks *blocks, uint64_t bytes, enum ps_block_type type);

/* Makes room for measuring the blocks, after the last span. */
int ps_blocks_begin_measuring(struct ps_blocks *blocks);

/* Returns a kernel's entry for all of a block, without its two ends. */
struct ps_block_entry ps_blocks_entry(const struct ps_blocks *blocks,
				      const struct ps_packed_block *block);

/* Keeps what measuring has found. The block before has been measured. */
void ps_blocks_record(struct ps_blocks *blocks, uint64_t number,
		      const struct ps_block_entry *entry);

void ps_blocks_free(struct ps_blocks *blocks);

#endif
