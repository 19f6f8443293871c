/* SPDX-License-Identifier: MIT */
/* A predictor stores each number of a row as its difference to an earlier one. */
#include "base/dtype.h"
#include "codec/filter/types.h"

#include <string.h>

static int check_rows(const struct ps_filter *filter, struct ps_bytes from, struct ps_bytes *to,
		      uint64_t *row_bytes)
{
	*row_bytes = from.length;
	if (!filter->element_bytes || from.length % filter->element_bytes ||
	    (filter->row_elements &&
	     (!ps_multiply(filter->row_elements, filter->element_bytes, row_bytes) ||
	      from.length % *row_bytes)))
		return ps_filter_fail(filter, "it does not hold whole rows");
	return ps_filter_claim(filter, to, from.length);
}

/* Each of the interleaved series keeps its sum in a register. The size is a constant. */
static inline __attribute__((always_inline)) void
sum_row(const struct ps_filter *filter, char *to, struct ps_bytes row, const unsigned int size)
{
	uint64_t stride = ps_max(filter->distance, 1) * size;
	bool swapped = filter->big_endian != PS_HOST_IS_BIG_ENDIAN;
	unsigned int unused_bits = 64 - 8 * size, skipped = PS_HOST_IS_BIG_ENDIAN ? 8 - size : 0;

	for (uint64_t first = 0; first < ps_min(stride, row.length); first += size) {
		uint64_t sum = 0;

		for (uint64_t at = first; at < row.length; at += stride) {
			uint64_t number = 0;

			memcpy((char *)&number + skipped, row.data + at, size);
			sum += swapped ? __builtin_bswap64(number) >> unused_bits : number;
			number = swapped ? __builtin_bswap64(sum) >> unused_bits : sum;
			memcpy(to + at, (char *)&number + skipped, size);
		}
	}
}

static int decode_delta(const struct ps_filter *filter, struct ps_workspace *workspace,
			struct ps_bytes from, struct ps_bytes *to)
{
	uint64_t row_bytes;
	int err = check_rows(filter, from, to, &row_bytes);

	(void)workspace;
	for (uint64_t at = 0; !err && at < from.length; at += row_bytes) {
		struct ps_bytes row = { from.data + at, row_bytes };

		if (filter->element_bytes == 1)
			sum_row(filter, to->data + at, row, 1);
		else if (filter->element_bytes == 2)
			sum_row(filter, to->data + at, row, 2);
		else if (filter->element_bytes == 4)
			sum_row(filter, to->data + at, row, 4);
		else if (filter->element_bytes == 8)
			sum_row(filter, to->data + at, row, 8);
		else
			err = ps_fail(ENOTSUP, "delta takes integers of 1, 2, 4 or 8 bytes, not %u",
				      filter->element_bytes);
	}
	return err;
}

/*
 * A row of floats is stored as planes of bytes, the most significant first. The differences are
 * those of bytes, and run on from one plane into the next.
 */
static void sum_float_row(const struct ps_filter *filter, char *to, struct ps_bytes row)
{
	uint64_t size = filter->element_bytes, count = row.length / size;
	uint64_t distance = ps_max(filter->distance, 1);

	for (uint64_t first = 0; first < ps_min(distance, count); first++) {
		unsigned char sum = 0;

		for (uint64_t plane = 0; plane < size; plane++) {
			char *byte = to + (filter->big_endian ? plane : size - 1 - plane);

			for (uint64_t i = first; i < count; i += distance) {
				sum += (unsigned char)row.data[plane * count + i];
				byte[i * size] = (char)sum;
			}
		}
	}
}

static int decode_floats(const struct ps_filter *filter, struct ps_workspace *workspace,
			 struct ps_bytes from, struct ps_bytes *to)
{
	uint64_t row_bytes;
	int err = check_rows(filter, from, to, &row_bytes);

	(void)workspace;
	if (!err && row_bytes / filter->element_bytes % ps_max(filter->distance, 1))
		return ps_filter_fail(filter, "its rows do not hold whole pixels");
	for (uint64_t at = 0; !err && at < from.length; at += row_bytes)
		sum_float_row(filter, to->data + at,
			      (struct ps_bytes){ from.data + at, row_bytes });
	return err;
}

const struct ps_filter_type ps_delta_filter = {
	.name = "delta",
	.decode = decode_delta,
};

const struct ps_filter_type ps_float_predictor_filter = {
	.name = "float-predictor",
	.decode = decode_floats,
};
