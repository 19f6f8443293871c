/* SPDX-License-Identifier: MIT */
/* NumPy's files, sound and damaged. */
#include "support/tensor/catalogue.h"

#include <inttypes.h>
#include <string.h>

#define HEADER(descr, shape) "{'descr': " descr ", 'fortran_order': False, 'shape': " shape ", }\n"

static const char *write_header(unsigned version, const char *header, uint64_t data_bytes)
{
	return write_blob(make_named_path("array.npy"), frame_npy(version, header, data_bytes));
}

TEST(npy, every_type_loads_in_the_machines_byte_order_and_fortran_order_is_strides)
{
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	for (size_t i = 0; i < 4 * tensor_type_count; i++) {
		struct tensor array = TENSOR("array", tensor_types[i / 4].name, 2, 3, 4);
		size_t scope = scope_open();
		struct pinstage_tensors *tensors;

		if (!tensor_types[i / 4].npy)
			continue;
		array.flags = (i & 1 ? PINSTAGE_TENSOR_BIG_ENDIAN : 0) |
			      (i & 2 ? PINSTAGE_TENSOR_FORTRAN_ORDER : 0);
		note_case("%s, flags %u", array.dtype, array.flags);
		tensors = open_tensors(write_npy(make_named_path("array.npy"), &array));
		CHECK_EQ(tensors_info(tensors).format, PINSTAGE_TENSORS_FORMAT_NPY);
		CHECK_BYTES(tensor_info(tensors, 0).strides,
			    i & 2 ? NUMBERS(1, 2, 6) : NUMBERS(12, 4, 1), 3 * sizeof(uint64_t));
		check_loads(&setup, tensors, &array, 1);
		scope_close(scope);
	}
}

static void load_header(const struct setup *setup, unsigned version, const char *header,
			struct tensor array, uint64_t trailing_bytes)
{
	size_t scope = scope_open();

	array.size = tensor_size(&array);
	array.offset = (version == 1 ? 10 : 12) + strlen(header);
	array.path = write_header(version, header, array.size + trailing_bytes);
	array.bytes = (uint8_t *)read_blob(array.path)->bytes + array.offset;
	check_loads(setup, open_tensors(array.path), &array, 1);
	scope_close(scope);
}

TEST(npy, headers_of_every_version_and_writer_are_understood)
{
	const struct {
		const char *header;
		struct tensor array;
	} cases[] = {
		{ HEADER("'<f8'", "(2L,)"), TENSOR("array", "F64", 2) },
		{ HEADER("'<i2'", "(2L, 3L)"), TENSOR("array", "I16", 2, 3) },
		{ HEADER("'<f4'", "()"), SCALAR("array", "F32") },
		{ HEADER("'<f4'", "(0,)"), TENSOR("array", "F32", 0) },
		{ HEADER("'<f4'", "(3, 0, 2)"), TENSOR("array", "F32", 3, 0, 2) },
		{ HEADER("'<u1'", "( 2 , 3 , )"), TENSOR("array", "U8", 2, 3) },
		{ HEADER("'=i4'", "(5,)"), TENSOR("array", "I32", 5) },
		{ HEADER("'u2'", "(5,)"), TENSOR("array", "U16", 5) },
		{ "{'shape':(7,),'fortran_order':False,'descr':'<f2'}", TENSOR("array", "F16", 7) },
		{ "{\"descr\": \"<i8\",\n \"fortran_order\": False,\t\"shape\": (1,)}\n",
		  TENSOR("array", "I64", 1) },
	};
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	for (size_t i = 0; i < COUNT(cases); i++) {
		for (unsigned version = 1; version <= 3; version++) {
			note_case("version %u, %s", version, cases[i].header);
			load_header(&setup, version, cases[i].header, cases[i].array, 0);
			load_header(&setup, version, cases[i].header, cases[i].array, 13);
		}
	}
}

TEST(npy, data_may_start_anywhere)
{
	static const uint64_t starts[] = { 80, 82, 128, 4097, 10 + 65535, 92096 };
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	for (size_t i = 0; i < COUNT(starts); i++) {
		const unsigned version = starts[i] <= 10 + 65535 ? 1 : 2;
		struct blob *header =
			make_blob("{'descr': '<f8', 'fortran_order': False, 'shape': (9,), }");

		note_case("at %" PRIu64, starts[i]);
		put_repeated(header, " ", starts[i] - (version == 1 ? 10 : 12) - header->size - 1);
		put_text(header, "\n");
		load_header(&setup, version, header->bytes, TENSOR("array", "F64", 9), 0);
	}
}

/* The sizes are NumPy's itemsize. */
static const struct {
	const char *descr;
	uint64_t item_bytes;
	int load_errnum;
} opaque_types[] = {
	{ "'|S5'", 5, 0 },
	{ "'<U3'", 12, 0 },
	{ "'|V7'", 7, 0 },
	{ "'<M8[ns]'", 8, 0 },
	{ "'<m8[25s]'", 8, 0 },
	{ "[('x', '<f4'), ('y', '|u1')]", 5, 0 },
	{ "[('x', '|u1'), ('', '|V3'), ('y', '<i4')]", 8, 0 },
	{ "[('m', '<f8', (2, 3)), ('v', '<i2', (4,))]", 56, 0 },
	{ "[('in', [('a', '<i2'), ('b', '|S3')], (2,)), ('c', '<U1')]", 14, 0 },
	{ "[(('Title', 'name'), '<i4')]", 4, 0 },
	{ "[(\"it's\", '<i4'), ('a\\'\"),]', '<i2')]", 6, 0 },
	{ "[('O', '<i4'), ('>', '<i4'), ('\xe9\x87\x8d', '<i4')]", 12, 0 },
	{ "[('x', '<f4'), ('y', '>i2')]", 6, ENOTSUP },
};

