/* SPDX-License-Identifier: MIT */
/* Random boxes of random tensors, against a loop over their elements. */
#include "support/tensor/catalogue.h"

#include <inttypes.h>
#include <string.h>

#define CASES 40 /* for each engine and route */
#define BOXES 3	 /* in each */
#define MOST_BLOCKS 30000

struct box {
	struct pinstage_slice slices[MOST_AXES];
	uint64_t strides[MOST_AXES];
	uint64_t offset, end; /* in the buffer */
};

/* The axes, from the one that is fastest in the file. */
static uint32_t nth_fastest(const struct tensor *tensor, uint32_t n)
{
	return tensor->flags & PINSTAGE_TENSOR_FORTRAN_ORDER ? n : tensor->rank - 1 - n;
}

/* How many elements along an axis cannot be divided. */
static uint64_t unit_of(const struct tensor *tensor, uint32_t axis)
{
	return axis == nth_fastest(tensor, 0) ? type_named(tensor->dtype)->block_elements : 1;
}

static void choose_shape(struct tensor *tensor, uint64_t *random)
{
	static const uint64_t longest[] = { 2, 4, 7, 7, 300, 20000 };
	const struct tensor_type *type = type_named(tensor->dtype);
	uint64_t room = MOST_BLOCKS / (1 + type->block_bytes / 32);
	const uint64_t first = next_random(random) >> 1;

	tensor->rank = (uint32_t)below(random, MOST_AXES + 1);
	tensor->rank += !tensor->rank && type->block_elements > 1;
	for (uint32_t n = 0; n < tensor->rank; n++) {
		const uint32_t axis = (uint32_t)((first + n) % tensor->rank);
		const uint64_t most = longest[below(random, COUNT(longest) - tensor->rank / 2)];
		const uint64_t units = 1 + below(random, most < room ? most : room);

		tensor->shape[axis] = units * unit_of(tensor, axis);
		room /= units;
	}
}

static struct tensor write_random_tensor(const char *path, uint64_t *random)
{
	const uint64_t format = PINSTAGE_TENSORS_FORMAT_SAFETENSORS + below(random, 3);
	const struct tensor_type *type;
	struct tensor tensor;

	do
		type = &tensor_types[below(random, tensor_type_count)];
	while (!(format == PINSTAGE_TENSORS_FORMAT_NPY	  ? type->npy != NULL
		 : format == PINSTAGE_TENSORS_FORMAT_GGUF ? type->gguf != NOT_IN_GGUF
							  : type->in_safetensors));
	tensor = SCALAR("w", type->name);
	if (format == PINSTAGE_TENSORS_FORMAT_NPY)
		tensor.flags = (below(random, 2) ? PINSTAGE_TENSOR_BIG_ENDIAN : 0) |
			       (below(random, 2) ? PINSTAGE_TENSOR_FORTRAN_ORDER : 0);
	choose_shape(&tensor, random);
	if (format == PINSTAGE_TENSORS_FORMAT_NPY)
		write_npy(path, &tensor);
	else if (format == PINSTAGE_TENSORS_FORMAT_GGUF)
		write_gguf(path, begin_gguf(3, type->block_elements == 1 && below(random, 2)),
			   &tensor, 1);
	else
		write_safetensors(path, &tensor, 1, NULL);
	note_more(", format %" PRIu64 ", %s, flags %u, shape", format, type->name, tensor.flags);
	for (uint32_t axis = 0; axis < tensor.rank; axis++)
		note_more(" %" PRIu64, tensor.shape[axis]);
	return tensor;
}

static void choose_slices(struct box *box, const struct tensor *tensor, bool whole,
			  uint64_t *random)
{
	for (uint32_t axis = 0; axis < tensor->rank; axis++) {
		const uint64_t unit = unit_of(tensor, axis), units = tensor->shape[axis] / unit;
		uint64_t count = whole || below(random, 2) ? units : 1 + below(random, units);
		uint64_t step = 1, reach;

		if (!whole && below(random, 60) == 0)
			count = 0;
		if (!whole && unit == 1 && count > 1 && below(random, 2))
			step = 1 + below(random, (units - 1) / (count - 1));
		reach = count ? (count - 1) * step + 1 : 0;
		box->slices[axis] =
			(struct pinstage_slice){ unit * below(random, units - reach + 1),
						 unit * count,
						 step == 1 ? below(random, 2) : step };
	}
}

/* Packed in the file's order; or with gaps, and perhaps the axes in another. Sets the end. */
static void choose_strides(struct box *box, const struct tensor *tensor, bool packed,
			   uint64_t *random)
{
	const struct tensor_type *type = type_named(tensor->dtype);
	const uint32_t fixed = type->block_elements > 1;
	const bool shuffles = !packed && below(random, 2);
	uint32_t order[MOST_AXES];
	uint64_t span = 1;

	for (uint32_t n = 0; n < tensor->rank; n++) {
		uint32_t other = n;

		if (shuffles && n > fixed)
			other = fixed + (uint32_t)below(random, n - fixed + 1);
		order[n] = other < n ? order[other] : 0;
		order[other] = nth_fastest(tensor, n);
	}
	for (uint32_t n = 0; n < tensor->rank; n++) {
		const uint64_t count = box->slices[order[n]].count;

		if (!packed && n >= fixed && below(random, 3) == 0)
			span += type->block_elements * (1 + below(random, 2));
		box->strides[order[n]] = span;
		span *= count ? count : unit_of(tensor, order[n]);
	}
	box->end = box->offset + span / type->block_elements * type->block_bytes;
}

