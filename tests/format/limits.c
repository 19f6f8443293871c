/* SPDX-License-Identifier: MIT */
/* Headers as large as people bring, and those that are built to exhaust memory or the stack. */
#include "support/tensor/catalogue.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

#define MOST_HEADER_BYTES (200 * UINT64_C(1000000))
#define MOST_TENSORS 4194304
#define MOST_DEPTH 32
#define MOST_ITEMS 65536
#define MOST_KEYS 1048576

/* Leaves a scalar's entry open, two deep, for one more member. */
#define ENTRY_START "{\"w\":{\"dtype\":\"U8\",\"shape\":[],\"data_offsets\":[0,1],\"more\":"

static uint64_t peak_resident_bytes(void)
{
	struct rusage usage;

	CHECK_EQ(getrusage(RUSAGE_SELF, &usage), 0);
	return (uint64_t)usage.ru_maxrss * KIB;
}

static const char *write_json(const struct blob *json, bool as_index)
{
	return write_blob(make_scratch_path(), as_index ? json : frame_safetensors(json->bytes, 1));
}

/* Jansson would take more than a gigabyte for each. The peak includes the test's own copies. */
TEST(limits, seven_million_empty_objects_are_refused_with_little_memory)
{
	static const char *const starts[] = { ENTRY_START "[", "{\"__metadata__\":{\"a\":[",
					      "{\"weight_map\":{\"a\":[" };
	const uint64_t before = peak_resident_bytes();

	on_the_host_only();
	for (size_t i = 0; i < COUNT(starts); i++) {
		size_t scope = scope_open();
		struct blob *json = make_blob(starts[i]);

		note_case("%s", starts[i]);
		put_repeated(json, "{},", 7000000);
		put_text(json, "{}]}}");
		CHECK_REFUSED(write_json(json, i == 2), EFBIG, "");
		CHECK_LE(peak_resident_bytes() - before, 256 * MIB);
		scope_close(scope);
	}
}

static const char *write_nest(const char *start, uint64_t depth, bool as_index)
{
	struct blob *json = make_blob(start);

	put_repeated(json, "[", depth - 2);
	put_repeated(json, "]", depth - 2);
	put_text(json, "}}");
	return write_json(json, as_index);
}

TEST(limits, nesting_is_bounded_in_every_format)
{
	struct gguf *gguf = begin_gguf(3, false);
	struct blob *header = make_blob("{'descr': ");

	on_the_host_only();
	CHECK_EQ(tensors_info(open_tensors(write_nest(ENTRY_START, MOST_DEPTH, false))).count, 1);
	CHECK_REFUSED(write_nest(ENTRY_START, MOST_DEPTH + 1, false), EFBIG, "32");
	CHECK_REFUSED(write_nest(ENTRY_START, 1000000, false), EFBIG, "32");
	CHECK_REFUSED(write_nest("{\"metadata\":{\"a\":", 1000000, true), EFBIG, "32");

	put_repeated(header, "[('a', ", 200000);
	put_text(header, "'<f4'");
	put_repeated(header, ")]", 200000);
	put_text(header, ", 'fortran_order': False, 'shape': ()}");
	CHECK_REFUSED(write_blob(make_scratch_path(), frame_npy(2, header->bytes, 4)), EFBIG, "");

	gguf_key(gguf, "nest", GGUF_ARRAY);
	for (int depth = 0; depth < 200000; depth++)
		gguf_array(gguf, GGUF_ARRAY, 1);
	gguf_array(gguf, GGUF_U8, 0);
	CHECK_REFUSED(write_blob(make_scratch_path(), gguf->blob), EFBIG, "");
}

static const char *write_items(const char *item, uint64_t count)
{
	struct blob *json = make_blob(ENTRY_START "[");

	put_repeated(json, formatted("%s,", item), count - 1);
	put_text(json, "%s]}}", item);
	return write_json(json, false);
}

TEST(limits, the_items_and_keys_of_one_member_are_bounded_and_those_in_strings_do_not_count)
{
	struct blob *json = make_blob("{\"__metadata__\":{");

	on_the_host_only();
	CHECK_EQ(tensors_info(open_tensors(write_items("0", MOST_ITEMS - 8))).count, 1);
	CHECK_REFUSED(write_items("0", MOST_ITEMS + 1), EFBIG, "");
	CHECK_REFUSED(write_items("\"\"", MOST_ITEMS + 1), EFBIG, "");
	for (uint64_t i = 0; i < MOST_KEYS; i++)
		put_text(json, "\"%" PRIx64 "\":\"\",", i);
	put_text(json, "\"last\":\"\"}}");
	CHECK_REFUSED(write_json(json, false), EFBIG, "");

	json = make_blob("{\"weight_mapping\":{");
	for (uint64_t i = 0; i < MOST_ITEMS; i++)
		put_text(json, "\"%" PRIx64 "\":\"\",", i);
	put_text(json, "\"last\":\"\"}}");
	CHECK_REFUSED(write_json(json, true), EFBIG, "65536");

	json = make_blob("{\"__metadata__\":{");
	for (uint64_t i = 0; i < MOST_ITEMS; i++)
		put_text(json, "\"%" PRIx64 "\":\"\",", i);
	put_text(json, "\"last\":\"\"},"
		       "\"w\":{\"dtype\":\"U8\",\"shape\":[],\"data_offsets\":[0,1]}}");
	CHECK_EQ(tensors_info(open_tensors(write_json(json, false))).metadata_count,
		 MOST_ITEMS + 1);

	json = make_blob(ENTRY_START "\"");
	put_repeated(json, "[{\\\":,", 2 * MOST_ITEMS);
	put_text(json, "\\\\\"}}");
	CHECK_EQ(tensors_info(open_tensors(write_json(json, false))).count, 1);
}

