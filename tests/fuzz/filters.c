/* SPDX-License-Identifier: MIT */
/*
 * The input names a filter, up to a NUL. One byte each gives its element size, its distance, the
 * elements of its rows and the room, in eights. The rest is the stored bytes.
 */
#include "codec/filter/chain.h"
#include "fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

#define SETTINGS 4

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct ps_workspace workspace;
	const uint8_t *end = data + size, *settings = data + strnlen((const char *)data, size) + 1;
	struct ps_chain chain = { 0 };
	struct ps_bytes from, to;
	uint64_t room;
	int err;

	if (end - settings < SETTINGS ||
	    ps_chain_add(&chain, (const char *)data,
			 (struct ps_filter){ .element_bytes = settings[0] % 16,
					     .big_endian = settings[0] & 16,
					     .distance = settings[1],
					     .row_elements = settings[2],
					     .block_bytes = settings[2] }))
		return 0;
	from = (struct ps_bytes){ (char *)settings + SETTINGS,
				  (uint64_t)(end - settings) - SETTINGS };
	room = 8 * (uint64_t)settings[3] + 1;
	to = (struct ps_bytes){ malloc(room), room };
	REQUIRE(to.data);
	err = ps_chain_decode(&chain, 0, &workspace, from, &to);
	REQUIRE(err ? err == -EBADMSG || err == -ENOTSUP : to.length <= room);
	free(to.data);
	return 0;
}
