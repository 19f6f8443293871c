/* SPDX-License-Identifier: MIT */
/* Each checksum is 32 bits, little-endian, and lies before or after the bytes that it covers. */
#include "codec/filter/libraries.h"
#include "codec/filter/types.h"

#include <string.h>

#define SUM_BYTES 4

/* Neither of Fletcher's sums overflows 64 bits within so many words. */
#define FLETCHER_WORDS (UINT64_C(1) << 20)
#define FLETCHER_MODULUS 65535

struct checksum {
	uint32_t (*compute)(struct ps_bytes bytes);
	bool at_start;
};

static uint32_t compute_crc32(struct ps_bytes bytes)
{
	return ps_deflate.libdeflate_crc32(0, bytes.data, bytes.length);
}

static uint32_t compute_adler32(struct ps_bytes bytes)
{
	return ps_deflate.libdeflate_adler32(1, bytes.data, bytes.length);
}

static uint32_t compute_crc32c(struct ps_bytes bytes)
{
	uint32_t crc = UINT32_MAX;
	struct ps_bytes part;

	while (bytes.length && ps_bytes_take(&bytes, ps_min(bytes.length, PS_GIB), &part))
		crc = ps_isal.crc32_iscsi((unsigned char *)part.data, (int)part.length, crc);
	return ~crc;
}

/* HDF5 reduces a sum by adding its carries, which gives 0 only for 0. */
static uint64_t fold_carries(uint64_t sum)
{
	return sum ? (sum - 1) % FLETCHER_MODULUS + 1 : 0;
}

/* The words are big-endian, and an odd byte at the end is the upper half of one. */
static uint32_t compute_fletcher32(struct ps_bytes bytes)
{
	uint64_t low = 0, high = 0;
	struct ps_bytes part;

	while (bytes.length &&
	       ps_bytes_take(&bytes, ps_min(bytes.length, 2 * FLETCHER_WORDS), &part)) {
		const unsigned char *data = (const unsigned char *)part.data;

		for (uint64_t i = 0; i + 1 < part.length; i += 2) {
			low += (uint64_t)data[i] << 8 | data[i + 1];
			high += low;
		}
		if (part.length % 2) {
			low += (uint64_t)data[part.length - 1] << 8;
			high += low;
		}
		low = fold_carries(low);
		high = fold_carries(high);
	}
	return (uint32_t)(high << 16 | low);
}

static int verify_checksum(const struct ps_filter *filter, struct ps_bytes *bytes)
{
	const struct checksum *checksum = filter->type->variant;
	struct ps_bytes sum = *bytes;
	uint64_t stored;

	if (bytes->length < SUM_BYTES)
		return ps_filter_fail_cut(filter);
	bytes->length -= SUM_BYTES;
	if (checksum->at_start)
		bytes->data += SUM_BYTES;
	else
		sum.data += bytes->length;
	ps_bytes_take_number(&sum, SUM_BYTES, false, &stored);
	if (stored != checksum->compute(*bytes))
		return ps_fail(EBADMSG, "its %s checksum does not match", filter->type->name);
	return 0;
}

static int add_checksum(const struct ps_filter *filter, struct ps_workspace *workspace,
			struct ps_bytes from, struct ps_bytes *to)
{
	const struct checksum *checksum = filter->type->variant;
	int err = ps_filter_claim(filter, to, from.length + SUM_BYTES);

	(void)workspace;
	if (err)
		return err;
	memcpy(to->data + (checksum->at_start ? SUM_BYTES : 0), from.data, from.length);
	ps_put_little_endian_32(to->data + (checksum->at_start ? 0 : from.length),
				checksum->compute(from));
	return 0;
}

static uint64_t checksum_bound(uint64_t bytes)
{
	return bytes + SUM_BYTES;
}

#define CHECKSUM(its_name, its_load, compute, at_start)                          \
	{                                                                        \
		.name = (its_name), .load = (its_load), .bound = checksum_bound, \
		.verify = verify_checksum, .encode = add_checksum,               \
		.variant = &(const struct checksum){ compute, at_start },        \
	}

const struct ps_filter_type
	ps_adler32_filter = CHECKSUM("adler32", ps_load_deflate, compute_adler32, true),
	ps_adler32_end_filter = CHECKSUM("adler32-end", ps_load_deflate, compute_adler32, false),
	ps_crc32_filter = CHECKSUM("crc32", ps_load_deflate, compute_crc32, true),
	ps_crc32_end_filter = CHECKSUM("crc32-end", ps_load_deflate, compute_crc32, false),
	ps_crc32c_filter = CHECKSUM("crc32c", ps_load_isal, compute_crc32c, false),
	ps_crc32c_start_filter = CHECKSUM("crc32c-start", ps_load_isal, compute_crc32c, true),
	ps_fletcher32_filter = CHECKSUM("fletcher32", NULL, compute_fletcher32, false);
