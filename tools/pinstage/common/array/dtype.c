/* SPDX-License-Identifier: MIT */
#include "common/array/dtype.h"

#include <stddef.h>
#include <strings.h>

const struct dtype dtypes[] = {
	{ "BOOL", 8, 1, { PINSTAGE_ORDER_R, PINSTAGE_CHANNEL_UINT8 } },
	{ "U8", 8, 1, { PINSTAGE_ORDER_R, PINSTAGE_CHANNEL_UINT8 } },
	{ "I8", 8, 1, { PINSTAGE_ORDER_R, PINSTAGE_CHANNEL_INT8 } },
	{ "U16", 16, 1, { PINSTAGE_ORDER_R, PINSTAGE_CHANNEL_UINT16 } },
	{ "I16", 16, 1, { PINSTAGE_ORDER_R, PINSTAGE_CHANNEL_INT16 } },
	{ "U32", 32, 1, { PINSTAGE_ORDER_R, PINSTAGE_CHANNEL_UINT32 } },
	{ "I32", 32, 1, { PINSTAGE_ORDER_R, PINSTAGE_CHANNEL_INT32 } },
	{ "U64", 64, 1, { PINSTAGE_ORDER_RG, PINSTAGE_CHANNEL_UINT32 } },
	{ "I64", 64, 1, { PINSTAGE_ORDER_RG, PINSTAGE_CHANNEL_UINT32 } },
	{ "F16", 16, 1, { PINSTAGE_ORDER_R, PINSTAGE_CHANNEL_HALF } },
	{ "BF16", 16, 1, { PINSTAGE_ORDER_R, PINSTAGE_CHANNEL_UINT16 } },
	{ "F32", 32, 1, { PINSTAGE_ORDER_R, PINSTAGE_CHANNEL_FLOAT } },
	{ "F64", 64, 1, { PINSTAGE_ORDER_RG, PINSTAGE_CHANNEL_UINT32 } },
	{ "C64", 64, 2, { PINSTAGE_ORDER_RG, PINSTAGE_CHANNEL_FLOAT } },
	{ "F8_E4M3", 8, 1, { PINSTAGE_ORDER_R, PINSTAGE_CHANNEL_UINT8 } },
	{ "F8_E4M3FNUZ", 8, 1, { PINSTAGE_ORDER_R, PINSTAGE_CHANNEL_UINT8 } },
	{ "F8_E5M2", 8, 1, { PINSTAGE_ORDER_R, PINSTAGE_CHANNEL_UINT8 } },
	{ "F8_E5M2FNUZ", 8, 1, { PINSTAGE_ORDER_R, PINSTAGE_CHANNEL_UINT8 } },
	{ "F8_E8M0", 8, 1, { PINSTAGE_ORDER_R, PINSTAGE_CHANNEL_UINT8 } },
	{ "F6_E2M3", 6, 1, { 0 } },
	{ "F6_E3M2", 6, 1, { 0 } },
	{ "F4", 4, 1, { 0 } },
	{ 0 },
};

const struct dtype *dtype_named(const char *name)
{
	for (const struct dtype *dtype = dtypes; dtype->name; dtype++)
		if (strcasecmp(dtype->name, name) == 0)
			return dtype;
	return NULL;
}

uint32_t dtype_swap(const struct dtype *dtype)
{
	switch (dtype->bits / dtype->components) {
	case 16:
		return PINSTAGE_CONVERT_SWAP16;
	case 32:
		return PINSTAGE_CONVERT_SWAP32;
	case 64:
		return PINSTAGE_CONVERT_SWAP64;
	default:
		return PINSTAGE_CONVERT_NONE;
	}
}
