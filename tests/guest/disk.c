/* SPDX-License-Identifier: MIT */
/* A filesystem that really fills up. */
#include "guest/storage.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define SIZE UINT64_C(28824000)

static void unmount(void *directory)
{
	CHECK_EQ(umount(directory), 0);
}

static uint64_t free_blocks(const char *path)
{
	struct statvfs status;

	CHECK(statvfs(path, &status) == 0);
	return status.f_bfree;
}

static void overfill(const struct setup *setup, const char *path, struct job job, uint32_t route)
{
	uint64_t before = free_blocks(path);
	size_t scope = scope_open();
	struct setup routed = *setup;

	note_case("route %u", route);
	routed.options.route = route;
	job.extent.file = create_file(path);
	FAILS(try_save(&routed, &job.extent, 1), ENOSPC);
	MENTIONS(path);
	CHECK_EQ(free_blocks(path), before);
	FAILS(pinstage_file_commit(job.extent.file, WAIT_LIMIT), ENOSPC);
	scope_close(scope);
	CHECK_UNTOUCHED(path);
}

static void save_to_a_small_disk(const struct setup *setup)
{
	const char *path = make_scratch_path(), *directory = path_beside(path, "");
	struct job job;

	CHECK_EQ(mount("tmpfs", directory, "tmpfs", 0, "size=8M"), 0);
	own((void *)directory, unmount);
	write_old_file(path);
	job = make_replacement(path, SIZE);
	overfill(setup, path, job, PINSTAGE_ROUTE_AUTO);
	overfill(setup, path, job, PINSTAGE_ROUTE_DIRECT);
	FAILS(pinstage_buffer_save(job.extent.buffer, path), ENOSPC);
	CHECK_UNTOUCHED(path);

	CHECK_EQ(mount(NULL, directory, NULL, MS_REMOUNT, "size=28M"), 0);
	replace(setup, path, &job);
}

GUEST_TEST(disk, a_save_that_fills_it_gives_enospc_and_leaves_the_old_file_and_the_room)
{
	for_each_engine(ONE_LANE, save_to_a_small_disk);
}

static struct workload *workload;

static void fail_to_save(const struct setup *setup)
{
	const uint64_t before = free_blocks(workload->path);
	int disk = own_descriptor(open(workload->path, O_RDONLY | O_CLOEXEC));
	struct outcome outcome;

	FAILS(try_work(WORK_SAVE, setup, workload, &outcome), ENOSPC);
	MENTIONS(workload->target);
	EVENTUALLY(syncfs(disk) == 0 && free_blocks(workload->path) == before);
}

static void save_on_both_routes(const struct setup *setup)
{
	struct setup direct = *setup;

	direct.options.route = PINSTAGE_ROUTE_DIRECT;
	fail_to_save(setup);
	fail_to_save(&direct);
	check_work(WORK_LOAD, &direct, workload, DIRECT_OPEN);
}

/* It allocates blocks only when it writes them back, and has them back only after a commit. */
STORAGE_TEST(disk, ext4_with_room_for_half_a_save_gives_enospc_and_keeps_the_old_file)
{
	struct sample *filler;

	work_on_ext4(16 * MIB);
	workload = make_workload();
	filler = make_sparse_sample(0);
	CHECK_EQ(syncfs(filler->fd), 0);
	CHECK(fallocate(filler->fd, 0, 0, 16 * MIB) && errno == ENOSPC);
	CHECK_EQ(
		ftruncate(filler->fd, (off_t)(sample_size_now(filler) - workload->image->size / 2)),
		0);
	CHECK_EQ(syncfs(filler->fd), 0);
	for_each_engine(ONE_LANE, save_on_both_routes);
}
