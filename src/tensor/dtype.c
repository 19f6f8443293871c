/* SPDX-License-Identifier: MIT */
#include "tensor/dtype.h"

#include "base/error.h"

#include <string.h>

static const struct ps_dtype safetensors_types[] = {
	{ "BF16", 1, 2, 2 },	    { "F16", 1, 2, 2 },	    { "F32", 1, 4, 4 },
	{ "F64", 1, 8, 8 },	    { "C64", 1, 8, 4 },	    { "BOOL", 1, 1, 1 },
	{ "U8", 1, 1, 1 },	    { "I8", 1, 1, 1 },	    { "U16", 1, 2, 2 },
	{ "I16", 1, 2, 2 },	    { "U32", 1, 4, 4 },	    { "I32", 1, 4, 4 },
	{ "U64", 1, 8, 8 },	    { "I64", 1, 8, 8 },	    { "F8_E4M3", 1, 1, 1 },
	{ "F8_E4M3FNUZ", 1, 1, 1 }, { "F8_E5M2", 1, 1, 1 }, { "F8_E5M2FNUZ", 1, 1, 1 },
	{ "F8_E8M0", 1, 1, 1 },	    { "F6_E2M3", 4, 3, 1 }, { "F6_E3M2", 4, 3, 1 },
	{ "F4", 2, 1, 1 },
};

/* Q8_1 has the size that the gguf package gives it. ggml's is smaller, but ggml stores none. */
static const struct ps_dtype gguf_types[] = {
	[0] = { "F32", 1, 4, 4 },	  [1] = { "F16", 1, 2, 2 },
	[2] = { "Q4_0", 32, 18, 0 },	  [3] = { "Q4_1", 32, 20, 0 },
	[6] = { "Q5_0", 32, 22, 0 },	  [7] = { "Q5_1", 32, 24, 0 },
	[8] = { "Q8_0", 32, 34, 0 },	  [9] = { "Q8_1", 32, 40, 0 },
	[10] = { "Q2_K", 256, 84, 0 },	  [11] = { "Q3_K", 256, 110, 0 },
	[12] = { "Q4_K", 256, 144, 0 },	  [13] = { "Q5_K", 256, 176, 0 },
	[14] = { "Q6_K", 256, 210, 0 },	  [15] = { "Q8_K", 256, 292, 0 },
	[16] = { "IQ2_XXS", 256, 66, 0 }, [17] = { "IQ2_XS", 256, 74, 0 },
	[18] = { "IQ3_XXS", 256, 98, 0 }, [19] = { "IQ1_S", 256, 50, 0 },
	[20] = { "IQ4_NL", 32, 18, 0 },	  [21] = { "IQ3_S", 256, 110, 0 },
	[22] = { "IQ2_S", 256, 82, 0 },	  [23] = { "IQ4_XS", 256, 136, 0 },
	[24] = { "I8", 1, 1, 1 },	  [25] = { "I16", 1, 2, 2 },
	[26] = { "I32", 1, 4, 4 },	  [27] = { "I64", 1, 8, 8 },
	[28] = { "F64", 1, 8, 8 },	  [29] = { "IQ1_M", 256, 56, 0 },
	[30] = { "BF16", 1, 2, 2 },	  [34] = { "TQ1_0", 256, 54, 0 },
	[35] = { "TQ2_0", 256, 66, 0 },	  [39] = { "MXFP4", 32, 17, 0 },
	[40] = { "NVFP4", 64, 36, 0 },	  [41] = { "Q1_0", 128, 18, 0 },
	[42] = { "Q2_0", 64, 18, 0 },
};

const struct ps_dtype *ps_dtype_of_safetensors(const char *name)
{
	for (size_t i = 0; i < PS_COUNT(safetensors_types); i++)
		if (strcmp(safetensors_types[i].name, name) == 0)
			return &safetensors_types[i];
	return NULL;
}

const struct ps_dtype *ps_dtype_of_gguf(uint64_t number)
{
	return number < PS_COUNT(gguf_types) && gguf_types[number].name ? &gguf_types[number]
									: NULL;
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
