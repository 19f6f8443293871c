/* SPDX-License-Identifier: MIT */
/* Zarr groups, their attributes, and the levels of OME-Zarr. */
#include "support/tensor/catalogue.h"
#include "support/tensor/compressed.h"

#include <unistd.h>

#define ARRAY2 ZARR2("`|u1`", "7", "")
#define ARRAY3(more) ZARR3("`uint8`", "7", "`bytes`", more)
#define GROUP2 "{`zarr_format`:2}"
#define GROUP3(more) "{`zarr_format`:3,`node_type`:`group`" more "}"
#define TWO_LEVELS "`multiscales`:[{`datasets`:[{`path`:`fine`},{`path`:`coarse`}]}]"

static const char *metadata_of(struct pinstage_tensors *tensors, const char *key)
{
	uint64_t index;

	OK(pinstage_tensors_find_metadata(tensors, key, &index));
	return metadata_info(tensors, index).value;
}

static const char *level_of(const struct pinstage_tensors *tensors, uint64_t level)
{
	uint64_t index;

	OK(pinstage_tensors_find_level(tensors, level, &index));
	return tensor_info(tensors, index).name;
}

TEST(zarr_group, arrays_and_attributes_are_named_by_their_paths)
{
	const char *folder = make_scratch_path();
	struct pinstage_tensors *tensors;

	on_the_host_only();
	write_key(folder, "zarr.json",
		  GROUP3(",`attributes`:{`title`:`sea`,`gap`:NaN},"
			 "`consolidated_metadata`:{`metadata`:{`gone`:" ARRAY3("") "}}"));
	write_key(folder, "deep/zarr.json", GROUP3(",`attributes`:{`n`:[1,2]}"));
	write_key(folder, "deep/t/zarr.json", ARRAY3(",`dimension_names`:[`x`]"));
	write_key(folder, "a/zarr.json", ARRAY3(""));
	write_key(folder, "notes/inner/zarr.json", ARRAY3(""));
	write_key(folder, "README", "text");
	CHECK_EQ(symlink("..", formatted("%s/deep/up", folder)), 0);
	tensors = open_tensors(folder);
	CHECK_EQ(tensors_info(tensors).count, 2);
	CHECK_EQ(index_of(tensors, "a"), 0);
	CHECK_EQ(index_of(tensors, "deep/t"), 1);
	CHECK_TEXT(metadata_of(tensors, "title"), "sea");
	CHECK_TEXT(metadata_of(tensors, "gap"), "NaN");
	CHECK_TEXT(metadata_of(tensors, "deep/n"), "[1,2]");
	CHECK_TEXT(metadata_of(tensors, "deep/t/dimension_names"), "[\"x\"]");
}

TEST(zarr_group, an_array_that_is_not_supported_refuses_only_itself)
{
	const char *folder = write_key(make_scratch_path(), ".zgroup", GROUP2);
	struct pinstage_tensor_target target = TARGET(.buffer = make_guarded_buffer(2));
	struct setup setup = make_setup(ONE_LANE);
	struct pinstage_patches *patches;
	struct pinstage_tensors *tensors;

	on_the_host_only();
	write_key(folder, "a/.zarray", ZARR2("`|u1`", "0", ",`filters`:[{`id`:`lzma`}]"));
	write_key(folder, "b/.zarray", ZARR2("`|O`", "0", ""));
	tensors = open_tensors(write_key(folder, "c/.zarray", ARRAY2));
	FAILS(try_tensor_load(&setup, tensors, &target, 1), ENOTSUP);
	MENTIONS("'lzma'");
	FAILS(pinstage_tensors_store(setup.queue, tensors, &target, NULL), ENOTSUP);
	FAILS(pinstage_patches_create(&SIZED(pinstage_patch_array, .tensors = tensors), 1,
				      NUMBERS(1), 1, 1, &patches),
	      ENOTSUP);
	CHECK(tensor_info(tensors, 1).refusal);
	CHECK_EQ(tensor_info(tensors, 1).flags, PINSTAGE_TENSOR_UNKNOWN_TYPE);
	target.index = 2;
	OK(try_tensor_load(&setup, tensors, &target, 1));
	CHECK_FILLED(target.buffer, 0, 7, 2);
}

TEST(zarr_group, a_damaged_or_unfetched_member_is_an_error_and_never_a_gap)
{
	const char *folder = write_key(make_scratch_path(), ".zgroup", GROUP2);
	const char *metadata = formatted("%s/b/.zarray", folder);

	on_the_host_only();
	CHECK_REFUSED(folder, ENOENT, "no arrays");
	write_key(folder, "a/.zarray", ARRAY2);
	CHECK_REFUSED(write_key(folder, "b/.zarray", "{`zarr_f"), EBADMSG, "b/.zarray");
	CHECK_EQ(unlink(metadata), 0);
	CHECK_EQ(symlink("annexed", metadata), 0);
	CHECK_REFUSED(folder, ENOENT, "b/.zarray is a link");
	CHECK_EQ(unlink(metadata), 0);
	CHECK_EQ(symlink("unmounted/c", formatted("%s/c", folder)), 0);
	CHECK_REFUSED(folder, ENOENT, "/c is a link");
}

TEST(zarr_group, levels_are_in_the_order_of_the_attributes)
{
	const char *old = make_scratch_path(), *folder = make_scratch_path();
	struct pinstage_tensors *tensors;
	uint64_t index;

	on_the_host_only();
	write_key(folder, "zarr.json", GROUP3(",`attributes`:{`ome`:{" TWO_LEVELS "}}"));
	tensors = open_tensors(write_key(folder, "coarse/zarr.json", ARRAY3("")));
	CHECK_TEXT(level_of(tensors, 1), "coarse");
	FAILS(pinstage_tensors_find_level(tensors, 0, &index), EBADMSG);
	MENTIONS("'fine'");
	FAILS(pinstage_tensors_find_level(tensors, 2, &index), ERANGE);

	write_key(old, ".zgroup", GROUP2);
	write_key(old, "0/.zgroup", GROUP2);
	write_key(old, "0/.zattrs", "{" TWO_LEVELS "}");
	write_key(old, "0/coarse/.zarray", ARRAY2);
	write_key(old, "0/fine/.zarray", ARRAY2);
	FAILS(pinstage_tensors_find_level(open_tensors(old), 0, &index), ENOENT);
	CHECK_TEXT(level_of(open_tensors(formatted("%s/0", old)), 0), "fine");
	write_key(old, ".zattrs", "{`bioformats2raw.layout`:3}");
	CHECK_TEXT(level_of(open_tensors(old), 0), "0/fine");
}
