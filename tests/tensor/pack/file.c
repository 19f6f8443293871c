/* SPDX-License-Identifier: MIT */
/* The original bytes of a packed file, as a file; and packed bytes, which are never raw data. */
#include "support/files/pipe.h"
#include "support/harness/random.h"
#include "support/tensor/packed_file.h"

#include <pinstage/pack.h>

static struct pinstage_file *open_original(struct pinstage_file *packed)
{
	struct pinstage_file *original;

	OK(pinstage_file_unpack(packed, &original));
	return own_file(original);
}

static void load_random_ranges(const struct setup *setup)
{
	uint64_t state = next_seed();
	struct model model = make_random_model(&state, 100);
	uint64_t size = model.original->size;
	struct pinstage_file *original =
		open_original(open_file(write_model(&model, model.packed), setup->file_flags));
	struct pinstage_buffer *buffer = make_guarded_buffer(size);
	struct pinstage_extent extent;

	for (int i = 0; i < 4; i++) {
		uint64_t offset = i ? below(&state, size) : 0;

		extent =
			range(original, offset, buffer, 0, i ? below(&state, size - offset) : size);
		OK(try_load(setup, &extent, 1));
		CHECK_BUFFER(buffer, 0, model.original->bytes + offset, extent.length);
	}
	extent = range(original, 1, buffer, 0, size);
	FAILS(try_load(setup, &extent, 1), ERANGE);
	extent.file_offset = 0;
	FAILS(try_save(setup, &extent, 1), EBADF);
}

TEST(pack_file, any_range_of_the_original_loads)
{
	for_each_engine_and_route(SMALL_QUEUE, load_random_ranges);
}

/* The stored range ends where the first block starts, so one read could fetch both. */
TEST(pack_file, stored_bytes_and_original_ones_load_together)
{
	struct setup setup = make_setup(ONE_LANE);
	uint64_t state = next_seed();
	struct model model = make_random_model(&state, 100);
	uint64_t size = model.original->size;
	struct pinstage_file *packed = open_file(write_model(&model, model.packed), 0);
	struct pinstage_buffer *buffer = make_guarded_buffer(size + PACKED_HEADER);
	const struct pinstage_extent extents[] = {
		range(packed, 3, buffer, size, PACKED_HEADER - 3),
		range(open_original(packed), 0, buffer, 0, size),
	};

	OK(try_load(&setup, extents, COUNT(extents)));
	CHECK_BUFFER(buffer, 0, model.original->bytes, size);
	CHECK_BUFFER(buffer, size, model.packed->bytes + 3, PACKED_HEADER - 3);
}

TEST(pack_file, only_a_packed_file_that_can_be_read_has_an_original)
{
	uint64_t state = next_seed();
	struct model model = make_random_model(&state, 2);
	struct pinstage_file *plain = open_file(write_model(&model, model.original), 0), *original;

	FAILS(pinstage_file_unpack(plain, &original), EBADMSG);
	MENTIONS("not packed");
	FAILS(pinstage_file_unpack(plain, NULL), EINVAL);
	FAILS(pinstage_file_unpack(NULL, &original), EINVAL);
	FAILS(pinstage_file_unpack(create_file(make_target()), &original), EBADF);
	FAILS(pinstage_file_unpack(make_pipe_to_load()->file, &original), ESPIPE);
	model.packed->size--;
	FAILS(pinstage_file_unpack(open_file(write_model(&model, model.packed), 0), &original),
	      ENODATA);
}

TEST(pack_file, a_packed_array_of_bare_elements_loads_as_its_original)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	uint64_t state = next_seed(), size = 100000;
	const struct pinstage_raw_array array =
		SIZED(pinstage_raw_array, .dtype = "BF16", .rank = 1, .shape = NUMBERS(size / 2));
	const uint8_t *weights = make_weights("BF16", size, LIKE_WEIGHTS, &state);
	struct pinstage_buffer *buffer = make_guarded_buffer(size);
	struct sample *sample = make_sample(size);
	const char *path = make_target();
	struct pinstage_file *file = create_file(path);
	struct pinstage_tensors *tensors;

	sample_write(sample, 0, weights, size);
	OK(pinstage_tensors_open_raw(sample->path, &array, NULL, &tensors));
	OK(pinstage_tensors_pack(setup.queue, own_tensors(tensors), 0, file, NULL));
	OK(pinstage_file_commit(file, WAIT_LIMIT));
	OK(pinstage_tensors_open_raw(path, &array, NULL, &tensors));
	OK(try_tensor_load(&setup, own_tensors(tensors), &TARGET(.buffer = buffer), 1));
	CHECK_BUFFER(buffer, 0, weights, size);
}

TEST(pack_file, a_packed_model_is_neither_bare_elements_nor_an_embedded_file)
{
	uint64_t state = next_seed();
	struct model model = make_random_model(&state, 2);
	const char *path = write_model(&model, model.packed);
	struct pinstage_tensors *tensors;

	FAILS(pinstage_tensors_open_raw(path, &SIZED(pinstage_raw_array, .dtype = "U8"), NULL,
					&tensors),
	      EINVAL);
	MENTIONS("safetensors");
	FAILS(pinstage_tensors_open_embedded(
		      &SIZED(pinstage_embedded_file, .path = path, .bytes = model.packed->size), 1,
		      NULL, &tensors),
	      ENOTSUP);
	MENTIONS("pinstage unpack");
}
