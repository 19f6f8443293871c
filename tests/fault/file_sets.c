/* SPDX-License-Identifier: MIT */
/* Commits of several files, whichever call fails. */
#include "fault/sweep.h"
#include "support/files/file_set.h"
#include "support/tensor/catalogue.h"

static unsigned old_generation;

static void save_a_set(const struct variant *variant)
{
	const char *directory = make_scratch_path();
	unsigned found;
	int err;

	(void)variant;
	if (old_generation)
		OK(try_save_set(directory, old_generation));
	begin_faults();
	err = end_faults(try_save_set(directory, old_generation + 1));
	found = generation_in(directory);
	CHECK(found == old_generation + 1 || (err && found == old_generation));
}

TEST(fault, a_file_set_is_the_old_one_or_the_new_one)
{
	on_the_host_only();
	for (old_generation = 0; old_generation < 2; old_generation++)
		sweep(save_a_set, BUT_LIMITS);
}

static int save_two_shards(const struct setup *setup, const char *path,
			   const struct pinstage_tensor_source *sources)
{
	struct pinstage_shards *shards = NULL;
	int err = pinstage_shards_save(setup->queue, path, sources, 2, NULL, 1, NULL, &shards);

	if (!err)
		err = pinstage_shards_commit(shards, PINSTAGE_FOREVER);
	pinstage_shards_release(shards);
	return err;
}

static void replace_shards(const struct variant *variant)
{
	const char *path = make_named_path("model.safetensors");
	struct pinstage_buffer *buffer = make_buffer_holding(make_random(1), 1);
	const struct pinstage_tensor_source sources[] = {
		SOURCE(.name = "old", .dtype = "I8", .buffer = buffer),
		SOURCE(.name = "both", .dtype = "I8", .buffer = buffer),
		SOURCE(.name = "new", .dtype = "I8", .buffer = buffer),
	};
	struct setup setup = make_setup(variant->queue);
	struct pinstage_tensors *tensors;
	int err;

	OK(save_two_shards(&setup, path, sources));
	begin_faults();
	err = end_faults(save_two_shards(&setup, path, sources + 1));
	tensors = open_tensors(path_beside(path, ""));
	CHECK_EQ(tensors_info(tensors).count, 2);
	index_of(tensors, err ? "both" : "new");
}

TEST(fault, shards_are_the_old_ones_or_the_new_ones)
{
	on_the_host_only();
	sweep(replace_shards, "@(an allocation|fsync|opendir|getrandom)");
}
