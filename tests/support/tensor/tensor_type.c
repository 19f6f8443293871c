/* SPDX-License-Identifier: MIT */
#include "support/tensor/tensor_type.h"

#include "support/harness/check.h"

#include <string.h>

const struct tensor_type tensor_types[] = {
	{ "BOOL", 1, 1, true, NOT_IN_GGUF, "b1" },
	{ "U8", 1, 1, true, NOT_IN_GGUF, "u1" },
	{ "U16", 1, 2, true, NOT_IN_GGUF, "u2" },
	{ "U32", 1, 4, true, NOT_IN_GGUF, "u4" },
	{ "U64", 1, 8, true, NOT_IN_GGUF, "u8" },
	{ "I8", 1, 1, true, 24, "i1" },
	{ "I16", 1, 2, true, 25, "i2" },
	{ "I32", 1, 4, true, 26, "i4" },
	{ "I64", 1, 8, true, 27, "i8" },
	{ "F16", 1, 2, true, 1, "f2" },
	{ "BF16", 1, 2, true, 30, NULL },
	{ "F32", 1, 4, true, 0, "f4" },
	{ "F64", 1, 8, true, 28, "f8" },
	{ "C64", 1, 8, true, NOT_IN_GGUF, "c8" },
	{ "C128", 1, 16, false, NOT_IN_GGUF, "c16" },
	{ "F8_E4M3", 1, 1, true, NOT_IN_GGUF, NULL },
	{ "F8_E5M2", 1, 1, true, NOT_IN_GGUF, NULL },
	{ "F8_E8M0", 1, 1, true, NOT_IN_GGUF, NULL },
	{ "F8_E4M3FNUZ", 1, 1, true, NOT_IN_GGUF, NULL },
	{ "F8_E5M2FNUZ", 1, 1, true, NOT_IN_GGUF, NULL },
	{ "F6_E2M3", 4, 3, true, NOT_IN_GGUF, NULL },
	{ "F6_E3M2", 4, 3, true, NOT_IN_GGUF, NULL },
	{ "F4", 2, 1, true, NOT_IN_GGUF, NULL },
	{ "Q4_0", 32, 18, false, 2, NULL },
	{ "Q4_1", 32, 20, false, 3, NULL },
	{ "Q5_0", 32, 22, false, 6, NULL },
	{ "Q5_1", 32, 24, false, 7, NULL },
	{ "Q8_0", 32, 34, false, 8, NULL },
	{ "Q2_K", 256, 84, false, 10, NULL },
	{ "Q3_K", 256, 110, false, 11, NULL },
	{ "Q4_K", 256, 144, false, 12, NULL },
	{ "Q5_K", 256, 176, false, 13, NULL },
	{ "Q6_K", 256, 210, false, 14, NULL },
	{ "Q8_K", 256, 292, false, 15, NULL },
	{ "IQ2_XXS", 256, 66, false, 16, NULL },
	{ "IQ2_XS", 256, 74, false, 17, NULL },
	{ "IQ3_XXS", 256, 98, false, 18, NULL },
	{ "IQ1_S", 256, 50, false, 19, NULL },
	{ "IQ4_NL", 32, 18, false, 20, NULL },
	{ "IQ3_S", 256, 110, false, 21, NULL },
	{ "IQ2_S", 256, 82, false, 22, NULL },
	{ "IQ4_XS", 256, 136, false, 23, NULL },
	{ "IQ1_M", 256, 56, false, 29, NULL },
	{ "TQ1_0", 256, 54, false, 34, NULL },
	{ "TQ2_0", 256, 66, false, 35, NULL },
	{ "MXFP4", 32, 17, false, 39, NULL },
	{ "NVFP4", 64, 36, false, 40, NULL },
	{ "Q1_0", 128, 18, false, 41, NULL },
	{ "Q2_0", 64, 18, false, 42, NULL },
};
const size_t tensor_type_count = COUNT(tensor_types);

const struct tensor_type *type_named(const char *name)
{
	for (size_t i = 0; i < tensor_type_count; i++)
		if (strcmp(tensor_types[i].name, name) == 0)
			return &tensor_types[i];
	fail(HERE(name), "no such type");
}

uint64_t swapped_bytes(const struct tensor_type *type)
{
	return type->name[0] == 'C' ? type->block_bytes / 2 : type->block_bytes;
}
