/* SPDX-License-Identifier: MIT */
/* Saves of tensors that are refused. */
#include "support/device/shaped.h"
#include "support/files/save_target.h"
#include "support/tensor/catalogue.h"

#define MATRIX(its_name, type, ...) \
	SOURCE(.name = (its_name), .dtype = (type), .rank = 2, __VA_ARGS__)

/* Saves a sound source, "gain", and another if there is one. After a refusal nothing is written. */
static int try_tensor_save(struct pinstage_file *file, const struct pinstage_tensor_source *other,
			   const char *const *metadata)
{
	size_t scope = scope_open();
	struct setup setup = make_setup(ONE_LANE);
	struct pinstage_tensor_source sources[2] = { SOURCE(.name = "gain", .dtype = "F32") };
	const uint64_t size = file_info(file).bytes;
	struct pinstage_transfer *transfer = NULL;
	int err;

	if (other)
		sources[1] = *other;
	sources[0].buffer = sources[1].buffer = make_guarded_buffer(100);
	err = pinstage_tensors_save(setup.queue, file, sources, other ? 2 : 1, metadata, NULL,
				    &transfer);
	if (err)
		CHECK(!transfer && file_info(file).bytes == size);
	else
		finish(own_transfer(transfer));
	scope_close(scope);
	return err;
}

TEST(bad_tensor_save, a_bad_source_is_refused_by_name_and_the_file_can_still_be_used)
{
	const uint64_t *shape = NUMBERS(2, 4), *ones = NUMBERS(1, 1);
	const struct {
		struct pinstage_tensor_source source;
		int errnum;
		const char *cause;
	} cases[] = {
		{ MATRIX("gain", "U8", .shape = shape), EINVAL, "gain" },
		{ MATRIX("__metadata__", "U8", .shape = shape), EINVAL, "__metadata__" },
		{ MATRIX("bias\xff", "U8", .shape = shape), EINVAL, "UTF-8" },
		{ MATRIX(NULL, "U8", .shape = shape), EINVAL, "name" },
		{ MATRIX("bias", NULL, .shape = shape), EINVAL, "type" },
		{ MATRIX("bias", "U8", .shape = NULL), EINVAL, "shape" },
		{ MATRIX("bias", "F24", .shape = shape), EINVAL, "F24" },
		{ MATRIX("bias", "C128", .shape = ones), EINVAL, "C128" },
		{ MATRIX("bias", "Q8_0", .shape = NUMBERS(1, 32)), EINVAL, "Q8_0" },
		{ MATRIX("bias", "U8", .shape = shape, .strides = NUMBERS(0, 1)), EINVAL, "bias" },
		{ MATRIX("bias", "F4", .shape = NUMBERS(3, 3)), EINVAL, "bias" },
		{ MATRIX("bias", "F4", .shape = shape, .strides = NUMBERS(5, 1)), EINVAL, "bias" },
		{ MATRIX("bias", "F4", .shape = shape, .strides = NUMBERS(8, 2)), EINVAL, "bias" },
		{ MATRIX("bias", "U8", .shape = shape, .offset = 93), ERANGE, "bias" },
		{ MATRIX("bias", "U8", .shape = shape, .strides = NUMBERS(97, 1)), ERANGE, "bias" },
		{ MATRIX("bias", "U8", .shape = NUMBERS(4 * GIB, 4 * GIB)), EOVERFLOW, "bias" },
		{ SOURCE(.name = "bias", .dtype = "U8", .rank = 65, .shape = shape), EINVAL, "64" },
		{ SOURCE(.name = "bias", .dtype = "U8", .rank = 4 * GIB + 2, .shape = shape),
		  EINVAL, "64" },
	};
	const char *path = make_target();
	struct pinstage_file *file;

	on_the_host_only();
	file = create_file(path);
	for (size_t i = 0; i < COUNT(cases); i++) {
		note_case("case %zu", i);
		FAILS(try_tensor_save(file, &cases[i].source, NULL), cases[i].errnum);
		MENTIONS(cases[i].cause);
	}
	OK(try_tensor_save(file, &MATRIX("bias", "U8", .shape = shape, .offset = 92), NULL));
	OK(pinstage_file_commit(file, WAIT_LIMIT));
	CHECK_EQ(tensors_info(open_tensors(path)).count, 2);
}

