/* SPDX-License-Identifier: MIT */
/* The metadata of one Zarr array. The Python tests have arrays that zarr-python itself wrote. */
#include "support/harness/scope.h"
#include "support/tensor/catalogue.h"
#include "support/tensor/compressed.h"

#include <string.h>
#include <unistd.h>

#define BYTES "`bytes`"
#define PLAIN3(more) ZARR3("`uint8`", "0", BYTES, more)
#define CODEC(name, settings) "{`name`:`" name "`,`configuration`:{" settings "}}"
#define SHARDS(settings) CODEC("sharding_indexed", "`chunk_shape`:[1]," settings)
#define PLAIN_SHARDS "`codecs`:[`bytes`],`index_codecs`:[`bytes`]"

/* The two members of an expectation, from a literal that may hold NUL. */
#define LITERAL(bytes) bytes, sizeof(bytes) - 1

static const char *write_array(const char *metadata)
{
	bool is_version3 = strstr(metadata, "`node_type`");

	return write_key(make_scratch_path(), is_version3 ? "zarr.json" : ".zarray", metadata);
}

static void check_start(const struct setup *setup, const char *folder, const void *expected,
			uint64_t size)
{
	struct pinstage_tensors *tensors = open_tensors(folder);
	struct pinstage_tensor_target target =
		TARGET(.buffer = make_guarded_buffer(tensor_info(tensors, 0).bytes));

	CHECK_EQ(tensors_info(tensors).format, PINSTAGE_TENSORS_FORMAT_ZARR);
	OK(try_tensor_load(setup, tensors, &target, 1));
	CHECK_BUFFER(target.buffer, 0, expected, size);
}

TEST(zarr_array, every_spelling_of_a_fill_value_gives_its_bits)
{
	static const struct {
		const char *metadata, *dtype, *element;
		uint64_t size;
	} cases[] = {
		{ ZARR2("`<i4`", "null", ""), "I32", LITERAL("\0\0\0\0") },
		{ ZARR2("`>i2`", "-2", ""), "I16", LITERAL("\xfe\xff") },
		{ ZARR2("`<u2`", "258.0", ""), "U16", LITERAL("\2\1") },
		{ ZARR2("`|b1`", "1", ""), "BOOL", LITERAL("\1") },
		{ ZARR2("`<u8`", "18446744073709551614", ""), "U64",
		  LITERAL("\xfe\xff\xff\xff\xff\xff\xff\xff") },
		{ ZARR2("`>f4`", "NaN", ""), "F32", LITERAL("\0\0\xc0\x7f") },
		{ ZARR2("`<f4`", "-0.0", ""), "F32", LITERAL("\0\0\0\x80") },
		{ ZARR2("`<f4`", "1000000000000000000000", ""), "F32",
		  LITERAL("\x27\xd7\x58\x62") },
		{ ZARR2("`bfloat16`", "`NaN`", ""), "BF16", LITERAL("\xc0\x7f") },
		{ ZARR2("`|S3`", "`YWI=`", ""), "|S3", LITERAL("ab\0") },
		{ ZARR2("`>U3`", "`\\u00e9\\ud83d\\ude00`", ""), "<U3",
		  LITERAL("\xe9\0\0\0\0\xf6\1\0\0\0\0\0") },
		{ ZARR2("`<M8[s]`", "null", ""), "<M8[s]", LITERAL("\0\0\0\0\0\0\0\x80") },
		{ ZARR3("`bool`", "true", BYTES, ""), "BOOL", LITERAL("\1") },
		{ ZARR3("`int8`", "-128", BYTES, ""), "I8", LITERAL("\x80") },
		{ ZARR3("`float64`", "`-Infinity`", BYTES, ""), "F64",
		  LITERAL("\0\0\0\0\0\0\xf0\xff") },
		{ ZARR3("`float32`", "`0x7fc00123`", BYTES, ""), "F32", LITERAL("\x23\1\xc0\x7f") },
		{ ZARR3("`float16`", "0.1", BYTES, ""), "F16", LITERAL("\x66\x2e") },
		/* By way of the nearest F32 this would be a tie, and be rounded down. */
		{ ZARR3("`float16`", "1.00048828125001", BYTES, ""), "F16", LITERAL("\1\x3c") },
		{ ZARR3("`float8_e5m2`", "`NaN`", BYTES, ""), "F8_E5M2", LITERAL("\x7e") },
		{ ZARR3("`complex64`", "[1,`Infinity`]", BYTES, ""), "C64",
		  LITERAL("\0\0\x80\x3f\0\0\x80\x7f") },
		{ ZARR3("`r24`", "[1,2,255]", BYTES, ""), "|V3", LITERAL("\1\2\xff") },
		{ ZARR3(CODEC("numpy.timedelta64", "`unit`:`ms`,`scale_factor`:10"), "5", BYTES,
			""),
		  "<m8[10ms]", LITERAL("\5\0\0\0\0\0\0\0") },
	};
	struct setup setup = make_setup(ONE_LANE);

	on_the_host_only();
	for (size_t i = 0; i < COUNT(cases); i++) {
		const char *folder = write_array(cases[i].metadata);

		note_case("%s", cases[i].metadata);
		CHECK_TEXT(tensor_info(open_tensors(folder), 0).dtype, cases[i].dtype);
		check_start(&setup, folder, cases[i].element, cases[i].size);
	}
}

