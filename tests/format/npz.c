/* SPDX-License-Identifier: MIT */
/* NumPy's archives. The Python tests have files that NumPy itself wrote. */
#include "support/tensor/archive.h"
#include "support/tensor/catalogue.h"

#define THREE_SHORTS "{'descr': '<i2', 'fortran_order': False, 'shape': (3,)}"

TEST(npz, each_array_is_named_after_its_member_and_other_members_are_passed_over)
{
	struct tensor arrays[] = { TENSOR("z", "F32", 2, 3), TENSOR("in/a.b", "U8", 5) };
	struct setup setup = make_setup(ONE_LANE);

	for (int zip64 = 0; zip64 < 2; zip64++) {
		const char *path = make_scratch_path();
		struct zip *zip = begin_zip(zip64);
		struct pinstage_tensors *tensors;

		zip_member(zip, "notes.txt", make_blob("not an array"));
		for (struct tensor *array = arrays; array < arrays + COUNT(arrays); array++) {
			const struct blob *npy = read_blob(write_npy(make_scratch_path(), array));

			array->offset += zip_member(zip, formatted("%s.npy", array->name), npy);
			array->path = path;
		}
		tensors = open_tensors(write_blob(path, end_zip(zip)));
		CHECK_EQ(tensors_info(tensors).format, PINSTAGE_TENSORS_FORMAT_NPZ);
		check_loads(&setup, tensors, arrays, COUNT(arrays));
	}
}

static const char *write_member(const char *name, const struct blob *member)
{
	struct zip *zip = begin_zip(false);

	zip_member(zip, name, member);
	zip_member(zip, "after", make_random_blob(100));
	return write_blob(make_scratch_path(), end_zip(zip));
}

TEST(npz, a_member_that_is_no_whole_array_is_refused_by_name)
{
	struct blob *cut = frame_npy(1, THREE_SHORTS, 0);

	on_the_host_only();
	cut->size--;
	CHECK_REFUSED(write_member("x.npy", frame_npy(1, THREE_SHORTS, 5)), EBADMSG,
		      "'x.npy': its shape comes to 6");
	CHECK_REFUSED(write_member("x.npy", cut), EBADMSG, "'x.npy': it ends within");
	CHECK_REFUSED(write_member("x.npy", make_blob("")), EBADMSG, "'x.npy': it is no .npy");
	CHECK_REFUSED(write_member("x.npy", frame_npy(4, THREE_SHORTS, 6)), ENOTSUP,
		      "'x.npy': it is of version 4");
	CHECK_REFUSED(write_member("x.npy", frame_npy(1, "{}", 6)), EBADMSG, "'x.npy': its header");
	CHECK_REFUSED(write_member("x.npy.old", frame_npy(1, THREE_SHORTS, 6)), ENOTSUP, "unzip");
	CHECK_REFUSED(write_member("photo.jpg", make_blob("")), ENOTSUP, "unzip");
}
