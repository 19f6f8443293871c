/* SPDX-License-Identifier: MIT */
#include "codec/filter/libraries.h"
#include "codec/filter/types.h"

/* The library reads a first byte even of empty input. */
static int decode_lzf(const struct ps_filter *filter, struct ps_workspace *workspace,
		      struct ps_bytes from, struct ps_bytes *to)
{
	unsigned int written;

	(void)workspace;
	if (!from.length)
		return ps_filter_fail_cut(filter);
	if (from.length > UINT_MAX)
		return ps_filter_fail(filter, "it is longer than any can be");
	written = ps_lzf.lzf_decompress(from.data, (unsigned int)from.length, to->data,
					(unsigned int)ps_min(to->length, UINT_MAX));
	if (!written)
		return errno == E2BIG ? ps_filter_fail_room(filter, to->length)
				      : ps_filter_fail(filter, "it does not decompress");
	to->length = written;
	return 0;
}

const struct ps_filter_type ps_lzf_filter = {
	.name = "lzf",
	.load = ps_load_lzf,
	.bound = ps_compressed_bound,
	.decode = decode_lzf,
};
