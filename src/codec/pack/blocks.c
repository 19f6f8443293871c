/* SPDX-License-Identifier: MIT */
#include "codec/pack/blocks.h"

#include "base/error.h"
#include "device/backend.h"

#include <pinstage/file.h>
#include <pinstage/pack.h>
#include <stdlib.h>
#include <string.h>

/* A shorter tensor cannot make up for a block's header and padding. */
#define WORTH_PACKING 256

_Static_assert(sizeof(struct ps_block_entry) == sizeof(struct ps_kernel_entry),
	       "one table has both");

static const struct {
	const char *dtype;
	enum ps_block_type type;
} packed_types[] = {
	{ "BF16", PS_BLOCK_BF16 },	 { "F16", PS_BLOCK_F16 },
	{ "F32", PS_BLOCK_F32 },	 { "C64", PS_BLOCK_F32 },
	{ "F8_E4M3", PS_BLOCK_F8_E4M3 }, { "F8_E4M3FNUZ", PS_BLOCK_F8_E4M3 },
	{ "F8_E5M2", PS_BLOCK_F8_E5M2 }, { "F8_E5M2FNUZ", PS_BLOCK_F8_E5M2 },
};

enum ps_block_type ps_block_type_of(const struct ps_dtype *dtype, uint64_t bytes)
{
	for (size_t i = 0; dtype && bytes >= WORTH_PACKING && i < PS_COUNT(packed_types); i++)
		if (strcmp(packed_types[i].dtype, dtype->name) == 0)
			return packed_types[i].type;
	return PS_BLOCK_PLAIN;
}

static int explain_status(const struct ps_codec *codec, uint32_t status)
{
	(void)status;
	if (codec->kernel == PS_KERNEL_PACK)
		return ps_fail(ESTALE, "a tensor changed while it was being packed; leave the "
				       "tensors alone until the save has let go of them");
	return ps_fail(EBADMSG, "a packed block does not match its checksum; the file is "
				"damaged, so fetch or pack it again");
}

void ps_blocks_init(struct ps_blocks *blocks)
{
	struct ps_codec codec = {
		.stored_unit = 1, .delivered_unit = 1, .explain = explain_status, .blocks = blocks
	};

	*blocks = (struct ps_blocks){ .packing = codec, .unpacking = codec };
	blocks->packing.kernel = PS_KERNEL_PACK;
	blocks->unpacking.kernel = PS_KERNEL_UNPACK;
}

int ps_blocks_add_span(struct ps_blocks *blocks, uint64_t bytes, enum ps_block_type type)
{
	struct ps_span *spans;

	if (!bytes)
		return 0;
	if (!ps_range_within(blocks->bytes, bytes, INT64_MAX))
		return ps_fail(EOVERFLOW, "the size of the packed tensors overflows");
	spans = ps_grow(blocks->spans, blocks->span_count, sizeof(*spans));
	if (!spans)
		return ps_fail_memory();
	spans[blocks->span_count++] = (struct ps_span){ blocks->bytes, blocks->count, type };
	blocks->spans = spans;
	blocks->bytes += bytes;
	blocks->count += ps_divide_up(bytes, ps_block_full_bytes(type));
	return 0;
}

int ps_blocks_begin_measuring(struct ps_blocks *blocks)
{
	blocks->records = reallocarray(NULL, blocks->count + 1, sizeof(*blocks->records));
	blocks->symbols = calloc(blocks->count + 1, sizeof(*blocks->symbols));
	if (!blocks->records || !blocks->symbols)
		return ps_fail_memory();
	memset(blocks->records, UINT8_MAX, blocks->count * sizeof(*blocks->records));
	return 0;
}

struct ps_block_entry ps_blocks_entry(const struct ps_blocks *blocks,
				      const struct ps_packed_block *block)
{
	struct ps_block_entry entry = { .checksum = blocks->records[block->number].checksum,
					.stored_bytes = block->stored_bytes,
					.bytes = (uint16_t)block->bytes,
					.length = (uint16_t)block->bytes,
					.type = (uint8_t)block->type };

	if (blocks->symbols)
		memcpy(entry.symbols, blocks->symbols[block->number], sizeof(entry.symbols));
	return entry;
}

void ps_blocks_record(struct ps_blocks *blocks, uint64_t number, const struct ps_block_entry *entry)
{
	blocks->records[number] =
		(struct ps_block_record){ ps_blocks_stored_at(blocks, number) + entry->stored_bytes,
					  entry->checksum };
	memcpy(blocks->symbols[number], entry->symbols, sizeof(entry->symbols));
}

void ps_blocks_free(struct ps_blocks *blocks)
{
	pinstage_file_release(blocks->stored);
	free(blocks->symbols);
	free(blocks->records);
	free(blocks->spans);
}

int pinstage_unpack_prepare(struct pinstage_device *device)
{
	int err = ps_check(device);

	if (!err)
		ps_device_load_kernel(device, PS_KERNEL_UNPACK);
	return err;
}
