/* SPDX-License-Identifier: MIT */
/*
 * The input is all that follows the magic of a packed file. The checksums of its header, its index
 * and its blocks are put right, so that mutations get past them.
 */
#include "format/packed/packed.h"
#include "codec/pack/host.h"
#include "device/kernels/group.h"
#include "fuzz/records.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define PATH "model.packed"
#define MAGIC_BYTES (sizeof(PS_PACKED_MAGIC) - 1)
#define COUNTS_AT 24
#define CHECKSUM_AT 40
#define RECORD_BYTES 16 /* of a span, of a block, and of the footer */

static void mend_checksums(char *file, size_t size)
{
	uint64_t counts[2], checksum, bytes;

	if (size < PS_PACKED_HEADER_BYTES + RECORD_BYTES)
		return;
	checksum = ps_checksum(file, CHECKSUM_AT, 0);
	memcpy(file + CHECKSUM_AT, &checksum, sizeof(checksum));
	memcpy(counts, file + COUNTS_AT, sizeof(counts));
	bytes = (counts[0] + counts[1]) * RECORD_BYTES;
	if (bytes > size - PS_PACKED_HEADER_BYTES - RECORD_BYTES)
		return;
	checksum =
		ps_checksum(file, PS_PACKED_HEADER_BYTES, 0) +
		ps_checksum(file + size - RECORD_BYTES - bytes, bytes, PS_PACKED_HEADER_BYTES / 8);
	memcpy(file + size - RECORD_BYTES, &checksum, sizeof(checksum));
}

/* Decodes a block with the kernel's source, and gives the index its checksum. */
static bool decode_block(struct ps_blocks *blocks, const struct ps_packed_block *block,
			 const char *file, char *original)
{
	static uint8_t decoded[PS_BLOCK_BYTES];
	struct ps_block_entry entry = ps_blocks_entry(blocks, block);
	uint32_t status = 0;
	const struct ps_group_thread thread = {
		&entry, decoded, (const uint8_t *)file + block->stored_at, &status, 0, 1
	};

	entry.length = (uint16_t)ps_block_padded_bytes(entry.type, entry.bytes);
	pinstage_unpack(&thread);
	entry.checksum = ps_checksum(decoded, entry.length, 0);
	blocks->records[block->number].checksum = entry.checksum;
	status = 0;
	pinstage_unpack(&thread);
	memcpy(original + block->offset, decoded, block->bytes);
	return !status;
}

/* The blocks tile the original and the file. Gives the offset of the first bad one, or the end. */
static uint64_t decode_all(struct ps_blocks *blocks, const char *file, size_t size, char *original)
{
	uint64_t offset = 0, stored_at = PS_PACKED_HEADER_BYTES, good = blocks->bytes;

	for (uint64_t number = 0; number < blocks->count; number++) {
		struct ps_packed_block block = ps_blocks_nth(blocks, number);

		REQUIRE(block.offset == offset && block.stored_at == stored_at);
		REQUIRE(block.bytes && block.stored_at % PS_BLOCK_ALIGNMENT == 0);
		offset += block.bytes;
		stored_at += block.stored_bytes;
		REQUIRE(offset <= blocks->bytes && stored_at <= size);
		REQUIRE(ps_blocks_at(blocks, offset - 1).number == number);
		REQUIRE(ps_blocks_stored(blocks, stored_at - 1).number == number);
		if (!decode_block(blocks, &block, file, original))
			good = ps_min(good, block.offset);
	}
	REQUIRE(offset == blocks->bytes);
	return good;
}

/* The range goes by a read on this thread, and by a lane. */
static void check_range(struct pinstage_file *view, const char *original, uint64_t offset,
			uint64_t end, int result)
{
	struct pinstage_extent extent = { .struct_size = sizeof(extent),
					  .file = view,
					  .file_offset = offset,
					  .length = end - offset };
	char *loaded = malloc(extent.length + !extent.length);
	struct pinstage_transfer *transfer;

	REQUIRE(loaded);
	REQUIRE(ps_file_read(view, loaded, offset, extent.length) == result);
	REQUIRE(result || memcmp(loaded, original + offset, extent.length) == 0);
	memset(loaded, UINT8_MAX, extent.length);
	extent.buffer = wrap_memory(loaded, extent.length);
	REQUIRE(pinstage_transfer_load(the_queue(), &extent, 1, NULL, &transfer) == 0);
	REQUIRE(pinstage_transfer_wait(transfer, PINSTAGE_FOREVER) == result);
	REQUIRE(result || memcmp(loaded, original + offset, extent.length) == 0);
	pinstage_transfer_release(transfer);
	pinstage_buffer_release(extent.buffer);
	free(loaded);
}

static void check_view(struct pinstage_file *view, const char *file, size_t size)
{
	struct ps_blocks *blocks = ps_view_blocks(view);
	char *original = malloc(blocks->bytes + 1);
	uint64_t good;

	REQUIRE(original);
	good = decode_all(blocks, file, size, original);
	check_range(view, original, good / 3, good - good / 5, 0);
	check_range(view, original, 0, blocks->bytes, good == blocks->bytes ? 0 : -EBADMSG);
	free(original);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *bytes = malloc(MAGIC_BYTES + size);
	struct pinstage_file *file, *view;
	int err;

	REQUIRE(bytes);
	memcpy(mempcpy(bytes, PS_PACKED_MAGIC, MAGIC_BYTES), data, size);
	mend_checksums(bytes, MAGIC_BYTES + size);
	file = open_input(PATH, bytes, MAGIC_BYTES + size);
	err = pinstage_file_unpack(file, &view);
	if (err) {
		check_refusal(err);
		REQUIRE(strstr(pinstage_last_error(), PATH));
	} else {
		check_view(view, bytes, MAGIC_BYTES + size);
		pinstage_file_release(view);
	}
	pinstage_file_release(file);
	free(bytes);
	return 0;
}
