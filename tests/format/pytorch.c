/* SPDX-License-Identifier: MIT */
/* What torch.save() writes. The Python tests have files that PyTorch itself wrote. */
#include "support/tensor/archive.h"
#include "support/tensor/catalogue.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define STORAGE_COUNT 600
#define SHORTS "ShortStorage", "0", STORAGE_COUNT

#define STRIDED PINSTAGE_TENSOR_STRIDED
#define FORTRAN PINSTAGE_TENSOR_FORTRAN_ORDER
#define SHARED PINSTAGE_TENSOR_SHARED

/* Gives the view's elements as a load packs them. */
static struct blob *gather_view(const struct blob *storage, const struct torch_view *view,
				bool fortran)
{
	struct blob *packed = make_blob("");
	int64_t count = 1;

	for (uint32_t axis = 0; axis < view->rank; axis++)
		count *= view->shape[axis];
	for (int64_t n = 0; n < count; n++) {
		int64_t element = view->offset, rest = n;

		for (uint32_t i = 0; i < view->rank; i++) {
			uint32_t axis = fortran ? i : view->rank - 1 - i;

			element += rest % view->shape[axis] * view->strides[axis];
			rest /= view->shape[axis];
		}
		put_bytes(packed, storage->bytes + 2 * element, 2);
	}
	return packed;
}

static void check_load(const struct setup *setup, const struct pinstage_tensors *tensors,
		       const char *name, const struct blob *expected)
{
	struct pinstage_tensor_target target =
		TARGET(.index = index_of(tensors, name),
		       .buffer = make_guarded_buffer(expected->size));

	CHECK_EQ(tensor_info(tensors, target.index).bytes, expected->size);
	OK(try_tensor_load(setup, tensors, &target, 1));
	CHECK_BUFFER(target.buffer, 0, expected->bytes, expected->size);
}

TEST(pytorch, a_view_with_any_strides_loads_packed_from_either_container)
{
	static const struct {
		struct torch_view view;
		uint64_t flags;
	} cases[] = {
		{ { SHORTS, 7, 2, { 3, 5 }, { 5, 1 } }, 0 },
		{ { SHORTS, 599, 0, { 0 }, { 0 } }, 0 },
		{ { SHORTS, 0, 3, { 1, 4, 1 }, { 77, 1, 0 } }, 0 },
		{ { SHORTS, 2, 2, { 3, 5 }, { 1, 3 } }, FORTRAN },
		{ { SHORTS, 3, 2, { 6, 5 }, { 100, 1 } }, STRIDED },
		{ { SHORTS, 0, 4, { 2, 3, 4, 5 }, { 60, 1, 15, 3 } }, STRIDED },
		{ { SHORTS, 1, 2, { 50, 7 }, { 2, 1 } }, STRIDED },
		{ { SHORTS, 9, 2, { 4, 6 }, { 0, 1 } }, STRIDED },
		{ { SHORTS, 9, 2, { 4, 6 }, { 1, 0 } }, STRIDED },
		{ { SHORTS, 9, 3, { 3, 4, 6 }, { 20, 0, 2 } }, STRIDED },
		{ { SHORTS, 599, 2, { 30, 40 }, { 0, 0 } }, STRIDED },
	};
	const struct blob *storage = make_random_blob(2 * STORAGE_COUNT);
	struct setup setup = make_setup(ONE_LANE);

	for (size_t i = 0; i < 2 * COUNT(cases); i++) {
		const struct torch_view *view = &cases[i / 2].view;
		const struct blob *pickle = pickle_one_view("w", view);
		const struct blob *file = i % 2 ? frame_torch_legacy(pickle, storage, STORAGE_COUNT)
						: end_zip(begin_torch_zip(pickle, storage));
		struct pinstage_tensors *tensors =
			open_tensors(write_blob(make_scratch_path(), file));

		note_case("view %zu, container %zu", i / 2, i % 2);
		CHECK_EQ(tensors_info(tensors).format, PINSTAGE_TENSORS_FORMAT_PYTORCH);
		CHECK_EQ(tensor_info(tensors, 0).flags, cases[i / 2].flags);
		check_load(&setup, tensors, "w",
			   gather_view(storage, view, cases[i / 2].flags & FORTRAN));
	}
}

