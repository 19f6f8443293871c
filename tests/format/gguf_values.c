/* SPDX-License-Identifier: MIT */
/* Metadata as C's own types. */
#include "support/tensor/catalogue.h"

static struct pinstage_value get_value(const struct pinstage_tensors *tensors, const char *key,
				       uint32_t type, uint32_t element_type, uint64_t count)
{
	struct pinstage_value value;

	note_case("%s", key);
	OK(pinstage_tensors_get_value(tensors, key, &value));
	CHECK_EQ(value.type, type);
	CHECK_EQ(value.element_type, element_type);
	CHECK_EQ(value.count, count);
	return value;
}

#define NUMBER(tensors, key, name, type) \
	(*(const type *)get_value(tensors, key, name, name, 1).data)

static const char *write_values(bool big_endian)
{
	struct gguf *gguf = begin_gguf(3, big_endian);

	gguf_pair(gguf, "i8", GGUF_I8, 0xfe);
	gguf_pair(gguf, "u32", GGUF_U32, 0x01020304);
	gguf_pair(gguf, "i64", GGUF_I64, (uint64_t)-1234567890123);
	gguf_pair(gguf, "bool", GGUF_BOOL, 7);
	gguf_key(gguf, "name", GGUF_STRING);
	gguf_string(gguf, "tiny");
	gguf_key(gguf, "scores", GGUF_ARRAY);
	gguf_array(gguf, GGUF_F32, 2);
	gguf_number(gguf, GGUF_F32, 0x3fc00000);
	gguf_number(gguf, GGUF_F32, 0xc0000000);
	gguf_key(gguf, "nest", GGUF_ARRAY);
	gguf_array(gguf, GGUF_ARRAY, 3);
	gguf_array(gguf, GGUF_STRING, 2);
	gguf_string(gguf, "");
	gguf_string(gguf, "\xe9\x87");
	gguf_array(gguf, GGUF_STRING, 0);
	gguf_array(gguf, GGUF_U16, 1);
	gguf_number(gguf, GGUF_U16, 0x0102);
	return write_gguf(make_scratch_path(), gguf, NULL, 0);
}

static void check_nest(const struct pinstage_value *arrays)
{
	const struct pinstage_value *strings = arrays[0].data;

	CHECK(arrays[0].element_type == PINSTAGE_VALUE_STRING && arrays[0].count == 2);
	CHECK(strings[0].count == 0 && strings[1].count == 2);
	CHECK_TEXT(strings[0].data, "");
	CHECK_TEXT(strings[1].data, "\xe9\x87");
	CHECK_EQ(arrays[1].count, 0);
	CHECK(arrays[2].type == PINSTAGE_VALUE_ARRAY &&
	      arrays[2].element_type == PINSTAGE_VALUE_U16);
	CHECK_EQ(*(const uint16_t *)arrays[2].data, 0x0102);
}

TEST(gguf, a_value_has_its_own_type_in_the_byte_order_of_the_machine)
{
	on_the_host_only();
	for (int big_endian = 0; big_endian < 2; big_endian++) {
		const struct pinstage_tensors *tensors = open_tensors(write_values(big_endian));
		const float *scores =
			get_value(tensors, "scores", PINSTAGE_VALUE_ARRAY, PINSTAGE_VALUE_F32, 2)
				.data;

		CHECK(scores[0] == 1.5F && scores[1] == -2.0F);
		CHECK(get_value(tensors, "scores", PINSTAGE_VALUE_ARRAY, PINSTAGE_VALUE_F32, 2)
			      .data == scores);
		CHECK(NUMBER(tensors, "i8", PINSTAGE_VALUE_I8, int8_t) == -2);
		CHECK_EQ(NUMBER(tensors, "u32", PINSTAGE_VALUE_U32, uint32_t), 0x01020304);
		CHECK_EQ(NUMBER(tensors, "i64", PINSTAGE_VALUE_I64, int64_t), -1234567890123);
		CHECK_EQ(NUMBER(tensors, "bool", PINSTAGE_VALUE_BOOL, uint8_t), 1);
		CHECK_TEXT(
			get_value(tensors, "name", PINSTAGE_VALUE_STRING, PINSTAGE_VALUE_STRING, 4)
				.data,
			"tiny");
		check_nest(get_value(tensors, "nest", PINSTAGE_VALUE_ARRAY, PINSTAGE_VALUE_ARRAY, 3)
				   .data);
	}
}

TEST(safetensors, a_value_is_a_string_and_a_missing_key_is_an_error)
{
	const struct pinstage_tensors *tensors;
	struct pinstage_value value;

	on_the_host_only();
	tensors = open_tensors(
		write_safetensors(make_scratch_path(), &SCALAR("w", "U8"), 1, "{`format`:`pt`}"));
	CHECK_TEXT(
		get_value(tensors, "format", PINSTAGE_VALUE_STRING, PINSTAGE_VALUE_STRING, 2).data,
		"pt");
	FAILS(pinstage_tensors_get_value(tensors, "other", &value), ENOENT);
	FAILS(pinstage_tensors_get_value(tensors, "format", NULL), EINVAL);
}
