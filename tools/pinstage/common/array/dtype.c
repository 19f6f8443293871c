/* SPDX-License-Identifier: MIT */
#include "common/array/dtype.h"

#include <string.h>

/* More than safetensors has. */
#define MAX_DTYPES 64

static struct pinstage_format pixel_of(const struct pinstage_dtype_info *info)
{
	static const uint32_t as_unsigned[] = { [1] = PINSTAGE_CHANNEL_UINT8,
						[2] = PINSTAGE_CHANNEL_UINT16,
						[4] = PINSTAGE_CHANNEL_UINT32 };
	static const uint32_t as_signed[] = { [1] = PINSTAGE_CHANNEL_INT8,
					      [2] = PINSTAGE_CHANNEL_INT16,
					      [4] = PINSTAGE_CHANNEL_INT32 };
	const uint32_t *integers = info->kind == PINSTAGE_DTYPE_SIGNED ? as_signed : as_unsigned;

	if (info->block_elements > 1 || info->block_bytes > 8)
		return (struct pinstage_format){ 0 };
	if (info->kind == PINSTAGE_DTYPE_COMPLEX)
		return (struct pinstage_format){ PINSTAGE_ORDER_RG, PINSTAGE_CHANNEL_FLOAT };
	if (info->block_bytes == 8)
		return (struct pinstage_format){ PINSTAGE_ORDER_RG, PINSTAGE_CHANNEL_UINT32 };
	if (strcmp(info->name, "F16") == 0)
		return (struct pinstage_format){ PINSTAGE_ORDER_R, PINSTAGE_CHANNEL_HALF };
	if (strcmp(info->name, "F32") == 0)
		return (struct pinstage_format){ PINSTAGE_ORDER_R, PINSTAGE_CHANNEL_FLOAT };
	return (struct pinstage_format){ PINSTAGE_ORDER_R, integers[info->block_bytes] };
}

const struct dtype *dtype_list(void)
{
	static struct dtype dtypes[MAX_DTYPES + 1];
	struct pinstage_dtype_info info = { .struct_size = sizeof(info) };
	unsigned int count = 0;

	if (dtypes[0].name)
		return dtypes;
	for (uint64_t i = 0; count < MAX_DTYPES && pinstage_dtype_query_nth(i, &info) == 0; i++)
		if (info.flags & PINSTAGE_DTYPE_IN_SAFETENSORS)
			dtypes[count++] = (struct dtype){
				.name = info.name,
				.kind = info.kind,
				.bits = (unsigned int)(info.block_bytes * 8 / info.block_elements),
				.components = info.kind == PINSTAGE_DTYPE_COMPLEX ? 2 : 1,
				.format = pixel_of(&info),
			};
	return dtypes;
}

const struct dtype *dtype_named(const char *name)
{
	struct pinstage_dtype_info info = { .struct_size = sizeof(info) };

	if (pinstage_dtype_query(name, &info))
		return NULL;
	for (const struct dtype *dtype = dtype_list(); dtype->name; dtype++)
		if (strcmp(dtype->name, info.name) == 0)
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
