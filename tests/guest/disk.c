/* SPDX-License-Identifier: MIT */
/* A filesystem that really fills up. */
#include "guest/machine.h"
#include "support/scope.h"
#include "support/target.h"

#include <sys/mount.h>
#include <sys/statvfs.h>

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
	FAILS(pinstage_file_commit(job.extent.file, PATIENCE), ENOSPC);
	scope_close(scope);
	CHECK_UNTOUCHED(path);
	EVENTUALLY(free_blocks(path) == before);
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
