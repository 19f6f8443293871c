/* SPDX-License-Identifier: MIT */
/* The stored bytes here were made of the same numbers by numcodecs, h5py and imagecodecs. */
#include "codec/filter/chain.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#define NUMBERS 30
#define PLAIN_BYTES (NUMBERS * sizeof(uint16_t))

static const struct vector {
	const char *names[3];
	struct ps_filter settings;
	const char *stored;
} vectors[] = {
	{ { "zstd" },
	  .stored = "28b52ffd243cbd01000403fa00fb00fb00fc00fc00fd00fd00fe00fe00ff0000010101020103"
		    "010401050106010701080109010a010c010d010f010100710e0b47dd12b2" },
	{ { "gzip" },
	  .stored = "1f8b08000000000000ff010700f8fffa00fa00fa00fa111fddba070000001f8b080000000000"
		    "00ff15c1871100101000c13f9961f4dfaafc7665c83ff5d25b1f7d450083c5e10944129942a5"
		    "d17952c1927635000000" },
	{ { "zlib" },
	  .stored = "789c4dc2c70d00200c00b11c1d0462ff55e979227bc8f84cb5d456475d11c0607178029144a6"
		    "5069741ec7541027" },
	{ { "deflate" },
	  .stored = "4dc2c70d00200c00b11c1d0462ff55e979227bc8f84cb5d456475d11c0607178029144a65069"
		    "741e" },
	{ { "lz4" },
	  .stored = "3c00000028fa000200f01ffb00fb00fc00fc00fd00fd00fe00fe00ff00000101010201030104"
		    "01050106010701080109010a010c010d010f01" },
	{ { "blosc" },
	  .stored =
		  "020136023c0000003c0000004c000000fa00fa00fa00fa00fa00fa00fa00fb00fb00fc00fc00"
		  "fd00fd00fe00fe00ff0000010101020103010401050106010701080109010a010c010d010f01" },
	{ { "hdf5-lz4" },
	  .stored = "000000000000003c0000003c0000003528fa000200f01ffb00fb00fc00fc00fd00fd00fe00fe"
		    "00ff0000010101020103010401050106010701080109010a010c010d010f01" },
	{ { "lzf" },
	  .stored = "02fa00fae0020100fb200100fc200100fd200100fe20011dff00000101010201030104010501"
		    "06010701080109010a010c010d010f01" },
	{ { "shuffle", "zlib", "fletcher32" },
	  .stored = "785efbf50b0c7efffef3e7efdf7ffffe33303231b3b0b2b1737072f1f0f233a0014614000046"
		    "bd10271895f6e6" },
	{ { "bitshuffle" },
	  .stored = "8099aaffe1cc00fef0ffff00ffff00ffff00ffff00ffff000000ff0000000000000000000000"
		    "00000000000000000000080109010a010c010d010f01" },
	{ { "bitshuffle" },
	  .settings = { .block_bytes = 32 },
	  .stored = "8099ffe100feffffffffffffffffffff00000000000000000000000000000000aaccf0000000"
		    "0000ff00000000000000080109010a010c010d010f01" },
	{ { "bitshuffle-lz4" },
	  .stored = "000000000000003c000020000000001dc88099aaffe1cc00fef0ffff00030020000004000902"
		    "00500000000000080109010a010c010d010f01" },
	{ { "bitshuffle-zstd" },
	  .stored = "000000000000003c000000400000002128b52ffd2030c50000808099aaffe1cc00fef0ffff00"
		    "0000ff000200389ac8b924080109010a010c010d010f01" },
	{ { "lzw" },
	  .stored = "803e801028240e0d027d80212fc00431fa0087bf801127f80000018c00802030081002050081"
		    "8020700820020900828020c00834020f00c040" },
	{ { "packbits" },
	  .stored = "3bfa00fa00fa00fa00fa00fa00fa00fb00fb00fc00fc00fd00fd00fe00fe00ff000001010102"
		    "0103010401050106010701080109010a010c010d010f01" },
	{ { "delta" },
	  .stored = "fa00000000000000000000000000010000000100000001000000010000000100010001000100"
		    "01000100010001000100010001000100020001000200" },
	{ { "delta", "lzw" },
	  .settings = { .row_elements = 15, .distance = 3 },
	  .stored = "803e80102810020d0783004010a0142c010d86439ff090080406008bc66311b8d45c08008f81"
		    "401010" },
	{ { "shuffle" },
	  .stored = "fafafafafafafafbfbfcfcfdfdfefeff000102030405060708090a0c0d0f0000000000000000"
		    "00000000000000000101010101010101010101010101" },
	{ { "delta" },
	  .settings = { .row_elements = 15, .distance = 3 },
	  .stored = "fa00fa00fa00000000000000000001000100020001000200010002000100ff00000101010300"
		    "03000300030003000300030003000300040004000500" },
	{ { "float-predictor" },
	  .settings = { .row_elements = 15, .distance = 3 },
	  .stored = "000000000000000000000000000000fafafa0000000001010201020102010001010100000000"
		    "00000000000000feff00030303030303030303040405" },
};

static struct ps_bytes make_bytes(uint64_t length)
{
	struct ps_bytes bytes = { malloc(ps_max(length, 1)), length };

	cr_assert(bytes.data);
	return bytes;
}

static struct ps_bytes make_plain(void)
{
	struct ps_bytes plain = make_bytes(PLAIN_BYTES);

	for (uint64_t i = 0; i < PLAIN_BYTES; i++)
		plain.data[i] = (char)((i / 2 * (i / 2) / 40 + 250) >> i % 2 * 8);
	return plain;
}