TEST(pytorch, tensors_whose_ranges_overlap_are_marked_as_shared)
{
	static const struct torch_view views[] = {
		{ SHORTS, 0, 1, { 100 }, { 1 } },  { SHORTS, 10, 1, { 5 }, { 1 } },
		{ SHORTS, 90, 1, { 10 }, { 1 } },  { SHORTS, 100, 1, { 9 }, { 1 } },
		{ SHORTS, 200, 1, { 2 }, { 50 } }, { SHORTS, 220, 1, { 1 }, { 1 } },
	};
	static const uint64_t flags[] = { SHARED, SHARED, SHARED, 0, SHARED | STRIDED, SHARED };
	struct blob *pickle = make_blob("\x80\2](");
	struct pinstage_tensors *tensors;

	on_the_host_only();
	for (size_t i = 0; i < COUNT(views); i++)
		pickle_view(pickle, &views[i]);
	PUT(pickle, "e.");
	tensors = open_tensors(
		write_blob(make_scratch_path(),
			   end_zip(begin_torch_zip(pickle, make_random_blob(2 * STORAGE_COUNT)))));
	for (size_t i = 0; i < COUNT(views); i++)
		CHECK_EQ(tensor_info(tensors, index_of(tensors, formatted("%zu", i))).flags,
			 flags[i]);
}

static const struct torch_view vector = { "ShortStorage", "0", 2, 0, 1, { 2 }, { 1 } };

TEST(pytorch, a_big_endian_archive_loads_in_the_order_of_the_machine)
{
	struct zip *zip = begin_torch_zip(pickle_one_view("w", &vector), make_blob("\1\2\3\4"));
	struct setup setup = make_setup(ONE_LANE);
	struct blob *expected = make_blob("");

	zip_member(zip, "archive/byteorder", make_blob("big"));
	put_bytes(expected, (const uint16_t[]){ 0x0102, 0x0304 }, 4);
	check_load(&setup, open_tensors(write_blob(make_scratch_path(), end_zip(zip))), "w",
		   expected);
}

TEST(pytorch, the_ordered_dictionaries_of_python_2_give_their_keys)
{
	struct blob *pickle = make_blob("\x80\2ccollections\nOrderedDict\n]](U\4conv");
	struct setup setup = make_setup(ONE_LANE);
	const struct blob *storage = make_random_blob(4);

	pickle_view(pickle, &vector);
	PUT(pickle, "ea\x85R.");
	check_load(&setup,
		   open_tensors(
			   write_blob(make_scratch_path(), frame_torch_legacy(pickle, storage, 2))),
		   "conv", storage);
}

TEST(pytorch, a_storage_beyond_four_gibibytes_loads)
{
	const struct blob *storage = make_random_blob(4);
	struct setup setup = make_setup(ONE_LANE);
	struct zip *zip = begin_zip(true);
	const char *path;
	int fd;

	zip_member(zip, "m/data.pkl", pickle_one_view("w", &vector));
	path = write_blob(make_scratch_path(), zip->blob);
	zip->blob = make_blob("");
	zip->base = 5 * GIB;
	zip_member(zip, "m/data/0", storage);
	end_zip(zip);
	fd = open(path, O_WRONLY | O_CLOEXEC);
	CHECK_EQ(pwrite(fd, zip->blob->bytes, zip->blob->size, 5 * GIB), zip->blob->size);
	close(fd);
	check_load(&setup, open_tensors(path), "w", storage);
}

/* The padding keeps the pickle away from the parts of every file that are sampled. */
TEST(pytorch, a_pickle_that_is_rewritten_under_the_old_time_makes_the_catalogue_stale)
{
	struct pinstage_tensor_target target = TARGET(.buffer = make_guarded_buffer(4));
	struct setup setup = make_setup(ONE_LANE);
	struct zip *zip = begin_zip(false);
	struct pinstage_tensors *tensors;
	struct stat status;
	const char *path;
	uint64_t offset;
	int fd;

	zip_member(zip, "m/before", make_random_blob(64 * KIB));
	offset = zip_member(zip, "m/data.pkl", pickle_one_view("w", &vector));
	zip_member(zip, "m/data/0", make_random_blob(4));
	zip_member(zip, "m/after", make_random_blob(256 * KIB));
	tensors = open_tensors(path = write_blob(make_scratch_path(), end_zip(zip)));
	CHECK_EQ(chmod(path, 0640), 0);
	OK(try_tensor_load(&setup, tensors, &target, 1));

	fd = open(path, O_WRONLY | O_CLOEXEC);
	CHECK_EQ(fstat(fd, &status), 0);
	pause_a_while();
	CHECK_EQ(pwrite(fd, "v", 1, (off_t)offset + 8), 1);
	CHECK_EQ(futimens(fd, (const struct timespec[]){ status.st_atim, status.st_mtim }), 0);
	close(fd);
	FAILS(try_tensor_load(&setup, tensors, &target, 1), ESTALE);
}
