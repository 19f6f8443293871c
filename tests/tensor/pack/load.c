/* SPDX-License-Identifier: MIT */
/* A packed file gives what its original does, or an error. */
#include "support/harness/random.h"
#include "support/tensor/packed_file.h"

#include <inttypes.h>
#include <string.h>

static void load_a_random_model(const struct setup *setup)
{
	uint64_t state = next_seed();
	struct model model = make_random_model(&state, 150);
	struct pinstage_tensors *tensors =
		open_tensors_for(setup, write_model(&model, model.packed));

	CHECK_EQ(tensors_info(tensors).packed_bytes[0], model.packed->size);
	CHECK_EQ(tensors_info(tensors).file_bytes[0], model.original->size);
	check_loads(setup, tensors, model.tensors, model.count);
}

TEST(pack_load, random_models_load_on_every_route)
{
	for_each_engine_and_route(SMALL_QUEUE, load_a_random_model);
}

TEST(pack_load, slots_that_are_smaller_than_a_block_load_them_too)
{
	for_each_engine(SMALLEST_QUEUE, load_a_random_model);
}

TEST(pack_load, a_file_that_is_not_packed_says_so)
{
	uint64_t state = next_seed();
	struct model model = make_random_model(&state, 2);
	struct pinstage_tensors_info info =
		tensors_info(open_tensors(write_model(&model, model.original)));

	CHECK_EQ(info.packed_bytes[0], 0);
	CHECK_EQ(info.file_bytes[0], model.original->size);
}

static struct pinstage_slice random_slice(uint64_t size, uint64_t *state)
{
	struct pinstage_slice slice = { below(state, size / 3 + 1), 0, below(state, 4) ? 1 : 3 };

	if (below(state, 2))
		return (struct pinstage_slice){ 0, size, 1 };
	slice.count = (size - slice.start) / slice.step;
	slice.count -= below(state, slice.count / 3 + 1);
	return slice;
}

/* Gives all of a guarded buffer after the load. */
static uint8_t *load_target(const struct setup *setup, const struct pinstage_tensors *tensors,
			    struct pinstage_tensor_target target, uint64_t size)
{
	uint8_t *bytes = own_memory(size);

	target.buffer = make_guarded_buffer(size);
	OK(try_tensor_load(setup, tensors, &target, 1));
	OK(pinstage_buffer_read(target.buffer, 0, bytes, size, NULL));
	return bytes;
}

static void check_random_target(const struct setup *setup, const struct tensor *tensor,
				struct pinstage_tensors *const *catalogues, uint64_t *state)
{
	const struct pinstage_slice slices[] = { random_slice(tensor->shape[0], state),
						 random_slice(tensor->shape[1], state) };
	const int64_t ids[] = { -1, 0, (int64_t)slices[0].count / 2, 0 };
	struct pinstage_tensor_target target =
		TARGET(.index = index_of(catalogues[0], tensor->name), .slices = slices,
		       .offset = below(state, 20));
	uint64_t size = 4 * (tensor->shape[0] + COUNT(ids)) * tensor->shape[1] + 100;

	if (!below(state, 4)) {
		target.cast = "F32";
		target.offset = 8;
	}
	if (!below(state, 4) && slices[0].count) {
		target.ids = ids;
		target.id_count = COUNT(ids);
	}
	CHECK_BYTES(load_target(setup, catalogues[1], target, size),
		    load_target(setup, catalogues[0], target, size), size);
}

TEST(pack_load, slices_casts_and_gathers_equal_those_of_the_original)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	uint64_t state = next_seed();
	struct model model = make_random_model(&state, 300);
	struct pinstage_tensors *catalogues[] = { open_tensors(write_model(&model, model.original)),
						  open_tensors(write_model(&model, model.packed)) };

	for (uint64_t i = 0; i < 8 * model.count; i++) {
		size_t scope = scope_open();

		note_case("target %" PRIu64, i);
		check_random_target(&setup, &model.tensors[i % model.count], catalogues, &state);
		scope_close(scope);
	}
}

