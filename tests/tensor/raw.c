/* SPDX-License-Identifier: MIT */
/* These tests load raw arrays in Fortran order, and with a scale and a bias. */
#include "support/tensor/catalogue.h"

static struct pinstage_tensors *open_matrix(const struct sample *sample, uint64_t flags)
{
	struct pinstage_raw_array array = SIZED(pinstage_raw_array, .flags = flags, .dtype = "U8",
						.rank = 2, .shape = NUMBERS(2, 3), .offset = 1);
	struct pinstage_tensors *tensors;

	OK(pinstage_tensors_open_raw(sample->path, &array, NULL, &tensors));
	return own_tensors(tensors);
}

TEST(tensor_raw, the_first_axis_is_the_fastest_in_fortran_order)
{
	struct setup setup = make_setup(ONE_LANE);
	struct sample *sample = make_sample(7);
	struct pinstage_tensors *tensors = open_matrix(sample, PINSTAGE_RAW_FORTRAN_ORDER);
	const uint8_t *at = sample->bytes + 1,
		      rows[] = { at[0], at[2], at[4], at[1], at[3], at[5] };
	struct pinstage_tensor_target target =
		TARGET(.buffer = make_guarded_buffer(6), .strides = NUMBERS(3, 1));

	OK(try_tensor_load(&setup, tensors, &target, 1));
	CHECK_BUFFER(target.buffer, 0, rows, sizeof(rows));
}

TEST(tensor_raw, each_target_has_its_own_scale_and_bias)
{
	struct setup setup = make_setup(ONE_LANE);
	struct sample *sample = make_sample(7);
	struct pinstage_tensors *tensors = open_matrix(sample, 0);
	float expected[3][6];
	struct pinstage_buffer *buffer = make_guarded_buffer(sizeof(expected));
	const struct pinstage_tensor_target targets[] = {
		TARGET(.buffer = buffer, .cast = "F32", .scale = 0.5, .bias = -1024),
		TARGET(.buffer = buffer, .cast = "F32", .offset = 24, .bias = -1024),
		TARGET(.buffer = buffer, .cast = "F32", .offset = 48),
	};

	for (size_t i = 0; i < 6; i++) {
		expected[2][i] = sample->bytes[1 + i];
		expected[1][i] = expected[2][i] - 1024;
		expected[0][i] = expected[2][i] / 2 - 1024;
	}
	OK(try_tensor_load(&setup, tensors, targets, COUNT(targets)));
	CHECK_BUFFER(buffer, 0, expected, sizeof(expected));
	FAILS(try_tensor_load(&setup, tensors, &TARGET(.buffer = buffer, .scale = 2), 1), EINVAL);
}
