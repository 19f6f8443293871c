/* SPDX-License-Identifier: MIT */
#include "base/convert.h"

#include <string.h>

#define SWAP_ALL(bits, data, length)                             \
	for (uint64_t at = 0; at < (length); at += (bits) / 8) { \
		uint##bits##_t element;                          \
                                                                 \
		memcpy(&element, (data) + at, sizeof(element));  \
		element = __builtin_bswap##bits(element);        \
		memcpy((data) + at, &element, sizeof(element));  \
	}

unsigned int ps_conversion_unit(uint32_t conversion)
{
	static const unsigned int units[] = {
		[PINSTAGE_CONVERT_NONE] = 1,
		[PINSTAGE_CONVERT_SWAP16] = 2,
		[PINSTAGE_CONVERT_SWAP32] = 4,
		[PINSTAGE_CONVERT_SWAP64] = 8,
	};

	return conversion <= PINSTAGE_CONVERT_SWAP64 ? units[conversion] : 0;
}

void ps_convert(enum pinstage_conversion conversion, char *data, uint64_t length)
{
	switch (conversion) {
	case PINSTAGE_CONVERT_NONE:
		break;
	case PINSTAGE_CONVERT_SWAP16:
		SWAP_ALL(16, data, length)
		break;
	case PINSTAGE_CONVERT_SWAP32:
		SWAP_ALL(32, data, length)
		break;
	case PINSTAGE_CONVERT_SWAP64:
		SWAP_ALL(64, data, length)
		break;
	}
}