static const char *write_rank(const char *format, uint32_t rank)
{
	const char *path = make_scratch_path();
	struct gguf *gguf = begin_gguf(3, false);
	struct blob *ones = make_blob("1");

	put_repeated(ones, ",1", rank - 1);
	if (*format == 's')
		return write_json(make_blob(json_text(formatted(
					  "{`w`:{`dtype`:`I8`,`shape`:[%s],`data_offsets`:[0,1]}}",
					  ones->bytes))),
				  false);
	if (*format == 'n')
		return write_blob(
			path,
			frame_npy(1,
				  formatted("{'descr':'i1','fortran_order':False,'shape':(%s)}",
					    ones->bytes),
				  1));
	set_number(gguf->blob, GGUF_TENSOR_COUNT_AT, 1, 8, false);
	gguf_string(gguf, "w");
	gguf_number(gguf, GGUF_U32, rank);
	while (rank--)
		gguf_number(gguf, GGUF_U64, 1);
	gguf_number(gguf, GGUF_U32, (uint64_t)type_named("I8")->gguf);
	gguf_number(gguf, GGUF_U64, 0);
	return write_blob(path, end_gguf(gguf, 1));
}

TEST(limits, a_tensor_has_at_most_64_axes)
{
	static const char *const formats[] = { "safetensors", "npy", "gguf" };
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	for (size_t i = 0; i < COUNT(formats); i++) {
		struct pinstage_tensor_target target = TARGET(.buffer = make_guarded_buffer(1));
		struct pinstage_tensors *tensors;
		const char *path;

		note_case("%s", formats[i]);
		tensors = open_tensors(path = write_rank(formats[i], PINSTAGE_TENSOR_MAX_RANK));
		CHECK_EQ(tensor_info(tensors, 0).rank, PINSTAGE_TENSOR_MAX_RANK);
		OK(try_tensor_load(&setup, tensors, &target, 1));
		CHECK_BUFFER(target.buffer, 0,
			     read_blob(path)->bytes + tensor_info(tensors, 0).offset, 1);
		CHECK_REFUSED(write_rank(formats[i], PINSTAGE_TENSOR_MAX_RANK + 1), EFBIG, "64");
	}
}

/* The rest of the file is a hole. */
static const char *write_start(const struct blob *start)
{
	const char *path = write_blob(make_scratch_path(), start);

	CHECK_EQ(truncate(path, GIB), 0);
	return path;
}

TEST(limits, a_header_or_a_count_of_tensors_above_the_limit_is_refused)
{
	struct blob *safetensors = frame_safetensors("{\"", 0), *npy = frame_npy(2, "{'", 0);
	struct gguf *many = begin_gguf(3, false), *large = begin_gguf(3, false);

	on_the_host_only();
	set_number(safetensors, 0, MOST_HEADER_BYTES + 1, 8, false);
	CHECK_REFUSED(write_start(safetensors), EFBIG, "header");
	set_number(npy, 8, MOST_HEADER_BYTES + 1, 4, false);
	CHECK_REFUSED(write_start(npy), EFBIG, "header");
	CHECK_REFUSED(write_start(make_blob("{\"weight_map\":{")), EFBIG, "");
	gguf_key(large, "text", GGUF_STRING);
	gguf_number(large, GGUF_U64, MOST_HEADER_BYTES);
	CHECK_REFUSED(write_start(large->blob), EFBIG, "header");
	set_number(many->blob, GGUF_TENSOR_COUNT_AT, MOST_TENSORS + 1, 8, false);
	CHECK_REFUSED(write_start(many->blob), EFBIG, "tensors");
}

TEST(limits, a_header_of_100_megabytes_opens)
{
	struct blob *header = make_blob(ENTRY_START "0}}");

	on_the_host_only();
	put_repeated(header, "          ", 10000000);
	CHECK_EQ(tensor_info(open_tensors(write_json(header, false)), 0).offset, 8 + header->size);
}

TEST(limits, an_index_and_a_shard_with_as_many_tensors_as_the_largest_model_open)
{
	const uint64_t count = 222747;
	struct blob *index = make_blob("{\"weight_map\":{");
	const char *path = make_named_path("s");
	struct tensor *all;

	on_the_host_only();
	write_safetensors(path, all = make_tiny_tensors("U8", count), count, NULL);
	for (uint64_t i = 0; i < count; i++)
		put_text(index, "\"%s\":\"s\"%s", all[i].name, i + 1 < count ? "," : "}}");
	check_catalogue(open_tensors(write_blob(path_beside(path, "index"), index)), all, count);
}

TEST(limits, a_million_tensors_open)
{
	const uint64_t count = 1000000;
	struct gguf *gguf = begin_gguf(3, false);
	struct tensor *all;

	on_the_host_only();
	gguf_pair(gguf, "general.alignment", GGUF_U32, gguf->alignment = 8);
	all = make_tiny_tensors("I8", count);
	check_catalogue(open_tensors(write_gguf(make_scratch_path(), gguf, all, count)), all,
			count);
}
