/* SPDX-License-Identifier: MIT */
/* safetensors files as their writers make them. */
#include "support/tensor/catalogue.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static struct pinstage_tensors *open_header(const char *header, uint64_t data_bytes)
{
	return open_tensors(
		write_blob(make_scratch_path(), frame_safetensors(json_text(header), data_bytes)));
}

TEST(safetensors, every_type_is_listed_by_offset_with_its_shape_and_loads)
{
	struct tensor *all = own_memory(tensor_type_count * sizeof(*all));
	struct pinstage_tensors *tensors;
	struct setup setup;
	uint64_t count = 0;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	for (size_t i = 0; i < tensor_type_count; i++)
		if (tensor_types[i].in_safetensors)
			all[count++] = TENSOR(tensor_types[i].name, tensor_types[i].name, 3, 5, 4);
	tensors = open_tensors(write_safetensors(make_scratch_path(), all, count, NULL));
	CHECK_EQ(tensors_info(tensors).format, PINSTAGE_TENSORS_FORMAT_SAFETENSORS);
	CHECK_EQ(tensors_info(tensors).file_count, 1);
	CHECK_EQ(tensors_info(tensors).metadata_count, 0);
	check_loads(&setup, tensors, all, count);
}

TEST(safetensors, scalars_empty_tensors_and_files_with_no_tensor_load)
{
	struct tensor odd[] = {
		TENSOR("first", "F32", 0),	SCALAR("scalar", "F64"),
		TENSOR("none", "I16", 3, 0, 5), TENSOR("ones", "U8", 1, 1, 1, 1, 1, 1),
		TENSOR("nibbles", "F4", 2, 3),	TENSOR("last", "BF16", UINT64_C(1) << 40, 0),
	};
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	check_loads(&setup,
		    open_tensors(write_safetensors(make_scratch_path(), odd, COUNT(odd), NULL)),
		    odd, COUNT(odd));
	check_loads(&setup, open_header("{}", 0), NULL, 0);
	check_loads(&setup, open_header("{}      ", 0), NULL, 0);
	check_loads(&setup, open_header("{`__metadata__`:{`format`:`pt`}}", 0), NULL, 0);
}

TEST(safetensors, any_spelling_of_the_json_is_understood)
{
	static const char *const headers[] = {
		"{`w`:{`dtype`:`I16`,`shape`:[2,3],`data_offsets`:[0,12]}}       ",
		"{`w`:{`data_offsets`:[0,12],`shape`:[2,3],`dtype`:`I16`}}",
		/* NOLINTNEXTLINE(bugprone-suspicious-missing-comma) */
		"{\n\t`w` : {\r\n `dtype` : `I16` , `shape` : [ 2 , 3 ] , `data_offsets`: [0, "
		"12]\n}\n}\n",
		" {`w`:{`dtype`:`I16`,`shape`:[2,3],`data_offsets`:[0,12]}}",
		"{`\\u0077`:{`d\\u0074ype`:`I\\u00316`,`shape`:[2,3],`data_offsets`:[0,12]}}",
		"{`w`:{`dtype`:`I16`,`more`:[{`}`:`]\\``}],`shape`:[2,3],`data_offsets`:[0,12]}}",
		"{`w`:{`dtype`:`I16`,`shape`:[2,3],`data_offsets`:[0,12]},`__metadata__`:{}}",
		"{`__metadata__`:null,`w`:{`dtype`:`I16`,`shape`:[2,3],`data_offsets`:[0,12]}}",
	};

	on_the_host_only();
	for (size_t i = 0; i < COUNT(headers); i++) {
		struct tensor expected = TENSOR("w", "I16", 2, 3);
		struct pinstage_tensors *tensors;

		note_case("%s", headers[i]);
		tensors = open_header(headers[i], 12);
		expected.path = tensors_info(tensors).files[0];
		expected.offset = 8 + strlen(headers[i]);
		expected.size = 12;
		check_catalogue(tensors, &expected, 1);
	}
}