/* Rows this long are unpacked by the kernel, each from the middle of a block to that of another. */
static void load_long_rows(const struct setup *setup)
{
	uint64_t state = next_seed(), columns = 100003, start = 7001, count = 90000;
	struct tensor tensor = TENSOR("w", "BF16", 5, columns);
	struct pinstage_buffer *buffer = make_guarded_buffer(2 * (5 * count + 2));
	struct model model;

	tensor.bytes = make_weights("BF16", tensor_size(&tensor), MANY_ESCAPES, &state);
	model = make_model(&tensor, 1);
	OK(try_tensor_load(setup, open_tensors_for(setup, write_model(&model, model.packed)),
			   &TARGET(.slices = SLICES({ 0, 5, 1 }, { start, count, 1 }),
				   .buffer = buffer, .offset = 2),
			   1));
	for (uint64_t row = 0; row < 5; row++)
		CHECK_BUFFER(buffer, 2 + 2 * row * count,
			     tensor.bytes + 2 * (row * columns + start), 2 * count);
	CHECK_FILLED(buffer, 0, GUARD, 2);
	CHECK_FILLED(buffer, 2 * (5 * count + 1), GUARD, 2);
}

TEST(pack_load, long_rows_write_nothing_beside_them)
{
	for_each_engine_and_route(SMALL_QUEUE, load_long_rows);
}

/* Gives the result of loading every tensor. Whatever that is, no byte is wrong or out of place. */
static int load_damaged(const struct setup *setup, const struct model *model,
			const struct pinstage_tensors *tensors)
{
	struct pinstage_tensor_target *targets = select_all(tensors);
	int result;

	for (uint64_t i = 0; i < model->count; i++) {
		targets[i].buffer = make_guarded_buffer(model->tensors[i].size + 128);
		targets[i].offset = 64;
	}
	result = try_tensor_load(setup, tensors, targets, model->count);
	for (uint64_t i = 0; i < model->count; i++) {
		if (!result)
			CHECK_BUFFER(targets[i].buffer, 64, model->tensors[i].bytes,
				     model->tensors[i].size);
		CHECK_FILLED(targets[i].buffer, 0, GUARD, 64);
		CHECK_FILLED(targets[i].buffer, 64 + model->tensors[i].size, GUARD, 64);
	}
	return result;
}

static struct model make_small_model(const char *dtype, uint64_t elements, uint64_t *state)
{
	struct tensor *tensor = own_memory(sizeof(*tensor));

	*tensor = TENSOR("w", dtype, elements);
	tensor->bytes = make_weights(dtype, tensor_size(tensor), LIKE_WEIGHTS, state);
	return make_model(tensor, 1);
}

/* The file counts as growing, so that it can be damaged in place while it is open. */
TEST(pack_load, a_flipped_bit_in_a_block_is_an_error_or_changes_nothing)
{
	const struct pinstage_tensors_options growing =
		SIZED(pinstage_tensors_options, .flags = PINSTAGE_TENSORS_GROWING);
	struct setup setup = make_setup(SMALL_QUEUE);
	uint64_t state = next_seed(), errors = 0, tries = 0;

	for (size_t type = 0; type < COUNT(packed_dtypes); type++) {
		struct model model = make_small_model(packed_dtypes[type], 700, &state);
		struct sample *sample = make_sample(model.packed->size);
		uint64_t first = PACKED_HEADER + (model.tensors->offset + 31) / 32 * 32;
		uint64_t end = model.packed->size - 5 * UINT64_C(16);
		struct pinstage_tensors *tensors;

		sample_write(sample, 0, model.packed->bytes, model.packed->size);
		OK(pinstage_tensors_open(STRINGS(sample->path), 1, &growing, &tensors));
		own_tensors(tensors);
		for (uint64_t at = first; at < end; at += at < first + 16  ? 1
							  : at < end - 260 ? 97
									   : 7,
			      tries++) {
			uint8_t flipped =
				(uint8_t)(model.packed->bytes[at] ^ 1 << below(&state, 8));
			size_t scope = scope_open();
			int result;

			note_case("%s, offset %" PRIu64, packed_dtypes[type], at);
			sample_write(sample, at, &flipped, 1);
			result = load_damaged(&setup, &model, tensors);
			CHECK(!result || result == -EBADMSG);
			errors += result != 0;
			sample_write(sample, at, model.packed->bytes + at, 1);
			scope_close(scope);
		}
	}
	CHECK_LE(tries * 3 / 4, errors);
}

