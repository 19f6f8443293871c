/* SPDX-License-Identifier: MIT */
/* The input is a major version, a header and its data. It is also all that follows the magic. */
#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint8_t magic[] = { 0x93, 'N', 'U', 'M', 'P', 'Y', size ? data[0] : 0, 0 };

	if (size)
		examine_framed(magic, sizeof(magic), data[0] == 1 ? 2 : 4, data + 1, size - 1);
	examine_bytes(magic, 6, data, size);
	return 0;
}
