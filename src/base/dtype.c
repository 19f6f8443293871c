/* SPDX-License-Identifier: MIT */
#include "base/dtype.h"

#include "base/error.h"

#include <pinstage/transfer.h>
#include <string.h>

/* Q8_1 has the size that the gguf package gives it. ggml's is smaller, but ggml stores none. */
static const struct ps_dtype dtypes[] = {
	{ "BOOL", 1, 1, 1, PS_KIND_BOOL, "bool" },
	{ "U8", 1, 1, 1, PS_KIND_UNSIGNED, "uint8" },
	{ "I8", 1, 1, 1, PS_KIND_SIGNED, "int8" },
	{ "U16", 1, 2, 2, PS_KIND_UNSIGNED, "uint16" },
	{ "I16", 1, 2, 2, PS_KIND_SIGNED, "int16" },
	{ "U32", 1, 4, 4, PS_KIND_UNSIGNED, "uint32" },
	{ "I32", 1, 4, 4, PS_KIND_SIGNED, "int32" },
	{ "U64", 1, 8, 8, PS_KIND_UNSIGNED, "uint64" },
	{ "I64", 1, 8, 8, PS_KIND_SIGNED, "int64" },
	{ "F16", 1, 2, 2, PS_KIND_FLOAT, "float16" },
	{ "BF16", 1, 2, 2, PS_KIND_FLOAT, "bfloat16" },
	{ "F32", 1, 4, 4, PS_KIND_FLOAT, "float32" },
	{ "F64", 1, 8, 8, PS_KIND_FLOAT, "float64" },
	{ "C64", 1, 8, 4, PS_KIND_COMPLEX, "complex64" },
	{ "C128", 1, 16, 8, PS_KIND_COMPLEX, "complex128" },
	{ "F8_E4M3", 1, 1, 1, PS_KIND_FLOAT, "float8_e4m3fn" },
	{ "F8_E4M3FNUZ", 1, 1, 1, PS_KIND_FLOAT, "float8_e4m3fnuz" },
	{ "F8_E5M2", 1, 1, 1, PS_KIND_FLOAT, "float8_e5m2" },
	{ "F8_E5M2FNUZ", 1, 1, 1, PS_KIND_FLOAT, "float8_e5m2fnuz" },
	{ "F8_E8M0", 1, 1, 1, PS_KIND_FLOAT, "float8_e8m0fnu" },
	{ "F6_E2M3", 4, 3, 1, PS_KIND_FLOAT, NULL },
	{ "F6_E3M2", 4, 3, 1, PS_KIND_FLOAT, NULL },
	{ "F4", 2, 1, 1, PS_KIND_FLOAT, "float4_e2m1fn_x2" },
	{ "Q4_0", 32, 18, 0, PS_KIND_QUANTISED, NULL },
	{ "Q4_1", 32, 20, 0, PS_KIND_QUANTISED, NULL },
	{ "Q5_0", 32, 22, 0, PS_KIND_QUANTISED, NULL },
	{ "Q5_1", 32, 24, 0, PS_KIND_QUANTISED, NULL },
	{ "Q8_0", 32, 34, 0, PS_KIND_QUANTISED, NULL },
	{ "Q8_1", 32, 40, 0, PS_KIND_QUANTISED, NULL },
	{ "Q2_K", 256, 84, 0, PS_KIND_QUANTISED, NULL },
	{ "Q3_K", 256, 110, 0, PS_KIND_QUANTISED, NULL },
	{ "Q4_K", 256, 144, 0, PS_KIND_QUANTISED, NULL },
	{ "Q5_K", 256, 176, 0, PS_KIND_QUANTISED, NULL },
	{ "Q6_K", 256, 210, 0, PS_KIND_QUANTISED, NULL },
	{ "Q8_K", 256, 292, 0, PS_KIND_QUANTISED, NULL },
	{ "IQ2_XXS", 256, 66, 0, PS_KIND_QUANTISED, NULL },
	{ "IQ2_XS", 256, 74, 0, PS_KIND_QUANTISED, NULL },
	{ "IQ3_XXS", 256, 98, 0, PS_KIND_QUANTISED, NULL },
	{ "IQ1_S", 256, 50, 0, PS_KIND_QUANTISED, NULL },
	{ "IQ4_NL", 32, 18, 0, PS_KIND_QUANTISED, NULL },
	{ "IQ3_S", 256, 110, 0, PS_KIND_QUANTISED, NULL },
	{ "IQ2_S", 256, 82, 0, PS_KIND_QUANTISED, NULL },
	{ "IQ4_XS", 256, 136, 0, PS_KIND_QUANTISED, NULL },
	{ "IQ1_M", 256, 56, 0, PS_KIND_QUANTISED, NULL },
	{ "TQ1_0", 256, 54, 0, PS_KIND_QUANTISED, NULL },
	{ "TQ2_0", 256, 66, 0, PS_KIND_QUANTISED, NULL },
	{ "MXFP4", 32, 17, 0, PS_KIND_QUANTISED, NULL },
	{ "NVFP4", 64, 36, 0, PS_KIND_QUANTISED, NULL },
	{ "Q1_0", 128, 18, 0, PS_KIND_QUANTISED, NULL },
	{ "Q2_0", 64, 18, 0, PS_KIND_QUANTISED, NULL },
};

const struct ps_dtype *ps_dtype_named(const char *name)
{
	for (size_t i = 0; i < PS_COUNT(dtypes); i++)
		if (strcmp(dtypes[i].name, name) == 0)
			return &dtypes[i];
	return NULL;
}

const struct ps_dtype *ps_dtype_of_safetensors(const char *name)
{
	const struct ps_dtype *dtype = ps_dtype_named(name);

	if (!dtype || dtype->kind == PS_KIND_QUANTISED || strcmp(name, "C128") == 0)
		return NULL;
	return dtype;
}

const struct ps_dtype *ps_dtype_unknown(struct ps_arena *arena, const char *name)
{
	struct ps_dtype *dtype = ps_arena_take(arena, sizeof(*dtype));

	if (!dtype)
		return NULL;
	*dtype = (struct ps_dtype){ .name = ps_arena_copy(arena, name, strlen(name)),
				    .block_elements = 1 };
	return dtype->name ? dtype : NULL;
}

bool ps_dtype_bytes(const struct ps_dtype *dtype, uint64_t elements, uint64_t *bytes)
{
	return elements % dtype->block_elements == 0 &&
	       ps_multiply(elements / dtype->block_elements, dtype->block_bytes, bytes) &&
	       *bytes <= INT64_MAX;
}

int ps_dtype_reorder(const struct ps_dtype *dtype, bool big_endian, uint32_t *conversion)
{
	static const uint32_t swaps[] = { [2] = PINSTAGE_CONVERT_SWAP16,
					  [4] = PINSTAGE_CONVERT_SWAP32,
					  [8] = PINSTAGE_CONVERT_SWAP64 };
	bool foreign = big_endian != PS_HOST_IS_BIG_ENDIAN;

	if (foreign && !dtype->number_bytes)
		return ps_fail(
			ENOTSUP,
			"it is %s-endian, and the bytes of type %.200s cannot simply be swapped; "
			"convert the file, or load its range as bytes",
			big_endian ? "big" : "little", dtype->name);
	*conversion = foreign ? swaps[dtype->number_bytes] : PINSTAGE_CONVERT_NONE;
	return 0;
}