/* Gives the number of bytes that it moved. */
static uint64_t reference_box_io(const struct box *box, const struct tensor *tensor,
				 uint8_t *buffer)
{
	const struct tensor_type *type = type_named(tensor->dtype);
	uint64_t blocks = 1, units[MOST_AXES];

	for (uint32_t axis = 0; axis < tensor->rank; axis++) {
		units[axis] = unit_of(tensor, axis);
		blocks *= box->slices[axis].count / units[axis];
	}
	for (uint64_t block = 0; block < blocks; block++) {
		uint64_t rest = block, from = 0, to = 0;

		for (uint32_t axis = 0; axis < tensor->rank; axis++) {
			const uint64_t count = box->slices[axis].count / units[axis];
			const uint64_t at = rest % count * units[axis];
			const uint64_t step = box->slices[axis].step ? box->slices[axis].step : 1;

			from += (box->slices[axis].start + at * step) * tensor_stride(tensor, axis);
			to += at * box->strides[axis];
			rest /= count;
		}
		copy_in_order(tensor,
			      buffer + box->offset + to / type->block_elements * type->block_bytes,
			      tensor->bytes + from / type->block_elements * type->block_bytes,
			      type->block_bytes);
	}
	return blocks * type->block_bytes;
}

static struct pinstage_tensor_target choose_box(struct box *box, const struct tensor *tensor,
						uint64_t *random)
{
	const bool whole = below(random, 5) == 0, packed = below(random, 3) == 0;

	choose_slices(box, tensor, whole, random);
	choose_strides(box, tensor, packed, random);
	note_more("; at %" PRIu64, box->offset);
	for (uint32_t axis = 0; axis < tensor->rank; axis++)
		note_more(" %" PRIu64 "+%" PRIu64 "*%" PRIu64, box->slices[axis].start,
			  box->slices[axis].count, box->strides[axis]);
	return TARGET(.slices = whole ? NULL : box->slices, .strides = packed ? NULL : box->strides,
		      .offset = box->offset);
}

static void load_boxes(const struct setup *setup, const char *path, uint64_t random)
{
	const struct tensor tensor = write_random_tensor(path, &random);
	struct pinstage_tensor_target targets[BOXES];
	struct pinstage_transfer *transfer;
	struct pinstage_buffer *buffer;
	uint64_t size = 0, moved = 0;
	struct box boxes[BOXES];
	uint8_t *wanted;

	for (size_t i = 0; i < BOXES; i++) {
		boxes[i] = (struct box){ .offset = size + below(&random, 20) };
		targets[i] = choose_box(&boxes[i], &tensor, &random);
		size = boxes[i].end;
	}
	size += below(&random, 2) * 64;
	buffer = make_guarded_buffer(size);
	wanted = make_filled(GUARD, size);
	for (size_t i = 0; i < BOXES; i++) {
		targets[i].buffer = buffer;
		moved += reference_box_io(&boxes[i], &tensor, wanted);
	}
	transfer = start_tensor_load(setup, open_tensors_for(setup, path), targets, BOXES);
	memset(boxes, GUARD, sizeof(boxes));
	memset(targets, GUARD, sizeof(targets));
	for (uint32_t group = 1; group <= BOXES; group++)
		OK(pinstage_transfer_wait_group(transfer, group, WAIT_LIMIT));
	CHECK_BUFFER(buffer, 0, wanted, size);
	CHECK_EQ(finish(transfer).total_bytes, moved);
}

static void load_random_boxes(const struct setup *setup)
{
	const char *path = make_scratch_path();

	for (int attempt = 0; attempt < CASES; attempt++) {
		size_t scope = scope_open();

		load_boxes(setup, path, next_seed());
		scope_close(scope);
	}
}

TEST(slices, any_box_of_any_tensor_lands_at_its_strides_and_nowhere_else_on_every_route)
{
	for_each_engine_and_route(SMALL_QUEUE, load_random_boxes);
	for_each_engine(SMALLEST_QUEUE, load_random_boxes);
}

TEST(slices, the_rest_of_an_axis_ends_with_its_last_element)
{
	static const struct {
		uint64_t start, step, count;
	} cases[] = { { 0, 0, 7 }, { 2, 1, 5 },		 { 0, 3, 3 },
		      { 1, 3, 2 }, { 6, UINT64_MAX, 1 }, { 7, 2, 0 } };
	struct tensor tensor = TENSOR("a", "U8", 7);
	struct pinstage_tensors *tensors =
		open_tensors(write_safetensors(make_scratch_path(), &tensor, 1, NULL));
	struct setup setup = make_setup(ONE_LANE);
	struct pinstage_slice slice = { .count = PINSTAGE_SLICE_REST };
	struct pinstage_tensor_target target = TARGET(.slices = &slice);
	struct pinstage_buffer *buffer;

	for (size_t i = 0; i < COUNT(cases); i++) {
		note_case("case %zu", i);
		slice.start = cases[i].start;
		slice.step = cases[i].step;
		OK(pinstage_tensors_alloc(the_device(), tensors, &target, 1, 1, &buffer));
		CHECK_EQ(pinstage_buffer_size(own_buffer(buffer)), cases[i].count);
		OK(try_tensor_load(&setup, tensors, &target, 1));
		for (uint64_t n = 0; n < cases[i].count; n++)
			CHECK_BUFFER(buffer, n,
				     tensor.bytes + slice.start + n * (slice.step ? slice.step : 1),
				     1);
	}
	slice.start = 8;
	FAILS(try_tensor_load(&setup, tensors, &target, 1), ERANGE);
}