TEST(zarr_array, each_encoding_of_keys_finds_its_chunk)
{
	static const char *const cases[][3] = {
		{ "`default`", "[1,2]", "c/0/1" },
		{ CODEC("default", "`separator`:`.`"), "[1,2]", "c.0.1" },
		{ "{`name`:`v2`}", "[1,2]", "0.1" },
		{ CODEC("v2", "`separator`:`/`"), "[1,2]", "0/1" },
		{ "`default`", "[]", "c" },
		{ "`v2`", "[]", "0" },
	};
	struct setup setup = make_setup(ONE_LANE);

	on_the_host_only();
	for (size_t i = 0; i < COUNT(cases); i++) {
		bool is_scalar = strcmp(cases[i][1], "[]") == 0;
		const char *folder = write_array(formatted(
			"{`zarr_format`:3,`node_type`:`array`,`data_type`:`uint8`,`fill_value`:45,"
			"`codecs`:[`bytes`],`chunk_key_encoding`:%s,`shape`:%s,"
			"`chunk_grid`:" CODEC("regular", "`chunk_shape`:%s") "}",
			cases[i][0], cases[i][1], is_scalar ? "[]" : "[1,1]"));

		note_case("%s", cases[i][2]);
		check_start(&setup, write_key(folder, cases[i][2], "x"), is_scalar ? "x" : "-x",
			    is_scalar ? 1 : 2);
	}
}

/* TensorStore writes this. The inner chunks are 1 x 2 to the shard, and so 2 x 1 to the array. */
TEST(zarr_array, a_transpose_before_a_shard_turns_its_chunks_and_its_index)
{
	static const char *const chunks[] = { "ae", "im", "bf", "jn" };
	const char *folder = write_array(
		"{`zarr_format`:3,`node_type`:`array`,`data_type`:`uint8`,`fill_value`:0,"
		"`chunk_key_encoding`:`v2`,`shape`:[4,2],"
		"`chunk_grid`:" CODEC("regular", "`chunk_shape`:[4,2]") ",`codecs`:[" CODEC(
			"transpose",
			"`order`:[1,0]") "," CODEC("sharding_indexed",
						   "`chunk_shape`:[1,2],`index_location`:`start`,"
						   "`codecs`:[`bytes`],`index_codecs`:[" CODEC(
							   "bytes", "`endian`:`big`") "]") "]}");
	struct setup setup = make_setup(ONE_LANE);
	struct blob *shard = make_blob("");

	on_the_host_only();
	for (size_t i = 0; i < COUNT(chunks); i++) {
		put_number(shard, 16 * COUNT(chunks) + 2 * i, 8, true);
		put_number(shard, 2, 8, true);
	}
	for (size_t i = 0; i < COUNT(chunks); i++)
		put_text(shard, "%s", chunks[i]);
	write_blob(formatted("%s/0.0", folder), shard);
	check_start(&setup, folder, LITERAL("abefijmn"));
}

TEST(zarr_array, what_is_not_supported_is_refused_by_name)
{
	static const char *const cases[][2] = {
		{ ZARR2("`|O`", "0", ""), "'|O'" },
		{ ZARR2("[[`a`,`<i4`]]", "null", ""), "structured" },
		{ ZARR2("`<f16`", "0", ""), "'<f16'" },
		{ ZARR2("`|S2147483647`", "null", ""), "'|S2147483647'" },
		{ ZARR2("`<u2`", "0", ",`filters`:[{`id`:`bz2`}]"), "'bz2'" },
		{ ZARR2("`<f4`", "0", ",`filters`:[{`id`:`delta`,`dtype`:`<f4`}]"), "'delta'" },
		{ ZARR2("`<f4`", "0",
			",`filters`:[{`id`:`quantize`,`dtype`:`<f4`,`astype`:`<f2`}]"),
		  "'quantize'" },
		{ ZARR3("`string`", "``", "`vlen-utf8`", ""), "'string'" },
		{ ZARR3("`uint8`", "0", "`zfp`", ""), "'zfp'" },
		{ ZARR3("`uint8`", "0", BYTES ",`numcodecs.lzma`", ""), "'numcodecs.lzma'" },
		{ ZARR3("`uint8`", "0", SHARDS(PLAIN_SHARDS) ",`gzip`", ""),
		  "'gzip' is not supported on a whole shard" },
		{ ZARR3("`uint8`", "0",
			SHARDS("`index_codecs`:[`bytes`],`codecs`:[" SHARDS(PLAIN_SHARDS) "]"), ""),
		  "within a shard" },
		{ PLAIN3(",`storage_transformers`:[{`name`:`manifest`}]"), "'manifest'" },
		{ PLAIN3(",`offsets`:{`must_understand`:true}"), "'offsets'" },
		{ "{`zarr_format`:4,`node_type`:`array`}", "zarr_format is 4" },
	};

	on_the_host_only();
	for (size_t i = 0; i < COUNT(cases); i++) {
		note_case("%s", cases[i][0]);
		CHECK_REFUSED(write_array(cases[i][0]), ENOTSUP, cases[i][1]);
	}
	open_tensors(write_array(PLAIN3(",`hints`:{`must_understand`:false}")));
}

