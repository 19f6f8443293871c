/* SPDX-License-Identifier: MIT */
/*
 * The header and the index of a packed file, which pinstage-packed(7) specifies. A packed file
 * wraps a file of any other format, so it is no row of the table of formats.
 */
#ifndef PS_FORMAT_PACKED_PACKED_H
#define PS_FORMAT_PACKED_PACKED_H

#include "codec/pack/view.h"
#include "format/reader.h"

#define PS_PACKED_MAGIC "\x89PSPACK\n"

/*
 * If the reader's file is packed, this checks the index, and the reader goes on with the view. The
 * caller's reference to the one file becomes a reference to the other.
 */
int ps_reader_unpack(struct ps_reader *reader);

/* The header needs the last span to have been added. */
void ps_packed_put_header(const struct ps_blocks *blocks, char header[PS_PACKED_HEADER_BYTES]);

/* The index follows the last block, and needs that to have been measured. */
uint64_t ps_packed_index_bytes(const struct ps_blocks *blocks);
void ps_packed_put_index(const struct ps_blocks *blocks, char *index);

/* Returns the size of the whole file, once every block has been measured. */
static inline uint64_t ps_packed_bytes(const struct ps_blocks *blocks)
{
	return ps_blocks_stored_at(blocks, blocks->count) + ps_packed_index_bytes(blocks);
}

#endif