static struct ps_bytes parse_hex(const char *text, uint64_t length)
{
	struct ps_bytes bytes = make_bytes(length);

	for (uint64_t i = 0; i < length; i++)
		bytes.data[i] = (char)strtol((char[]){ text[2 * i], text[2 * i + 1], 0 }, NULL, 16);
	return bytes;
}

static struct ps_chain make_chain(const char *const names[3], struct ps_filter settings)
{
	struct ps_chain chain = { 0 };

	settings.element_bytes = sizeof(uint16_t);
	for (unsigned int i = 0; i < 3 && names[i]; i++)
		cr_assert_eq(ps_chain_add(&chain, names[i], settings), 0, "%s",
			     pinstage_last_error());
	return chain;
}

/* Takes over the stored bytes. The room is exact, so that a sanitizer sees any overrun. */
static bool decodes_to_plain(const struct ps_chain *chain, struct ps_bytes stored, uint64_t room)
{
	struct ps_bytes plain = make_plain(), decoded = make_bytes(room);
	struct ps_workspace workspace = { 0 };
	int err = ps_chain_decode(chain, 0, &workspace, stored, &decoded);
	bool whole = !err && decoded.length == PLAIN_BYTES;

	cr_assert(!err || err == -EBADMSG, "%s", pinstage_last_error());
	cr_assert(!whole || memcmp(decoded.data, plain.data, PLAIN_BYTES) == 0, "%s is wrong",
		  chain->count ? chain->filters->type->name : "the copy");
	ps_workspace_free(&workspace);
	free(decoded.data);
	free(plain.data);
	free(stored.data);
	return whole;
}

Test(filters, each_decodes_what_its_format_s_own_library_stored)
{
	for (const struct vector *vector = vectors; vector < vectors + PS_COUNT(vectors);
	     vector++) {
		struct ps_chain chain = make_chain(vector->names, vector->settings);
		struct ps_bytes stored = parse_hex(vector->stored, strlen(vector->stored) / 2);

		cr_assert(decodes_to_plain(&chain, stored, PLAIN_BYTES), "%s: %s", vector->names[0],
			  pinstage_last_error());
	}
}

/* LZW's last byte holds only the code that ends it. */
Test(filters, none_makes_a_whole_chunk_of_a_cut_one_or_overruns_its_room)
{
	for (const struct vector *vector = vectors; vector < vectors + PS_COUNT(vectors);
	     vector++) {
		struct ps_chain chain = make_chain(vector->names, vector->settings);
		uint64_t length = strlen(vector->stored) / 2;

		for (uint64_t cut = 0; cut + 1 < length; cut++)
			cr_assert(!decodes_to_plain(&chain, parse_hex(vector->stored, cut),
						    PLAIN_BYTES),
				  "%s, cut to %" PRIu64, vector->names[0], cut);
		for (uint64_t room = 0; room < PLAIN_BYTES; room++)
			cr_assert(
				!decodes_to_plain(&chain, parse_hex(vector->stored, length), room));
	}
}

static struct ps_bytes encode(const struct ps_chain *chain, struct ps_bytes plain)
{
	struct ps_bytes stored = make_bytes(ps_chain_bound(chain, plain.length));
	struct ps_workspace workspace = { 0 };

	cr_assert_eq(ps_chain_encode(chain, &workspace, plain, &stored), 0, "%s",
		     pinstage_last_error());
	ps_workspace_free(&workspace);
	free(plain.data);
	return stored;
}

Test(filters, each_checksum_has_its_known_value_and_sees_any_changed_byte)
{
	static const struct {
		const char *name, *sum;
		bool at_start;
	} sums[] = {
		{ "crc32c", "\xb5\x07\x35\x1d", false },
		{ "crc32c-start", "\xb5\x07\x35\x1d", true },
		{ "crc32-end", "\xb6\xbb\xd0\x33", false },
		{ "crc32", "\xb6\xbb\xd0\x33", true },
		{ "adler32-end", "\x27\x10\x54\xc7", false },
		{ "adler32", "\x27\x10\x54\xc7", true },
		{ "fletcher32", "\x1e\x18\xcc\x1c", false },
	};

	for (size_t i = 0; i < PS_COUNT(sums); i++) {
		struct ps_chain chain =
			make_chain((const char *[3]){ sums[i].name }, (struct ps_filter){ 0 });
		struct ps_bytes stored = encode(&chain, make_plain());

		cr_assert_arr_eq(stored.data + (sums[i].at_start ? 0 : PLAIN_BYTES), sums[i].sum,
				 4);
		cr_assert(decodes_to_plain(&chain, stored, PLAIN_BYTES));
		for (uint64_t at = 0; at < PLAIN_BYTES + 4; at++) {
			stored = encode(&chain, make_plain());
			stored.data[at] ^= 0x10;
			cr_assert(!decodes_to_plain(&chain, stored, PLAIN_BYTES));
		}
	}
}

Test(filters, what_a_chain_encodes_it_decodes)
{
	static const char *const chains[][3] = {
		{ NULL },
		{ "zstd" },
		{ "gzip", "crc32c" },
		{ "deflate" },
		{ "lz4" },
		{ "blosc" },
		{ "fletcher32", "shuffle", "zlib" },
		{ "shuffle", "lz4", "zstd" },
	};

	for (size_t i = 0; i < PS_COUNT(chains); i++) {
		struct ps_chain chain =
			make_chain(chains[i], (struct ps_filter){ .level = 3,
								  .checksum = true,
								  .shuffle = PS_BIT_SHUFFLE });

		cr_assert(decodes_to_plain(&chain, encode(&chain, make_plain()), PLAIN_BYTES));
	}
}
