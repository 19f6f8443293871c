/* SPDX-License-Identifier: MIT */
/* What a target expects of its tensor, and tensors of types that are not known. */
#include "support/tensor/catalogue.h"

/* Both calls refuse the target, and name both sides. */
static void check_mismatch(const struct pinstage_tensors *tensors,
			   struct pinstage_tensor_target target, int errnum, const char *ours,
			   const char *theirs)
{
	struct setup setup = make_setup(ONE_LANE);
	struct pinstage_buffer *buffer;

	FAILS(pinstage_tensors_alloc(the_device(), tensors, &target, 1, 0, &buffer), errnum);
	MENTIONS(ours);
	MENTIONS(theirs);
	target.buffer = make_guarded_buffer(4096);
	FAILS(try_tensor_load(&setup, tensors, &target, 1), errnum);
	MENTIONS(ours);
	MENTIONS(theirs);
}

TEST(expectations, a_count_of_slices_a_type_and_a_shape_are_checked_unless_zero)
{
	struct tensor matrix = TENSOR("matrix", "F32", 4, 6);
	struct pinstage_tensor_target right =
		TARGET(.slices = SLICES({ 1, 2, 1 }, { 0, PINSTAGE_SLICE_REST, 1 }),
		       .slice_count = 2, .dtype = "F32", .rank = 2, .shape = NUMBERS(2, 6));
	struct pinstage_tensors *tensors;
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	tensors = open_tensors(write_safetensors(make_scratch_path(), &matrix, 1, NULL));
	right.buffer = make_guarded_buffer(48);
	OK(try_tensor_load(&setup, tensors, &right, 1));
	CHECK_BUFFER(right.buffer, 0, matrix.bytes + 24, 48);
	check_mismatch(tensors, TARGET(.dtype = "I32"), EINVAL, "F32", "I32");
	check_mismatch(tensors, TARGET(.slices = SLICES({ 0, 1, 1 }), .slice_count = 1), EINVAL,
		       "2 axes", "1 slices");
	check_mismatch(tensors, TARGET(.slice_count = 2), EINVAL, "matrix", "NULL");
	check_mismatch(tensors, TARGET(.rank = 3), EINVAL, "2 axes", "has 3");
	check_mismatch(tensors, TARGET(.shape = NUMBERS(0)), EINVAL, "2 axes", "has 0");
	check_mismatch(tensors, TARGET(.rank = 2, .shape = NUMBERS(6, 4)), EINVAL, "[4, 6]",
		       "[6, 4]");
	right.shape = matrix.shape;
	check_mismatch(tensors, right, EINVAL, "[2, 6]", "[4, 6]");
}

TEST(expectations, units_of_time_fields_and_byte_order_are_part_of_a_type)
{
	static const struct {
		const char *descr, *loaded, *other;
	} types[] = {
		{ "'<M8[s]'", "<M8[s]", "<M8[ns]" },
		{ "'>m8[s]'", "<m8[s]", ">m8[s]" },
		{ "'>f8'", "F64", ">f8" },
		{ "[('a', '<i4'), ('b', '<f4')]", "[('a', '<i4'), ('b', '<f4')]",
		  "[('b', '<f4'), ('a', '<i4')]" },
	};
	struct setup setup;

	on_the_host_only();
	setup = make_setup(ONE_LANE);
	for (size_t i = 0; i < COUNT(types); i++) {
		const char *header = formatted(
			"{'descr': %s, 'fortran_order': False, 'shape': (2,)}", types[i].descr);
		struct pinstage_tensors *tensors =
			open_tensors(write_blob(make_scratch_path(), frame_npy(1, header, 16)));

		OK(try_tensor_load(
			&setup, tensors,
			&TARGET(.dtype = types[i].loaded, .buffer = make_guarded_buffer(16)), 1));
		check_mismatch(tensors, TARGET(.dtype = types[i].other), EINVAL, types[i].loaded,
			       types[i].other);
	}
}

/* The tensor of the unknown type is the first, and the file ends with the 8 bytes of the other. */
static void check_unknown(const struct blob *file, const char *dtype, uint64_t bytes)
{
	struct pinstage_tensors *tensors = open_tensors(write_blob(make_scratch_path(), file));
	struct pinstage_tensor_target known = TARGET(.index = 1, .buffer = make_guarded_buffer(8));
	struct pinstage_tensor_info info = tensor_info(tensors, 0);
	struct setup setup = make_setup(ONE_LANE);

	CHECK_TEXT(info.dtype, dtype);
	CHECK_EQ(info.flags, PINSTAGE_TENSOR_UNKNOWN_TYPE);
	CHECK_EQ(info.shape[0], 4);
	CHECK_EQ(info.bytes, bytes);
	check_mismatch(tensors, TARGET(.index = 0), ENOTSUP, "novel", dtype);
	OK(try_tensor_load(&setup, tensors, &known, 1));
	CHECK_BUFFER(known.buffer, 0, file->bytes + file->size - 8, 8);
}

TEST(expectations, a_tensor_of_an_unknown_type_refuses_only_itself)
{
	struct gguf *gguf = begin_gguf(3, false);

	on_the_host_only();
	gguf_entry(gguf, &TENSOR("novel", "", 4), 1000, 0);
	gguf_entry(gguf, &TENSOR("bias", "", 2), 0, 32);
	check_unknown(end_gguf(gguf, 40), "GGUF_TYPE_1000", 0);
	check_unknown(
		frame_safetensors(
			json_text("{`novel`:{`dtype`:`F24`,`shape`:[4],`data_offsets`:[0,12]},"
				  "`bias`:{`dtype`:`F32`,`shape`:[2],`data_offsets`:[12,20]}}"),
			20),
		"F24", 12);
}
