/* SPDX-License-Identifier: MIT */
/* GGUF files as their writers make them. */
#include "support/tensor/catalogue.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void for_each_version_and_order(void (*run)(struct gguf *gguf))
{
	for (uint32_t i = 0; i < 4; i++) {
		size_t scope = scope_open();

		note_setup(i / 2 ? "version 3" : "version 2",
			   i % 2 ? "big-endian" : "little-endian");
		run(begin_gguf(2 + i / 2, i % 2));
		scope_close(scope);
	}
}

static struct pinstage_tensors *open_keys(struct gguf *gguf)
{
	return open_tensors(write_gguf(make_scratch_path(), gguf, NULL, 0));
}

static void load_every_type(struct gguf *gguf)
{
	struct tensor *all = own_memory((tensor_type_count + 3) * sizeof(*all));
	struct setup setup = make_setup(ONE_LANE);
	struct pinstage_tensors *tensors;
	uint64_t count = 0;

	all[count++] = SCALAR("scalar", "F32");
	all[count++] = TENSOR("empty", "F16", 0, 3);
	all[count++] = TENSOR("four axes", "I16", 2, 3, 4, 5);
	for (const struct tensor_type *type = tensor_types; type < tensor_types + tensor_type_count;
	     type++)
		if (type->gguf != NOT_IN_GGUF && (!gguf->big_endian || type->block_elements == 1))
			all[count++] = TENSOR(type->name, type->name, 3, 5 * type->block_elements);
	tensors = open_tensors(write_gguf(make_scratch_path(), gguf, all, count));
	CHECK_EQ(tensors_info(tensors).format, PINSTAGE_TENSORS_FORMAT_GGUF);
	check_loads(&setup, tensors, all, count);
}

TEST(gguf, every_type_has_its_shape_slowest_first_and_loads_in_the_machines_byte_order)
{
	on_the_host_only();
	for_each_version_and_order(load_every_type);
}

TEST(gguf, big_endian_blocks_are_listed_and_refused_by_a_load)
{
	struct tensor blocks = TENSOR("blocks", "Q8_0", 64);
	struct pinstage_tensors *tensors;
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	tensors = open_tensors(write_gguf(make_scratch_path(), begin_gguf(3, true), &blocks, 1));
	check_catalogue(tensors, &blocks, 1);
	FAILS(try_tensor_load(&setup, tensors, &TARGET(.buffer = make_guarded_buffer(68)), 1),
	      ENOTSUP);
	MENTIONS("blocks");
	MENTIONS("big-endian");
}

TEST(gguf, the_alignment_key_says_where_data_starts_and_may_repeat_but_not_disagree)
{
	static const uint64_t alignments[] = { 1, 8, 64, 4096 };
	struct tensor two[] = { TENSOR("a", "I8", 3), TENSOR("b", "F32", 5) };
	struct gguf *torn = begin_gguf(3, false);
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	for (size_t i = 0; i < 2 * COUNT(alignments); i++) {
		struct gguf *gguf = begin_gguf(3, i % 2);

		note_case("alignment %" PRIu64, gguf->alignment = alignments[i / 2]);
		gguf_pair(gguf, "general.alignment", GGUF_U32, gguf->alignment);
		gguf_pair(gguf, "general.alignment", GGUF_U32, gguf->alignment);
		check_loads(&setup, open_tensors(write_gguf(make_scratch_path(), gguf, two, 2)),
			    two, 2);
	}
	gguf_pair(torn, "general.alignment", GGUF_U32, 32);
	gguf_pair(torn, "general.alignment", GGUF_U32, 512);
	CHECK_REFUSED(write_gguf(make_scratch_path(), torn, two, 2), EBADMSG, "twice");
}