TEST(safetensors, names_are_reported_as_they_are_once_unescaped)
{
	static const char *const names[][2] = {
		{ "", "" },
		{ "a\\\"b\\\\", "a\"b\\" },
		{ "},{[:", "},{[:" },
		{ "line\\nbreak\\u001b[2J", "line\nbreak\033[2J" },
		{ "\\u00e9\\ud83d\\ude00", "\xc3\xa9\xf0\x9f\x98\x80" },
		{ "\xe9\x87\x8d\\/", "\xe9\x87\x8d/" },
	};
	struct tensor all[COUNT(names) + 1];
	struct blob *longest = make_blob("");
	const char *path;

	on_the_host_only();
	put_repeated(longest, "layer.", 20000);
	for (size_t i = 0; i < COUNT(names); i++)
		all[i] = SCALAR(names[i][0], "U8");
	all[COUNT(names)] = SCALAR(longest->bytes, "U8");
	path = write_safetensors(make_scratch_path(), all, COUNT(all), NULL);
	for (size_t i = 0; i < COUNT(names); i++)
		all[i].name = names[i][1];
	check_catalogue(open_tensors(path), all, COUNT(all));
}

TEST(safetensors, metadata_is_strings_in_the_order_of_the_file)
{
	struct pinstage_tensors *tensors;
	struct pinstage_metadata_info info;

	on_the_host_only();
	tensors = open_header("{`__metadata__`:{`format`:`pt`,``:``,`config`:`{\\`a\\`:[1]}`,"
			      "`binary`:`a\\u0000b`}}",
			      0);
	CHECK_EQ(tensors_info(tensors).metadata_count, 4);
	check_metadata_string(tensors, 0, "format", "pt");
	check_metadata_string(tensors, 1, "", "");
	check_metadata_string(tensors, 2, "config", "{\"a\":[1]}");
	info = metadata_info(tensors, 3);
	CHECK_EQ(info.value_bytes, 3);
	CHECK_BYTES(info.value, "a\0b", 3);
	FAILS(pinstage_tensors_query_metadata(tensors, 4, &info), ERANGE);
	FAILS(pinstage_tensors_find(tensors, "__metadata__", &(uint64_t){ 0 }), ENOENT);
}

/* The first bytes of a file are its header's length, and may be those of another format. */
TEST(safetensors, a_header_length_that_looks_like_another_format_is_no_obstacle)
{
	static const uint64_t lengths[] = { '{',    '<',     ' ',     0x280,  0x480,
					    0x4b50, 0x8b1f,  0x7d7b,  0x227b, 0x0a7b,
					    0x213c, 0x10000, 0xbfbbef };

	on_the_host_only();
	for (size_t i = 0; i < COUNT(lengths); i++) {
		size_t scope = scope_open();
		struct blob *header = make_blob("{`__metadata__`:{`a`:`b`}}");

		note_case("length %#" PRIx64, lengths[i]);
		put_repeated(header, " ", lengths[i] - header->size);
		check_metadata_string(open_header(header->bytes, 0), 0, "a", "b");
		scope_close(scope);
	}
}

TEST(safetensors, a_tensor_beyond_four_gibibytes_loads)
{
	const uint64_t far = 5 * GIB + 1;
	struct sample *sample = make_sparse_sample(0);
	const uint8_t *bytes = make_random(10);
	struct pinstage_tensor_target targets[2];
	struct pinstage_tensors *tensors;
	struct blob *file;
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	file = frame_safetensors(
		json_text(
			"{`big`:{`dtype`:`U8`,`shape`:[5368709121],`data_offsets`:[0,5368709121]},"
			"`w`:{`dtype`:`U8`,`shape`:[7],`data_offsets`:[5368709121,5368709128]}}"),
		0);
	sample_write(sample, 0, file->bytes, file->size);
	sample_write(sample, file->size + far - 3, bytes, 10);
	tensors = open_tensors(sample->path);
	CHECK_EQ(tensors_info(tensors).bytes, far + 7);
	CHECK_EQ(tensor_info(tensors, 1).offset, file->size + far);
	targets[0] = TARGET(.slices = SLICES({ far - 3, 3, 1 }), .buffer = make_guarded_buffer(10));
	targets[1] = TARGET(.index = 1, .buffer = targets[0].buffer, .offset = 3);
	OK(try_tensor_load(&setup, tensors, targets, 2));
	CHECK_BUFFER(targets[0].buffer, 0, bytes, 10);
}