TEST(bad_tensor_save, bad_metadata_or_a_header_that_other_readers_would_refuse_is_refused)
{
	struct blob *large = make_blob("");
	struct pinstage_file *file;

	on_the_host_only();
	file = create_file(make_target());
	FAILS(try_tensor_save(file, NULL, STRINGS("step", "1", "step", "2", NULL)), EINVAL);
	MENTIONS("step");
	FAILS(try_tensor_save(file, NULL, STRINGS("\xc0\x80", "1", NULL)), EINVAL);
	MENTIONS("UTF-8");
	FAILS(try_tensor_save(file, NULL, STRINGS("step", "\xff", NULL)), EINVAL);
	MENTIONS("UTF-8");
	FAILS(try_tensor_save(file, NULL, STRINGS("step", NULL)), EINVAL);
	/* Each is six bytes in JSON. */
	put_repeated(large, "\1", 100000000 / 6);
	FAILS(try_tensor_save(file, NULL, STRINGS("notes", large->bytes, NULL)), EFBIG);
}

TEST(bad_tensor_save, a_file_that_is_not_empty_or_not_for_writing_is_refused)
{
	const char *path = make_target();
	struct pinstage_file *file;

	on_the_host_only();
	FAILS(try_tensor_save(open_file(path, PINSTAGE_FILE_WRITE), NULL, NULL), EINVAL);
	MENTIONS(path);
	CHECK_UNTOUCHED(path);
	OK(try_tensor_save(file = create_file(path), NULL, NULL));
	FAILS(try_tensor_save(file, NULL, NULL), EINVAL);
	FAILS(try_tensor_save(open_file(make_sparse_sample(0)->path, 0), NULL, NULL), EBADF);
}

TEST(bad_tensor_save, a_matrix_in_a_padded_buffer_needs_its_strides_to_be_saved_or_loaded)
{
	const uint64_t shape[] = { 3, 5 }, strides[] = { 8, 1 };
	struct pinstage_buffer *padded =
		create_buffer(SHAPE(.width = 5, .height = 3, .row_pitch = 8), NO_OPTIONS);
	struct pinstage_tensor_source source = MATRIX("w", "U8", .shape = shape, .buffer = padded);
	struct pinstage_tensor_target target = TARGET(.buffer = padded);
	struct setup setup = make_setup(ONE_LANE);
	const char *path = make_target();
	struct pinstage_file *file = create_file(path);
	struct pinstage_transfer *transfer;

	fill_buffer(padded, 0, GUARD, pinstage_buffer_size(padded));
	FAILS(pinstage_tensors_save(setup.queue, file, &source, 1, NULL, NULL, &transfer), EINVAL);
	MENTIONS("padded");
	source.strides = strides;
	OK(pinstage_tensors_save(setup.queue, file, &source, 1, NULL, NULL, &transfer));
	own_transfer(transfer);
	OK(pinstage_file_commit(file, WAIT_LIMIT));

	FAILS(try_tensor_load(&setup, open_tensors(path), &target, 1), EINVAL);
	MENTIONS("padded");
	target.strides = strides;
	OK(try_tensor_load(&setup, open_tensors(path), &target, 1));
}

TEST(bad_tensor_save, a_name_that_ends_in_npy_is_refused_and_a_commit_then_keeps_the_old_file)
{
	const char *path = path_beside(make_scratch_path(), "weights.npy");
	struct pinstage_file *file;

	write_old_file(path);
	OK(pinstage_file_create(path, &SIZED(pinstage_file_options, .name = "the weights"), &file));
	FAILS(try_tensor_save(own_file(file), NULL, NULL), EINVAL);
	MENTIONS(".npy");
	FAILS(pinstage_file_commit(file, WAIT_LIMIT), EINVAL);
	FAILS(try_tensor_save(open_file(path, PINSTAGE_FILE_WRITE), NULL, NULL), EINVAL);
	MENTIONS(".npy");
	CHECK_UNTOUCHED(path);
}

TEST(bad_tensor_save, a_created_file_can_be_committed_once_a_later_save_has_been_taken)
{
	struct pinstage_file *file = create_file(make_target());

	FAILS(try_tensor_save(file, &SOURCE(.name = "gain", .dtype = "F32"), NULL), EINVAL);
	OK(try_tensor_save(file, NULL, NULL));
	OK(pinstage_file_commit(file, WAIT_LIMIT));
}
