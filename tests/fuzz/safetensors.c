/* SPDX-License-Identifier: MIT */
/* The input is a header and its data. It is also taken as a whole file, of whatever kind. */
#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	examine_framed("", 0, 8, data, size);
	if (!asks_for_large_window(data, size))
		examine_bytes("", 0, data, size);
	return 0;
}