TEST(npy, records_strings_and_dates_are_opaque_and_load_unless_they_are_big_endian_records)
{
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	for (size_t i = 0; i < COUNT(opaque_types); i++) {
		const uint64_t item_bytes = opaque_types[i].item_bytes;
		size_t scope = scope_open();
		const char *path = write_header(
			3, formatted(HEADER("%s", "(4,)"), opaque_types[i].descr), 4 * item_bytes);
		struct pinstage_tensor_target target =
			TARGET(.slices = SLICES({ 1, 2, 1 }),
			       .buffer = make_guarded_buffer(2 * item_bytes));
		struct pinstage_tensors *tensors;
		struct pinstage_tensor_info info;

		note_case("%s", opaque_types[i].descr);
		info = tensor_info(tensors = open_tensors(path), 0);
		CHECK(info.flags & PINSTAGE_TENSOR_OPAQUE);
		CHECK(info.dtype[0] && strstr(opaque_types[i].descr, info.dtype));
		CHECK(info.rank == 1 && info.shape[0] == 4 && info.block_elements == 1);
		CHECK_EQ(info.block_bytes, item_bytes);
		CHECK_EQ(info.bytes, 4 * item_bytes);
		FAILS(try_tensor_load(&setup, tensors, &target, 1), opaque_types[i].load_errnum);
		if (opaque_types[i].load_errnum)
			MENTIONS("big-endian");
		else
			CHECK_BUFFER(target.buffer, 0,
				     read_blob(path)->bytes + info.offset + item_bytes,
				     2 * item_bytes);
		scope_close(scope);
	}
}

TEST(npy, an_array_is_named_after_its_file)
{
	const char *directory = make_scratch_path();
	struct tensor arrays[] = { SCALAR("x.train", "U8"), SCALAR("labels.bin", "U8"),
				   SCALAR("a.npy", "U8"), SCALAR("x.train", "U8") };
	const char *paths[] = { write_npy(formatted("%s/x.train.npy", directory), &arrays[0]),
				write_npy(formatted("%s/labels.bin", directory), &arrays[1]),
				write_npy(formatted("%s/a.npy.npy", directory), &arrays[2]),
				write_npy(formatted("%s/b/x.train.npy", directory), &arrays[3]) };

	on_the_host_only();
	check_catalogue(open_all_tensors(paths, 3), arrays, 3);
	FAILS(try_open(paths, 4), EBADMSG);
	MENTIONS(paths[3]);
}

static const struct {
	const char *header;
	int errnum;
	const char *cause;
} damages[] = {
	{ HEADER("'|O'", "(2,)"), ENOTSUP, "pickle" },
	{ HEADER("'|O8'", "(2,)"), ENOTSUP, "pickle" },
	{ HEADER("[('a', '<i4'), ('b', [('c', '|O')])]", "(2,)"), ENOTSUP, "pickle" },
	{ HEADER("'<x4'", "(2,)"), ENOTSUP, "x4" },
	{ HEADER("'<i3'", "(2,)"), ENOTSUP, "i3" },
	{ HEADER("'<f4'", "(17,)"), ENODATA, "download" },
	{ HEADER("'<f4'", "(-1,)"), EBADMSG, "header" },
	{ HEADER("'<f4'", "(2.0,)"), EBADMSG, "header" },
	{ HEADER("'<f4'", "(2 2)"), EBADMSG, "header" },
	{ HEADER("'<f4'", "(,)"), EBADMSG, "header" },
	{ HEADER("'<f4'", "(18446744073709551617,)"), EBADMSG, "" },
	{ HEADER("'<f4'", "(4294967296, 4294967296)"), EBADMSG, "" },
	{ HEADER("'<f4'", "(4611686018427387905,)"), EBADMSG, "" },
	{ HEADER("[('a', '<f4', (4611686018427387905,))]", "(1,)"), EBADMSG, "" },
	{ HEADER("[('a', '<f4'", "(1,)"), EBADMSG, "header" },
	{ HEADER("4", "(1,)"), EBADMSG, "header" },
	{ "{'fortran_order': False, 'shape': (1,)}", EBADMSG, "header" },
	{ "{'descr': '<f4', 'shape': (1,)}", EBADMSG, "header" },
	{ "{'descr': '<f4', 'fortran_order': False}", EBADMSG, "header" },
	{ "{'descr': '<f4', 'fortran_order': 'no', 'shape': (1,)}", EBADMSG, "header" },
	{ "{'descr': '<f4', 'fortran_order': False, 'shape': (1,)", EBADMSG, "header" },
	{ "{'descr': '<f4', 'fortran_order': False, 'shape': (1,)} x", EBADMSG, "header" },
	{ "{'descr': '<f4", EBADMSG, "header" },
	{ "{'descr': '\\", EBADMSG, "header" },
	{ "", EBADMSG, "header" },
};

TEST(npy, pickled_objects_and_damaged_headers_are_refused_with_the_file_and_the_cause)
{
	on_the_host_only();
	for (size_t i = 0; i < COUNT(damages); i++) {
		size_t scope = scope_open();

		note_case("%s", damages[i].header);
		CHECK_REFUSED(write_header(1, damages[i].header, 64), damages[i].errnum,
			      damages[i].cause);
		scope_close(scope);
	}
	CHECK_REFUSED(write_header(0, HEADER("'<f4'", "()"), 4), ENOTSUP, "version");
	CHECK_REFUSED(write_header(4, HEADER("'<f4'", "()"), 4), ENOTSUP, "version");
}