TEST(pack_load, a_damaged_block_is_named_and_the_other_tensors_load)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	uint64_t state = next_seed();
	struct tensor all[] = { TENSOR("bad", "BF16", 100000), TENSOR("good", "BF16", 1000) };
	struct pinstage_buffer *buffer = make_guarded_buffer(200000);
	struct pinstage_tensors *tensors;
	struct model model;

	for (size_t i = 0; i < COUNT(all); i++)
		all[i].bytes = make_weights("BF16", tensor_size(&all[i]), LIKE_WEIGHTS, &state);
	model = make_model(all, COUNT(all));
	model.packed->bytes[100000] ^= 4;
	tensors = open_tensors(write_model(&model, model.packed));
	FAILS(try_tensor_load(&setup, tensors, &TARGET(.buffer = buffer), 1), EBADMSG);
	MENTIONS(all->path);
	MENTIONS("checksum");
	OK(try_tensor_load(&setup, tensors, &TARGET(.index = 1, .buffer = buffer), 1));
	CHECK_BUFFER(buffer, 0, all[1].bytes, all[1].size);
	FAILS(pinstage_tensors_store(setup.queue, tensors, &TARGET(.index = 1, .buffer = buffer),
				     NULL),
	      ENOTSUP);
	MENTIONS("unpack it");
}

TEST(pack_load, a_flipped_bit_in_the_header_or_the_index_is_refused)
{
	uint64_t state = next_seed();
	struct model model = make_small_model("BF16", 700, &state);
	const char *path = make_scratch_path();

	for (uint64_t at = 0; at < model.packed->size; at += 3) {
		char bit = (char)(1 << below(&state, 8));

		if (at == PACKED_HEADER + 51)
			at = model.packed->size - 5 * UINT64_C(16);
		note_case("offset %" PRIu64, at);
		model.packed->bytes[at] = (char)(model.packed->bytes[at] ^ bit);
		CHECK(try_open(STRINGS(write_blob(path, model.packed)), 1) != 0);
		model.packed->bytes[at] = (char)(model.packed->bytes[at] ^ bit);
	}
}

TEST(pack_load, a_cut_file_and_a_newer_version_are_refused_by_name)
{
	uint64_t state = next_seed();
	struct model model = make_small_model("F32", 20000, &state);
	uint64_t size = model.packed->size;
	const uint64_t cuts[] = { 8, 47, 48, 200, size / 2, size - 16, size - 1 };

	for (size_t i = 0; i < COUNT(cuts); i++) {
		model.packed->size = cuts[i];
		CHECK_REFUSED(write_model(&model, model.packed), ENODATA, "not complete");
	}
	model.packed->size = size;
	set_number(model.packed, 8, 2, 4, false);
	CHECK_REFUSED(write_model(&model, model.packed), ENOTSUP, "version 2");
}

/* Files of version 1 exist, so neither the library nor the tests' own writer may drift from it. */
TEST(pack_load, the_format_of_version_1_is_frozen)
{
	uint64_t state = 1;
	struct model model = make_random_model(&state, 40);
	struct setup setup = make_setup(SMALL_QUEUE);

	CHECK_EQ(packed_checksum(model.packed->bytes, model.packed->size),
		 INT64_C(2987531648950551119));
	check_loads(&setup, open_tensors(write_model(&model, model.packed)), model.tensors,
		    model.count);
}
