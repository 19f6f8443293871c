/* SPDX-License-Identifier: MIT */
/* Whole files, packed and unpacked. */
#include "support/tensor/archive.h"
#include "support/tensor/packed_file.h"

#include <pinstage/pack.h>

typedef int converter(struct pinstage_queue *queue, const struct pinstage_tensors *tensors,
		      uint64_t file, struct pinstage_file *output,
		      const struct pinstage_pack_options *options);

static const char *convert(converter *write, const struct setup *setup, const char *input)
{
	const char *path = make_target();
	struct pinstage_file *file = create_file(path);

	OK(write(setup->queue, open_tensors(input), 0, file, NULL));
	OK(pinstage_file_commit(file, WAIT_LIMIT));
	return path;
}

static const char *check_round_trip(const struct setup *setup, const char *path)
{
	const char *packed = convert(pinstage_tensors_pack, setup, path);
	const struct blob *original = read_blob(path);

	CHECK_EQ(tensors_info(open_tensors(packed)).format,
		 tensors_info(open_tensors(path)).format);
	CHECK_FILE(convert(pinstage_tensors_unpack, setup, packed), original->bytes,
		   original->size);
	return packed;
}

TEST(pack_convert, a_file_is_packed_as_a_save_packs_it_and_comes_back)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	uint64_t state = next_seed();
	struct model model = make_random_model(&state, 100);
	const char *packed = check_round_trip(&setup, write_model(&model, model.original));

	CHECK_FILE(packed, model.packed->bytes, model.packed->size);
	CHECK_FILE(convert(pinstage_tensors_pack, &setup, packed), model.packed->bytes,
		   model.packed->size);
}

TEST(pack_convert, files_of_every_format_come_back)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	struct tensor tensors[] = { TENSOR("a", "F32", 300, 101), TENSOR("b", "F16", 33) };

	check_round_trip(&setup, write_safetensors(make_scratch_path(), tensors, 2, NULL));
	check_round_trip(&setup, write_gguf(make_scratch_path(), begin_gguf(3, true), tensors, 2));
	check_round_trip(&setup, write_npy(make_scratch_path(), tensors));
	check_round_trip(&setup, write_torch(make_scratch_path(), tensors));
}

static int cancel(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
	*(uint64_t *)context = total_bytes;
	return done_bytes > 0;
}

TEST(pack_convert, a_conversion_that_stops_cannot_be_committed)
{
	uint64_t state = next_seed(), total = 0;
	struct pinstage_pack_options options =
		SIZED(pinstage_pack_options, .progress = cancel, .context = &total);
	struct model model = make_random_model(&state, 20);
	struct pinstage_tensors *tensors = open_tensors(write_model(&model, model.original));
	struct pinstage_queue *queue = make_setup(SMALL_QUEUE).queue;
	const char *path = make_target();
	struct pinstage_file *file = create_file(path);

	FAILS(pinstage_tensors_pack(queue, tensors, 0, file, &options), ECANCELED);
	CHECK_EQ(total, model.original->size);
	FAILS(pinstage_file_commit(file, WAIT_LIMIT), ECANCELED);
	file = create_file(path);
	FAILS(pinstage_tensors_unpack(queue, tensors, 1, file, NULL), ERANGE);
	FAILS(pinstage_file_commit(file, WAIT_LIMIT), ERANGE);
	FAILS(pinstage_tensors_pack(queue, tensors, 0, open_file(path, 0), NULL), EBADF);
	FAILS(pinstage_tensors_pack(NULL, tensors, 0, create_file(path), NULL), EINVAL);
	CHECK_OLD_FILE(path);
}