#define SIZED2(shape, chunks)                                                                 \
	"{`zarr_format`:2,`order`:`C`,`dtype`:`<u2`,`fill_value`:0,`compressor`:null,`shape`" \
	":" shape ",`chunks`:" chunks "}"

TEST(zarr_array, damaged_or_absurd_metadata_is_refused_with_its_cause)
{
	static const char *const cases[][2] = {
		{ "[]", "not a JSON object" },
		{ "<html>", "HTML" },
		{ "{`shape`:[1]}", "zarr_format" },
		{ "{`zarr_format`:2,`zarr_format`:2}", "repeats" },
		{ "{`zarr_format`:2,`shape`:[],`chunks`:[],`order`:`C`,`dtype`:`<f4`,`compressor`:"
		  "null}",
		  "no fill_value" },
		{ SIZED2("[-1]", "[1]"), "item 0 of its shape" },
		{ SIZED2("[18446744073709551616]", "[1]"), "item 0 of its shape" },
		{ SIZED2("[4,4]", "[4]"), "has 1 axes" },
		{ SIZED2("[4]", "[0]"), "size of 0" },
		{ SIZED2("[4294967296,4294967296]", "[1,1]"), "overflows" },
		{ ZARR2("`<u2`", "0", ",`dimension_separator`:`/../`"), "separator" },
		{ ZARR2("`|u1`", "256", ""), "fill_value" },
		{ ZARR2("`<u8`", "-1", ""), "fill_value" },
		{ ZARR2("`<i8`", "9223372036854775808", ""), "fill_value" },
		{ ZARR2("`<i4`", "`NaN`", ""), "fill_value" },
		{ ZARR2("`<i4`", "0.5", ""), "fill_value" },
		{ ZARR2("`|S1`", "`YWI=`", ""), "fill_value" },
		{ ZARR2("`<U1`", "`ab`", ""), "fill_value" },
		{ ZARR3("`float16`", "`0x10000`", BYTES, ""), "fill_value" },
		{ ZARR3("`uint8`", "0", "", ""), "lacks 'bytes'" },
		{ ZARR3("`uint16`", "0", CODEC("bytes", "`endian`:`middle`"), ""), "endian" },
		{ ZARR3("`uint8`", "0", CODEC("transpose", "`order`:[1]") "," BYTES, ""),
		  "transpose" },
		{ ZARR3("`uint8`", "0",
			CODEC("sharding_indexed", "`chunk_shape`:[3]," PLAIN_SHARDS), ""),
		  "shard" },
	};

	on_the_host_only();
	for (size_t i = 0; i < COUNT(cases); i++) {
		note_case("%s", cases[i][0]);
		CHECK_REFUSED(write_array(cases[i][0]), EBADMSG, cases[i][1]);
	}
	CHECK_REFUSED(write_array(""), ENODATA, "empty");
	CHECK_EQ(tensor_info(open_tensors(write_array(SIZED2("[0,3]", "[0,3]"))), 0).bytes, 0);
}

TEST(zarr_array, an_array_is_named_after_its_folder_however_the_path_is_spelt)
{
	const char *folder = write_key(make_named_path("ct.zarr"), "zarr.json", PLAIN3(""));
	const char *other = write_key(make_named_path("mri"), ".zarray", ZARR2("`|u1`", "0", ""));
	struct tensor tensor = TENSOR("w", "U8", 1);

	on_the_host_only();
	CHECK_EQ(index_of(open_tensors(formatted("%s//", folder)), "ct"), 0);
	CHECK_EQ(index_of(open_tensors(formatted("%s/zarr.json", folder)), "ct"), 0);
	CHECK_EQ(index_of(open_all_tensors(STRINGS(folder, other), 2), "mri"), 1);
	write_npy(make_scratch_path(), &tensor);
	FAILS(try_open(STRINGS(folder, tensor.path), 2), EINVAL);
	FAILS(try_open(STRINGS(tensor.path, folder), 2), EINVAL);
}

TEST(zarr_array, chunks_are_found_after_a_change_of_directory)
{
	const char *folder = write_key(write_array(PLAIN3("")), "c/0", "ab");
	struct pinstage_tensor_target target = TARGET(.buffer = make_guarded_buffer(2));
	struct setup setup = make_setup(ONE_LANE);
	struct pinstage_tensors *tensors;

	on_the_host_only();
	CHECK_EQ(chdir(folder), 0);
	tensors = open_tensors("zarr.json");
	CHECK_EQ(chdir("/"), 0);
	OK(try_tensor_load(&setup, tensors, &target, 1));
	CHECK_BUFFER(target.buffer, 0, "ab", 2);
}
