/* SPDX-License-Identifier: MIT */
#include "base/dtype.h"

#include "base/error.h"
#include "base/sized.h"

#include <pinstage/transfer.h>
#include <string.h>
#include <strings.h>

/* Q8_1 has the size that the gguf package gives it. ggml's is smaller, but ggml stores none. */
static const struct ps_dtype dtypes[] = {
	{ "BOOL", 1, 1, 1, PINSTAGE_DTYPE_BOOL, "bool" },
	{ "U8", 1, 1, 1, PINSTAGE_DTYPE_UNSIGNED, "uint8" },
	{ "I8", 1, 1, 1, PINSTAGE_DTYPE_SIGNED, "int8" },
	{ "U16", 1, 2, 2, PINSTAGE_DTYPE_UNSIGNED, "uint16" },
	{ "I16", 1, 2, 2, PINSTAGE_DTYPE_SIGNED, "int16" },
	{ "U32", 1, 4, 4, PINSTAGE_DTYPE_UNSIGNED, "uint32" },
	{ "I32", 1, 4, 4, PINSTAGE_DTYPE_SIGNED, "int32" },
	{ "U64", 1, 8, 8, PINSTAGE_DTYPE_UNSIGNED, "uint64" },
	{ "I64", 1, 8, 8, PINSTAGE_DTYPE_SIGNED, "int64" },
	{ "F16", 1, 2, 2, PINSTAGE_DTYPE_FLOAT, "float16" },
	{ "BF16", 1, 2, 2, PINSTAGE_DTYPE_FLOAT, "bfloat16" },
	{ "F32", 1, 4, 4, PINSTAGE_DTYPE_FLOAT, "float32" },
	{ "F64", 1, 8, 8, PINSTAGE_DTYPE_FLOAT, "float64" },
	{ "C64", 1, 8, 4, PINSTAGE_DTYPE_COMPLEX, "complex64" },
	{ "C128", 1, 16, 8, PINSTAGE_DTYPE_COMPLEX, "complex128" },
	{ "F8_E4M3", 1, 1, 1, PINSTAGE_DTYPE_FLOAT, "float8_e4m3fn" },
	{ "F8_E4M3FNUZ", 1, 1, 1, PINSTAGE_DTYPE_FLOAT, "float8_e4m3fnuz" },
	{ "F8_E5M2", 1, 1, 1, PINSTAGE_DTYPE_FLOAT, "float8_e5m2" },
	{ "F8_E5M2FNUZ", 1, 1, 1, PINSTAGE_DTYPE_FLOAT, "float8_e5m2fnuz" },
	{ "F8_E8M0", 1, 1, 1, PINSTAGE_DTYPE_FLOAT, "float8_e8m0fnu" },
	{ "F6_E2M3", 4, 3, 1, PINSTAGE_DTYPE_FLOAT, NULL },
	{ "F6_E3M2", 4, 3, 1, PINSTAGE_DTYPE_FLOAT, NULL },
	{ "F4", 2, 1, 1, PINSTAGE_DTYPE_FLOAT, "float4_e2m1fn_x2" },
	{ "Q4_0", 32, 18, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "Q4_1", 32, 20, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "Q5_0", 32, 22, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "Q5_1", 32, 24, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "Q8_0", 32, 34, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "Q8_1", 32, 40, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "Q2_K", 256, 84, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "Q3_K", 256, 110, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "Q4_K", 256, 144, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "Q5_K", 256, 176, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "Q6_K", 256, 210, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "Q8_K", 256, 292, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "IQ2_XXS", 256, 66, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "IQ2_XS", 256, 74, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "IQ3_XXS", 256, 98, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "IQ1_S", 256, 50, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "IQ4_NL", 32, 18, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "IQ3_S", 256, 110, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "IQ2_S", 256, 82, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "IQ4_XS", 256, 136, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "IQ1_M", 256, 56, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "TQ1_0", 256, 54, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "TQ2_0", 256, 66, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "MXFP4", 32, 17, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "NVFP4", 64, 36, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "Q1_0", 128, 18, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
	{ "Q2_0", 64, 18, 0, PINSTAGE_DTYPE_QUANTISED, NULL },
};

const struct ps_dtype *ps_dtype_named(const char *name)
{
	for (size_t i = 0; i < PS_COUNT(dtypes); i++)
		if (strcmp(dtypes[i].name, name) == 0)
			return &dtypes[i];
	return NULL;
}

static bool is_in_safetensors(const struct ps_dtype *dtype)
{
	return dtype->kind != PINSTAGE_DTYPE_QUANTISED && strcmp(dtype->name, "C128") != 0;
}

const struct ps_dtype *ps_dtype_of_safetensors(const char *name)
{
	const struct ps_dtype *dtype = ps_dtype_named(name);

	return dtype && is_in_safetensors(dtype) ? dtype : NULL;
}

int ps_dtype_find(const char *name, const struct ps_dtype **found)
{
	if (!name)
		return ps_fail_null("the name of the type");
	for (const struct ps_dtype *dtype = dtypes; dtype < dtypes + PS_COUNT(dtypes); dtype++) {
		if (strcasecmp(dtype->name, name) == 0 ||
		    (dtype->array_name && strcasecmp(dtype->array_name, name) == 0)) {
			*found = dtype;
			return 0;
		}
	}
	return ps_fail(ENOENT, "there is no type '%.200s'; use a name such as F32 or float32",
		       name);
}

static int export_dtype(const struct ps_dtype *dtype, struct pinstage_dtype_info *info)
{
	struct pinstage_dtype_info ours = {
		.name = dtype->name,
		.array_name = dtype->array_name,
		.block_elements = dtype->block_elements,
		.block_bytes = dtype->block_bytes,
		.number_bytes = dtype->number_bytes,
		.kind = dtype->kind,
		.flags = is_in_safetensors(dtype) ? PINSTAGE_DTYPE_IN_SAFETENSORS : 0,
	};

	return ps_sized_export(info, &ours, PS_SIZED(dtype_info));
}

int pinstage_dtype_query(const char *name, struct pinstage_dtype_info *info)
{
	const struct ps_dtype *dtype;
	int err = ps_dtype_find(name, &dtype);

	return err ? err : export_dtype(dtype, info);
}

int pinstage_dtype_query_nth(uint64_t index, struct pinstage_dtype_info *info)
{
	int err = ps_check_index(index, PS_COUNT(dtypes), "type");

	return err ? err : export_dtype(&dtypes[index], info);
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
