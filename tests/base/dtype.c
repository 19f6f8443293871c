/* SPDX-License-Identifier: MIT */
/* The table of types, through its public functions. */
#include "support/harness/check.h"

#include <pinstage.h>
#include <string.h>

TEST(dtype, a_type_is_found_by_either_name_in_either_case)
{
	static const struct {
		const char *asked, *name;
		uint64_t block_elements, block_bytes;
		uint32_t number_bytes, kind;
		bool in_safetensors;
	} cases[] = {
		{ "bfloat16", "BF16", 1, 2, 2, PINSTAGE_DTYPE_FLOAT, true },
		{ "float8_e4m3fn", "F8_E4M3", 1, 1, 1, PINSTAGE_DTYPE_FLOAT, true },
		{ "i64", "I64", 1, 8, 8, PINSTAGE_DTYPE_SIGNED, true },
		{ "UINT16", "U16", 1, 2, 2, PINSTAGE_DTYPE_UNSIGNED, true },
		{ "bool", "BOOL", 1, 1, 1, PINSTAGE_DTYPE_BOOL, true },
		{ "complex128", "C128", 1, 16, 8, PINSTAGE_DTYPE_COMPLEX, false },
		{ "F6_E2M3", "F6_E2M3", 4, 3, 1, PINSTAGE_DTYPE_FLOAT, true },
		{ "Q4_K", "Q4_K", 256, 144, 0, PINSTAGE_DTYPE_QUANTISED, false },
	};
	struct pinstage_dtype_info info = SIZED(pinstage_dtype_info);

	for (size_t i = 0; i < COUNT(cases); i++) {
		note_case("%s", cases[i].asked);
		OK(pinstage_dtype_query(cases[i].asked, &info));
		CHECK(strcmp(info.name, cases[i].name) == 0);
		CHECK_EQ(info.block_elements, cases[i].block_elements);
		CHECK_EQ(info.block_bytes, cases[i].block_bytes);
		CHECK_EQ(info.number_bytes, cases[i].number_bytes);
		CHECK_EQ(info.kind, cases[i].kind);
		CHECK_EQ(info.flags, cases[i].in_safetensors ? PINSTAGE_DTYPE_IN_SAFETENSORS : 0);
	}
}

TEST(dtype, each_listed_type_is_the_one_that_its_names_find)
{
	struct pinstage_dtype_info listed = SIZED(pinstage_dtype_info), found = listed;
	uint64_t count = 0;

	for (; pinstage_dtype_query_nth(count, &listed) == 0; count++) {
		OK(pinstage_dtype_query(listed.name, &found));
		CHECK_BYTES(&found, &listed, sizeof(listed));
		if (listed.array_name)
			OK(pinstage_dtype_query(listed.array_name, &found));
		CHECK_BYTES(&found, &listed, sizeof(listed));
	}
	CHECK_LE(22, count); /* the types of safetensors alone */
	FAILS(pinstage_dtype_query_nth(count, &listed), ERANGE);
}

TEST(dtype, an_unknown_name_and_null_are_refused)
{
	struct pinstage_dtype_info info = SIZED(pinstage_dtype_info);

	FAILS(pinstage_dtype_query("float24", &info), ENOENT);
	MENTIONS("float24");
	FAILS(pinstage_dtype_query(NULL, &info), EINVAL);
	FAILS(pinstage_dtype_query("F32", NULL), EINVAL);
	FAILS(pinstage_dtype_query_nth(0, NULL), EINVAL);
}