TEST(gguf, tensors_are_listed_by_offset_and_may_have_room_between_and_after_them)
{
	struct tensor two[] = { TENSOR("low", "F32", 2), TENSOR("high", "F32", 3) };
	struct gguf *gguf = begin_gguf(3, false);
	const char *path = make_scratch_path();

	on_the_host_only();
	gguf_entry(gguf, &two[1], 0, 128);
	gguf_entry(gguf, &two[0], 0, 0);
	write_blob(path, end_gguf(gguf, 200));
	for (uint64_t i = 0; i < 2; i++) {
		two[i].path = path;
		two[i].offset = gguf->blob->size - 200 + 128 * i;
		two[i].size = 8 + 4 * i;
	}
	check_catalogue(open_tensors(path), two, 2);
}

TEST(gguf, a_file_with_no_tensor_may_end_before_its_data_would_start)
{
	struct gguf *gguf = begin_gguf(3, false);

	on_the_host_only();
	check_catalogue(open_tensors(write_blob(make_scratch_path(), gguf->blob)), NULL, 0);
	gguf_key(gguf, "general.name", GGUF_STRING);
	gguf_string(gguf, "vocabulary");
	CHECK(gguf->blob->size % 32);
	check_metadata_string(open_tensors(write_blob(make_scratch_path(), gguf->blob)), 0,
			      "general.name", "vocabulary");
}

TEST(gguf, an_empty_tensor_lies_within_a_file_that_ends_before_its_data_would_start)
{
	struct gguf *gguf = begin_gguf(3, false);
	struct pinstage_tensor_info info;

	on_the_host_only();
	gguf_entry(gguf, &TENSOR("empty", "F32", 0, 3), 0, 0);
	CHECK(gguf->blob->size % 32);
	info = tensor_info(open_tensors(write_blob(make_scratch_path(), gguf->blob)), 0);
	CHECK_EQ(info.bytes, 0);
	CHECK_EQ(info.offset, gguf->blob->size);
}

/* The value, without the spaces that JSON allows. No string in it may have any. */
static const char *json_at(struct pinstage_tensors *tensors, uint64_t index)
{
	struct pinstage_metadata_info info = metadata_info(tensors, index);
	char *text = own_memory(info.value_bytes + 1), *to = text;

	CHECK_EQ(info.flags, PINSTAGE_METADATA_JSON);
	CHECK_EQ(info.value_bytes, strlen(info.value));
	for (const char *from = info.value; *from; from++)
		if (*from != ' ')
			*to++ = *from;
	return text;
}

static const struct {
	uint32_t type;
	uint64_t bits;
	const char *json;
} numbers[] = {
	{ GGUF_U8, 0xfe, "254" },
	{ GGUF_I8, 0x80, "-128" },
	{ GGUF_U16, 0xfe01, "65025" },
	{ GGUF_I16, 0xfe01, "-511" },
	{ GGUF_U32, 0xfffffe01, "4294966785" },
	{ GGUF_I32, 0x80000000, "-2147483648" },
	{ GGUF_U64, UINT64_MAX - 1, "18446744073709551614" },
	{ GGUF_I64, UINT64_C(1) << 63, "-9223372036854775808" },
	{ GGUF_F32, 0xbfc00000, "-1.5" },
	{ GGUF_F64, UINT64_C(0x4004000000000000), "2.5" },
	{ GGUF_BOOL, 0, "false" },
	{ GGUF_BOOL, 1, "true" },
};

static void render_numbers(struct gguf *gguf)
{
	struct pinstage_tensors *tensors;

	for (size_t i = 0; i < COUNT(numbers); i++) {
		gguf_pair(gguf, formatted("number.%zu", i), numbers[i].type, numbers[i].bits);
		gguf_key(gguf, formatted("array.%zu", i), GGUF_ARRAY);
		gguf_array(gguf, numbers[i].type, 2);
		gguf_number(gguf, numbers[i].type, numbers[i].bits);
		gguf_number(gguf, numbers[i].type, numbers[i].bits);
	}
	tensors = open_keys(gguf);
	CHECK_EQ(tensors_info(tensors).metadata_count, 2 * COUNT(numbers));
	for (size_t i = 0; i < COUNT(numbers); i++) {
		CHECK_TEXT(metadata_info(tensors, 2 * i).key, formatted("number.%zu", i));
		CHECK_TEXT(json_at(tensors, 2 * i), numbers[i].json);
		CHECK_TEXT(json_at(tensors, 2 * i + 1),
			   formatted("[%s,%s]", numbers[i].json, numbers[i].json));
	}
}

