/* SPDX-License-Identifier: MIT */
/* The input is all that follows the magic. */
#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	examine_bytes("GGUF", 4, data, size);
	return 0;
}
