/* SPDX-License-Identifier: MIT */
/* The filesystems of a container, and a block device with none. */
#include "guest/storage.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

STORAGE_TEST(tmpfs, all_works_and_the_direct_route_falls_back)
{
	work_on("tmpfs", "tmpfs", NULL);
	check_workload(ONE_LANE, make_workload(), MAPPED_OPEN);
}

STORAGE_TEST(overlayfs, all_works_on_the_files_of_a_lower_layer_and_a_save_leaves_that_alone)
{
	const char *base = work_on_ext4(16 * MIB), *upper = make_directory();
	const char *work = make_directory(), *lower = make_directory(), *below, *merged;
	struct workload *workload;

	CHECK_EQ(setenv("TMPDIR", lower, 1), 0);
	workload = make_workload();
	below = workload->target;
	CHECK_EQ(setenv("TMPDIR", base, 1), 0);
	merged = work_on("overlay", "overlay",
			 formatted("lowerdir=%s,upperdir=%s,workdir=%s", lower, upper, work));
	workload->path = formatted("%s%s", merged, workload->path + strlen(lower));
	workload->target = formatted("%s%s", merged, below + strlen(lower));
	check_workload(ONE_LANE, workload, DIRECT_OPEN | MAPPED_OPEN);
	OK(pinstage_file_commit(create_file(workload->target), WAIT_LIMIT));
	CHECK_UNTOUCHED(below);
}

/* Changes a byte that is in none of the file's samples, and returns the time that this stamps. */
static int64_t write_a_byte(const struct sample *sample, uint8_t value)
{
	struct stat status;

	sample_write(sample, sample->size / 3, &value, 1);
	CHECK_EQ(fstat(sample->fd, &status), 0);
	return status.st_mtim.tv_sec * 1000 * MILLISECOND + status.st_mtim.tv_nsec;
}

/* Before Linux 6.13, two writes within one tick of the clock leave a file with the same times. */
STORAGE_TEST(timestamps, a_write_just_after_the_open_is_seen_although_one_came_just_before_it)
{
	struct setup setup = make_setup(ONE_LANE);
	struct pinstage_buffer *buffer = make_guarded_buffer(1);
	const struct sample *sample;
	bool coarse = false;

	work_on("tmpfs", "tmpfs", NULL);
	sample = make_sample(64 * KIB);
	for (int round = 0; !coarse && round < 100; round++) {
		int64_t first = write_a_byte(sample, 1);

		coarse = write_a_byte(sample, 2) == first;
	}
	if (!coarse)
		skip("this kernel gives every write a time of its own");
	for (int round = 0; round < 20; round++) {
		struct pinstage_extent extent;

		write_a_byte(sample, 1);
		extent =
			range(open_file(sample->path, PINSTAGE_FILE_SAME_VERSION), 0, buffer, 0, 1);
		write_a_byte(sample, 2);
		FAILS(try_load(&setup, &extent, 1), ESTALE);
	}
}

static void unmount(void *path)
{
	CHECK_EQ(umount(path), 0);
}

STORAGE_TEST(bind_mount, a_file_that_is_one_is_refused_before_anything_is_saved)
{
	const char *path = make_target();
	struct pinstage_file *file;

	CHECK_EQ(mount(make_target(), path, NULL, MS_BIND, NULL), 0);
	own((void *)path, unmount);
	FAILS(pinstage_file_create(path, NULL, &file), EBUSY);
	MENTIONS(path);
	MENTIONS("mount its directory");
	CHECK_UNTOUCHED(path);
}

static struct workload *disk;
static const char *backing;

static void read_the_disk(const struct setup *setup)
{
	static unsigned turn;
	struct pinstage_file *file = open_file(disk->path, setup->file_flags);
	struct pinstage_extent past =
		range(file, disk->image->size - 1, make_guarded_buffer(2), 0, 2);

	CHECK_EQ(file_info(file).bytes, disk->image->size);
	FAILS(try_load(setup, &past, 1), ERANGE);
	check_work(WORK_LOAD, setup, disk, DIRECT_OPEN | MAPPED_OPEN);
	if (setup->options.route == PINSTAGE_ROUTE_DIRECT)
		check_work(turn++ % 2 ? WORK_EPOCH : WORK_TENSORS, setup, disk, DIRECT_OPEN);
}

/* The file behind the device shows what the commit has really written. */
static void write_in_place(const struct setup *setup, uint64_t offset, uint64_t length)
{
	size_t scope = scope_open();
	struct job job = make_replacement(disk->path, length);

	note_case("%" PRIu64 " bytes at %" PRIu64, length, offset);
	job.extent.file_offset = offset;
	CHECK_EQ(finish(start_save(setup, &job.extent, 1)).direct_bytes > 0,
		 setup->options.route == PINSTAGE_ROUTE_DIRECT && length >= 8 * KIB);
	OK(pinstage_file_commit(job.extent.file, WAIT_LIMIT));
	memcpy(disk->image->bytes + offset, job.bytes, length);
	CHECK_FILE(backing, disk->image->bytes, disk->image->size);
	scope_close(scope);
}

static void write_the_disk(const struct setup *base)
{
	static const uint32_t routes[] = { PINSTAGE_ROUTE_AUTO, PINSTAGE_ROUTE_DIRECT };
	const uint64_t size = disk->image->size;
	struct setup setup = *base;

	for (size_t i = 0; i < COUNT(routes); i++) {
		struct job job = make_replacement(disk->path, 20000);

		setup.options.route = routes[i];
		note_case("past the end");
		job.extent.file_offset = size - 10000;
		FAILS(try_save(&setup, &job.extent, 1), ENOSPC);
		MENTIONS(disk->path);
		MENTIONS("passes its end");
		MENTIONS_NUMBER(size);
		FAILS(pinstage_file_commit(job.extent.file, WAIT_LIMIT), ENOSPC);

		write_in_place(&setup, size - 30001, 30001);
		write_in_place(&setup, 82, 70001);
		write_in_place(&setup, 4095, 2);
	}
}

/* With small sectors, it ends inside a page. */
STORAGE_TEST(block_device, it_is_read_to_its_last_byte_and_written_in_place_but_not_past_that)
{
	static const uint32_t sectors[] = { 512, 4096 };

	for (size_t i = 0; i < COUNT(sectors); i++) {
		disk = make_workload();
		put_repeated(disk->image, "-", -disk->image->size % 4096 + sectors[i]);
		backing = write_blob(make_scratch_path(), disk->image);
		disk->path = make_disk(backing, sectors[i]);
		for_each_engine_and_route(ONE_LANE, read_the_disk);
		for_each_engine(ONE_LANE, write_the_disk);
	}
}