static void render_strings_and_nests(struct gguf *gguf)
{
	struct pinstage_tensors *tensors;

	gguf_key(gguf, "template", GGUF_STRING);
	gguf_string(gguf, "\"raw\"\n\xff");
	gguf_key(gguf, "nest", GGUF_ARRAY);
	gguf_array(gguf, GGUF_ARRAY, 3);
	gguf_array(gguf, GGUF_STRING, 2);
	gguf_string(gguf, "a");
	gguf_string(gguf, "");
	gguf_array(gguf, GGUF_F32, 0);
	gguf_array(gguf, GGUF_ARRAY, 1);
	gguf_array(gguf, GGUF_I16, 1);
	gguf_number(gguf, GGUF_I16, 0xffff);
	gguf_pair(gguf, "template", GGUF_U8, 1);
	gguf_pair(gguf, "epsilon", GGUF_F32, 0x3727c5ad);
	gguf_pair(gguf, "third", GGUF_F64, UINT64_C(0x3fd5555555555555));
	tensors = open_keys(gguf);
	CHECK_EQ(tensors_info(tensors).metadata_count, 4);
	check_metadata_string(tensors, 0, "template", "\"raw\"\n\xff");
	CHECK_TEXT(json_at(tensors, 1), "[[\"a\",\"\"],[],[[-1]]]");
	CHECK(strtof(json_at(tensors, 2), NULL) == 0x1.4f8b5ap-17F);
	CHECK(strtod(json_at(tensors, 3), NULL) == 0x1.5555555555555p-2);
}

TEST(gguf, metadata_of_every_type_is_exact_and_a_key_that_repeats_counts_the_first_time)
{
	on_the_host_only();
	for_each_version_and_order(render_numbers);
	for_each_version_and_order(render_strings_and_nests);
}

static void release_json(void *json)
{
	json_decref(json);
}

static json_t *parse_value(struct pinstage_tensors *tensors, uint64_t index)
{
	const char *text = metadata_info(tensors, index).value;
	json_t *json = json_loads(text, JSON_DECODE_ANY, NULL);

	if (!json)
		fail(HERE("a value"), "is not JSON: %s", text);
	return own(json, release_json);
}

/* Vocabularies hold single bytes, and halves of characters. */
TEST(gguf, any_token_and_any_float_make_valid_json)
{
	static const char *const sound[] = { "\"\\", "\n\033\x7f", "\xc3\xa9\xf0\x9f\x98\x80" };
	static const char *const broken[] = { "\xff", "\xe9\x87", "\xc0\x80", "\xed\xa0\x80",
					      "\xf4\x90\x80\x80" };
	struct gguf *gguf = begin_gguf(3, false);
	struct pinstage_tensors *tensors;
	json_t *tokens;

	on_the_host_only();
	gguf_key(gguf, "tokens", GGUF_ARRAY);
	gguf_array(gguf, GGUF_STRING, 150000);
	for (size_t i = 0; i < 150000; i++)
		gguf_string(gguf, i % 2 ? broken[i % COUNT(broken)] : sound[i % COUNT(sound)]);
	gguf_key(gguf, "scores", GGUF_ARRAY);
	gguf_array(gguf, GGUF_F32, 3);
	gguf_number(gguf, GGUF_F32, 0x7fc00000);
	gguf_number(gguf, GGUF_F32, 0xff800000);
	gguf_number(gguf, GGUF_F32, 1);
	gguf_pair(gguf, "infinity", GGUF_F64, UINT64_C(0x7ff) << 52);
	tensors = open_keys(gguf);
	tokens = parse_value(tensors, 0);
	CHECK_EQ(json_array_size(tokens), 150000);
	for (size_t i = 0; i < 150000; i += 2)
		CHECK_TEXT(json_string_value(json_array_get(tokens, i)), sound[i % COUNT(sound)]);
	CHECK_EQ(json_array_size(parse_value(tensors, 1)), 3);
	parse_value(tensors, 2);
}

