/* SPDX-License-Identifier: MIT */
/* In a Zarr folder each chunk or shard is a file, which may be absent, replaced or out of reach. */
#include "tensor/chunks/fixture.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct volume cube = {
	.rank = 3, .shape = { 20, 30, 50 }, .chunk_shape = { 8, 8, 16 }, .absent_every = 5
};

/* The first box lies in the first chunk, and the second in no file with that chunk. */
static const struct pinstage_slice corner[] = { { 1, 2, 1 }, { 1, 2, 1 }, { 1, 2, 1 } };
static const struct pinstage_slice elsewhere[] = { { 16, 4, 1 }, { 0, 30, 1 }, { 3, 45, 1 } };

static const char *store_folder(const struct volume *volume)
{
	const char *path = make_named_path("volume.zarr");

	volume_write_zarr(volume, path);
	return path;
}

static char *path_in(const char *folder, const char *name)
{
	char *path = own_memory(PATH_MAX);

	snprintf(path, PATH_MAX, "%s/%s", folder, name);
	return path;
}

static void load_and_replace(const struct setup *setup)
{
	for (unsigned int kind = 0; kind < 4; kind++) {
		struct volume volume = cube;
		struct pinstage_tensors *tensors;
		const char *folder;

		volume.uncompressed = kind & 1;
		volume.shard_chunks = kind & 2;
		note_case("kind %u", kind);
		folder = store_folder(&volume);
		tensors = open_tensors(folder);
		for (; volume.salt < 2; volume.salt++) {
			volume_write_zarr(&volume, folder);
			check_box(setup, tensors, &volume, corner);
			check_box(setup, tensors, &volume, elsewhere);
			check_box(setup, tensors, &volume, NULL);
		}
	}
}

TEST(chunk_folders, a_load_gets_the_chunks_that_have_replaced_cached_ones)
{
	for_each_engine(SMALL_QUEUE, load_and_replace);
}

static void check_corner_fails(const struct setup *setup, const struct pinstage_tensors *tensors,
			       int errnum, const char *cause)
{
	note_case("%s", cause);
	FAILS(try_box(setup, tensors, corner), errnum);
	MENTIONS("c.0.0.0");
	MENTIONS(cause);
	check_box(setup, tensors, &cube, elsewhere);
}

TEST(chunk_folders, only_a_chunk_that_does_not_exist_is_filled)
{
	const char *folder = store_folder(&cube), *chunk = path_in(folder, "c.0.0.0");
	struct pinstage_tensors *tensors = open_tensors(folder);
	struct setup setup = make_setup(ONE_LANE);
	struct volume blank = cube;

	on_the_host_only();
	blank.absent_every = 1;
	check_box(&setup, tensors, &cube, corner);
	CHECK_EQ(truncate(chunk, 9), 0);
	check_corner_fails(&setup, tensors, EBADMSG, "damaged");
	CHECK_EQ(truncate(chunk, 0), 0);
	check_corner_fails(&setup, tensors, EBADMSG, "empty");
	CHECK_EQ(truncate(chunk, GIB), 0);
	check_corner_fails(&setup, tensors, EBADMSG, "too many");
	CHECK_EQ(unlink(chunk) || symlink("nowhere", chunk), 0);
	check_corner_fails(&setup, tensors, ENOENT, "leads nowhere");
	CHECK_EQ(unlink(chunk) || mkfifo(chunk, 0600), 0);
	check_corner_fails(&setup, tensors, EINVAL, "not a regular file");
	CHECK_EQ(unlink(chunk), 0);
	check_box(&setup, tensors, &blank, corner);

	CHECK_EQ(rename(folder, make_named_path("moved.zarr")), 0);
	FAILS(try_box(&setup, tensors, corner), ESTALE);
}

TEST(chunk_folders, a_damaged_index_is_named_by_its_shard)
{
	struct setup setup = make_setup(ONE_LANE);
	struct pinstage_tensors *tensors;
	struct volume volume = cube;
	const char *folder;
	off_t size;
	int fd;

	on_the_host_only();
	volume.shard_chunks = 2;
	folder = store_folder(&volume);
	tensors = open_tensors(folder);
	check_box(&setup, tensors, &cube, corner);
	fd = own_descriptor(open(path_in(folder, "c.0.0.0"), O_WRONLY | O_CLOEXEC));
	size = lseek(fd, 0, SEEK_END);
	CHECK_EQ(pwrite(fd, "\1", 1, size - 5), 1);
	check_corner_fails(&setup, tensors, EBADMSG, "crc32c checksum");
	MENTIONS("index");
	CHECK_EQ(ftruncate(fd, 100), 0);
	check_corner_fails(&setup, tensors, ENODATA, "index");
}
