/* SPDX-License-Identifier: MIT */
/* These are TIFF's own two compressions, which libtiff decodes only for a file that it has open. */
#include "codec/filter/types.h"

#include <string.h>

#define CLEAR_CODE 256
#define END_CODE 257
#define FIRST_FREE_CODE 258
#define NARROWEST_CODE 9
#define WIDEST_CODE 12

/* Every string of the table has been written before, so the table says only where. */
struct lzw {
	struct ps_bytes from;
	uint64_t bits;
	unsigned int bit_count;
	unsigned int next_code;
	struct ps_bytes strings[1 << WIDEST_CODE];
};

/* TIFF widens its codes one entry early. A stream may end without a code that says so. */
static unsigned int read_code(struct lzw *lzw)
{
	unsigned int width = NARROWEST_CODE;

	while (width < WIDEST_CODE && lzw->next_code >= 1U << width)
		width++;
	for (; lzw->bit_count < width; lzw->bit_count += 8, lzw->from.length--) {
		if (!lzw->from.length)
			return END_CODE;
		lzw->bits = lzw->bits << 8 | (unsigned char)*lzw->from.data++;
	}
	lzw->bit_count -= width;
	return (unsigned int)(lzw->bits >> lzw->bit_count) & ((1U << width) - 1);
}

/*
 * Each string is entered at once, with the byte that will follow it. If the next code is that very
 * entry, the byte is its own first, which a copy from the front supplies in time.
 */
static int decode_lzw(const struct ps_filter *filter, struct ps_workspace *workspace,
		      struct ps_bytes from, struct ps_bytes *to)
{
	struct ps_bytes rest = *to, written;
	unsigned int code;
	struct lzw lzw;

	(void)workspace;
	lzw.from = from;
	lzw.bits = lzw.bit_count = 0;
	lzw.next_code = FIRST_FREE_CODE;
	if (read_code(&lzw) != CLEAR_CODE)
		return ps_filter_fail(filter, "it does not start as TIFF 6 has it");
	while ((code = read_code(&lzw)) != END_CODE) {
		char literal = (char)code;
		struct ps_bytes string = { &literal, 1 };

		if (code == CLEAR_CODE) {
			lzw.next_code = FIRST_FREE_CODE;
			continue;
		}
		if (code >= lzw.next_code)
			return ps_filter_fail(filter, "a code is not in the table");
		if (code >= FIRST_FREE_CODE)
			string = lzw.strings[code];
		if (!ps_bytes_take(&rest, string.length, &written))
			return ps_filter_fail_room(filter, to->length);
		for (uint64_t i = 0; i < string.length; i++)
			written.data[i] = string.data[i];
		written.length++;
		if (lzw.next_code < PS_COUNT(lzw.strings))
			lzw.strings[lzw.next_code++] = written;
	}
	to->length -= rest.length;
	return 0;
}

/* A count of 0 to 127 is followed by one more literal byte than that, and any other by one byte. */
static int decode_packbits(const struct ps_filter *filter, struct ps_workspace *workspace,
			   struct ps_bytes from, struct ps_bytes *to)
{
	const uint64_t no_operation = 128;
	struct ps_bytes rest = *to, stored, run;
	uint64_t count;

	(void)workspace;
	while (ps_bytes_take_number(&from, 1, false, &count)) {
		bool literal = count < no_operation;

		if (count == no_operation)
			continue;
		if (!ps_bytes_take(&from, literal ? count + 1 : 1, &stored))
			return rest.length ? ps_filter_fail_cut(filter) : 0;
		if (!ps_bytes_take(&rest, literal ? count + 1 : 257 - count, &run))
			return ps_filter_fail_room(filter, to->length);
		if (literal)
			memcpy(run.data, stored.data, run.length);
		else
			memset(run.data, *stored.data, run.length);
	}
	to->length -= rest.length;
	return 0;
}

/* Each row is packed by itself, so in an image one byte wide every byte has a count. */
static uint64_t packbits_bound(uint64_t bytes)
{
	return 2 * bytes + 2;
}

const struct ps_filter_type ps_lzw_filter = {
	.name = "lzw",
	.bound = ps_compressed_bound,
	.decode = decode_lzw,
};

const struct ps_filter_type ps_packbits_filter = {
	.name = "packbits",
	.bound = packbits_bound,
	.decode = decode_packbits,
};