static void render_what_json_lacks(struct gguf *gguf)
{
	struct pinstage_metadata_info info;
	struct pinstage_tensors *tensors;
	uint64_t start, end;

	gguf_key(gguf, "nest", GGUF_ARRAY);
	start = gguf->blob->size - 4;
	gguf_array(gguf, GGUF_ARRAY, 2);
	gguf_array(gguf, GGUF_STRING, 3);
	gguf_string(gguf, "a\xe9\x87");
	gguf_string(gguf, "?");
	gguf_number(gguf, GGUF_U64, 1);
	gguf_number(gguf, GGUF_U8, 0);
	gguf_array(gguf, GGUF_F32, 4);
	gguf_number(gguf, GGUF_F32, 0x7fc00123);
	gguf_number(gguf, GGUF_F32, 0xffc00000);
	gguf_number(gguf, GGUF_F32, 0xff800000);
	gguf_number(gguf, GGUF_F32, 0x80000000);
	end = gguf->blob->size;
	gguf_pair(gguf, "infinity", GGUF_F64, UINT64_C(0x7ff) << 52);
	tensors = open_keys(gguf);
	CHECK_TEXT(json_at(tensors, 0),
		   json_text("[[{`bytes`:`61e987`},`?`,`\\u0000`],"
			     "[{`float`:`nan`},{`float`:`-nan`},{`float`:`-inf`},-0.0]]"));
	CHECK_TEXT(json_at(tensors, 1), json_text("{`float`:`inf`}"));
	info = metadata_info(tensors, 0);
	CHECK_EQ(info.raw_big_endian, gguf->big_endian);
	CHECK_EQ(info.raw_bytes, end - start);
	CHECK_BYTES(info.raw, gguf->blob->bytes + start, end - start);
}

TEST(gguf, bytes_and_floats_that_json_lacks_are_exact)
{
	on_the_host_only();
	for_each_version_and_order(render_what_json_lacks);
}

static const char *write_part(const char *directory, uint64_t number, struct tensor *tensors,
			      uint64_t count)
{
	struct gguf *gguf = begin_gguf(3, false);

	if (number == 0) {
		gguf_key(gguf, "general.architecture", GGUF_STRING);
		gguf_string(gguf, "llama");
	}
	gguf_pair(gguf, "split.no", GGUF_U16, number);
	gguf_pair(gguf, "split.count", GGUF_U16, 3);
	gguf_pair(gguf, "split.tensors.count", GGUF_I32, 3);
	return write_gguf(formatted("%s/tiny-%05" PRIu64 "-of-00003.gguf", directory, number + 1),
			  gguf, tensors, count);
}

TEST(gguf, any_part_of_a_split_file_leads_to_all_and_a_missing_one_is_named)
{
	struct tensor all[] = { TENSOR("z", "Q4_K", 2, 256), TENSOR("y", "F32", 7),
				TENSOR("x", "F16", 3, 3) };
	const char *directory = make_scratch_path();
	const char *paths[] = { write_part(directory, 2, all + 2, 1),
				write_part(directory, 0, NULL, 0), write_part(directory, 1, all, 2),
				directory };
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	for (size_t i = 0; i <= COUNT(paths); i++) {
		struct pinstage_tensors *tensors;

		note_case("%s", i < COUNT(paths) ? paths[i] : "all parts");
		tensors = i < COUNT(paths) ? open_tensors(paths[i]) : open_all_tensors(paths, 3);
		check_loads(&setup, tensors, all, COUNT(all));
		CHECK_EQ(tensors_info(tensors).file_count, 3);
		CHECK_EQ(tensors_info(tensors).metadata_count, 4);
		check_metadata_string(tensors, 0, "general.architecture", "llama");
	}
	write_part(directory, 2, &SCALAR("y", "F32"), 1);
	FAILS(try_open(&paths[1], 1), EBADMSG);
	MENTIONS(paths[0]);
	CHECK_EQ(unlink(paths[0]), 0);
	FAILS(try_open(&paths[1], 1), ENOENT);
	MENTIONS("tiny-00003-of-00003.gguf");
}
