/* SPDX-License-Identifier: MIT */
/*
 * The input is a recipe and some bytes. Those are packed, damaged and unpacked, and are also taken
 * for a packed block themselves. The CPU's own code and the kernels' source must agree throughout.
 * Each buffer is an allocation of its exact size, so that the sanitizer sees any byte beside it.
 */
#include "codec/pack/host.h"
#include "device/kernels/group.h"
#include "fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

#define SMALLEST_STORED 32

struct recipe {
	uint16_t bytes, skip, length;
	uint8_t type;
	uint8_t shift; /* This makes most blocks short, which are quick. */
	struct {
		uint16_t at;
		uint16_t bits;
	} flips[2];
};

static uint8_t *allocate(size_t size)
{
	uint8_t *memory = calloc(size, 1);

	REQUIRE(memory);
	return memory;
}

static uint32_t run_kernel(void (*kernel)(const struct ps_group_thread *thread),
			   struct ps_block_entry *entry, void *to, const void *from)
{
	uint32_t status = 0;

	kernel(&(struct ps_group_thread){ entry, to, from, &status, 0, 1 });
	return status;
}

/* Gives the status. After none, the bytes equal the expected ones, if there are any. */
static uint32_t unpack_twice(struct ps_block_entry entry, const uint8_t *stored,
			     const uint8_t *expected)
{
	uint8_t *by_cpu = allocate(entry.length), *by_kernel = allocate(entry.length);
	uint32_t status = ps_block_unpack(&entry, by_cpu, stored);

	REQUIRE(run_kernel(pinstage_unpack, &entry, by_kernel, stored) == status);
	REQUIRE(status || memcmp(by_cpu, by_kernel, entry.length) == 0);
	REQUIRE(status || !expected || memcmp(by_cpu, expected + entry.skip, entry.length) == 0);
	free(by_kernel);
	free(by_cpu);
	return status;
}

/* The checksum becomes that of whatever the kernel makes of the block, so only its layout counts.
 */
static void unpack_mended(struct ps_block_entry entry, const uint8_t *stored)
{
	uint32_t padded = ps_block_padded_bytes(entry.type, entry.bytes);
	struct ps_block_entry whole = entry;
	uint8_t *decoded = allocate(padded);

	whole.skip = 0;
	whole.length = (uint16_t)padded;
	run_kernel(pinstage_unpack, &whole, decoded, stored);
	entry.checksum = ps_checksum(decoded, padded, 0);
	unpack_twice(entry, stored, decoded);
	free(decoded);
}

static uint8_t *pack_twice(struct ps_block_entry *entry, const uint8_t *original)
{
	struct ps_block_entry twin = *entry;
	uint8_t *by_cpu, *by_kernel;

	ps_block_measure(entry, original);
	run_kernel(pinstage_measure, &twin, NULL, original);
	REQUIRE(entry->checksum == twin.checksum && entry->stored_bytes == twin.stored_bytes);
	REQUIRE(memcmp(entry->symbols, twin.symbols, sizeof(twin.symbols)) == 0);
	REQUIRE(entry->stored_bytes <= ps_block_padded_bytes(entry->type, entry->bytes));
	by_cpu = allocate(entry->stored_bytes);
	by_kernel = memset(allocate(entry->stored_bytes), UINT8_MAX, entry->stored_bytes);
	REQUIRE(ps_block_pack(entry, by_cpu, original) == 0);
	REQUIRE(run_kernel(pinstage_pack, entry, by_kernel, original) == 0);
	REQUIRE(memcmp(by_cpu, by_kernel, entry->stored_bytes) == 0);
	free(by_kernel);
	return by_cpu;
}

/* A block that has changed since it was measured may need more room, and must not take it. */
static void pack_changed(struct ps_block_entry entry, uint8_t *stored, uint8_t *original)
{
	for (uint32_t i = 0; i < entry.bytes; i++)
		original[i] = (uint8_t)(original[i] + i * i / 7 + 1);
	REQUIRE(ps_block_pack(&entry, stored, original) == PS_BLOCK_BAD);
	REQUIRE(run_kernel(pinstage_pack, &entry, stored, original) == PS_BLOCK_BAD);
}

static void try_as_original(struct ps_block_entry entry, const struct recipe *recipe,
			    const uint8_t *data, size_t size)
{
	uint8_t *original = allocate(entry.bytes), *stored;

	for (size_t at = 0; at < entry.bytes; at += size)
		memcpy(original + at, data, size < entry.bytes - at ? size : entry.bytes - at);
	stored = pack_twice(&entry, original);
	REQUIRE(unpack_twice(entry, stored, original) == 0);
	for (size_t i = 0; i < 2; i++)
		stored[recipe->flips[i].at % entry.stored_bytes] ^= (uint8_t)recipe->flips[i].bits;
	unpack_twice(entry, stored, original);
	unpack_mended(entry, stored);
	pack_changed(entry, stored, original);
	free(stored);
	free(original);
}

/* The block takes the size that its header gives it, if an index could have that. */
static void try_as_stored(struct ps_block_entry entry, const uint8_t *data, size_t size)
{
	uint32_t padded = ps_block_padded_bytes(entry.type, entry.bytes);
	struct ps_block_layout layout;
	uint64_t escapes = 0;
	uint8_t *stored;

	if (size < PS_BLOCK_HEADER_BYTES || entry.type == PS_BLOCK_PLAIN)
		return;
	memcpy(&escapes, data + PS_BLOCK_COUNTS_AT, PS_BLOCK_HEADER_BYTES - PS_BLOCK_COUNTS_AT);
	ps_block_lay_out(&layout, entry.type, entry.bytes, escapes);
	entry.stored_bytes = layout.bytes < padded ? layout.bytes : SMALLEST_STORED;
	stored = allocate(entry.stored_bytes);
	memcpy(stored, data, size < entry.stored_bytes ? size : entry.stored_bytes);
	unpack_mended(entry, stored);
	free(stored);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct ps_block_entry entry = { 0 };
	struct recipe recipe;

	if (size <= sizeof(recipe))
		return 0;
	memcpy(&recipe, data, sizeof(recipe));
	entry.type = recipe.type % PS_BLOCK_TYPES;
	entry.bytes =
		(uint16_t)((recipe.bytes % ps_block_full_bytes(entry.type) >> recipe.shift % 8) +
			   1);
	entry.skip = recipe.skip % entry.bytes;
	entry.length =
		(uint16_t)(entry.bytes - entry.skip - recipe.length % (entry.bytes - entry.skip));
	try_as_original(entry, &recipe, data + sizeof(recipe), size - sizeof(recipe));
	try_as_stored(entry, data + sizeof(recipe), size - sizeof(recipe));
	return 0;
}
