/* SPDX-License-Identifier: MIT */
/* The input is all that follows the magic of a zip archive, whether PyTorch's or NumPy's. */
#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	examine_bytes("PK\3\4", 4, data, size);
	return 0;
}
