/* SPDX-License-Identifier: MIT */
/* The input is all that follows the first pickle of PyTorch's format from before 1.6. */
#include "fuzz/fuzz.h"

#define MAGIC "\x80\2\x8a\nl\xfc\x9c\x46\xf9 j\xa8P\x19."

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	examine_bytes(MAGIC, sizeof(MAGIC) - 1, data, size);
	return 0;
}
