/* SPDX-License-Identifier: MIT */
/*
 * A disk loses its power at each step of a commit. What the disk holds at that moment is copied to
 * another, and all that the kernel has only cached is lost. The copy is then mounted, as after a
 * restart.
 */
#include "guest/storage.h"
#include "support/fault/inject.h"
#include "support/files/file_set.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <unistd.h>

#define DISK_BYTES (8 * MIB)
#define MOST_CUTS 32

static struct sample *disk, *cuts[MOST_CUTS];
static size_t cut_count;
static int bystander;

/* The disk is sparse, and copying its holes would be slow to emulate. */
static void cut_the_power(void)
{
	struct sample *copy = cuts[cut_count++];
	off_t at = 0;

	CHECK(cut_count < MOST_CUTS);
	while ((at = lseek(disk->fd, at, SEEK_DATA)) >= 0) {
		off_t to = at, end = lseek(disk->fd, at, SEEK_HOLE);

		CHECK(copy_file_range(disk->fd, &at, copy->fd, &to, (size_t)(end - at), 0) > 0);
	}
}

/*
 * Another program's sync commits the journal. That is the worst case, since it puts names on the
 * disk ahead of the data that has not been synced.
 */
static int cut_before_step(enum file_step step)
{
	(void)step;
	CHECK_EQ(write(bystander, "", 1), 1);
	CHECK_EQ(fdatasync(bystander), 0);
	cut_the_power();
	return 0;
}

static const char *mount_ext4(const struct sample *backing)
{
	return work_on("ext4", make_disk(backing->path, 4096), "noauto_da_alloc,noinit_itable");
}

static const char *mount_new_disk(void)
{
	const char *directory;

	disk = make_sparse_sample(DISK_BYTES);
	for (size_t i = 0; i < MOST_CUTS; i++)
		cuts[i] = make_sparse_sample(DISK_BYTES);
	CHECK_EQ(system(formatted("exec /bin/mke2fs -q -t ext4 -b 4096 -N 64 -E "
				  "nodiscard,lazy_journal_init=1 /proc/%d/fd/%d",
				  getpid(), disk->fd)),
		 0);
	directory = mount_ext4(disk);
	CHECK_EQ(unsetenv("TMPDIR"), 0);
	bystander = own_descriptor(creat(formatted("%s/bystander", directory), 0666));
	return directory;
}

/* Gives the generation that has survived, and checks that the next save clears up. */
static unsigned restart_from(const struct sample *cut)
{
	size_t scope = scope_open();
	const char *directory = formatted("%s/set", mount_ext4(cut));
	unsigned found = generation_in(directory);

	OK(try_save_set(directory, 9));
	CHECK_EQ(count_entries(directory), SET_FILES);
	CHECK_EQ(count_beside(directory), 2); /* These are the bystander and lost+found. */
	scope_close(scope);
	return found;
}

static void cut_during_save(const char *directory, unsigned generation)
{
	size_t scope = scope_open(), first = cut_count;

	intercept_steps(cut_before_step);
	OK(try_save_set(directory, generation));
	scope_close(scope);
	cut_the_power();
	for (size_t i = first; i < cut_count; i++) {
		unsigned found;

		note_case("generation %u, cut %zu", generation, i - first);
		found = restart_from(cuts[i]);
		CHECK(found == generation || (found == generation - 1 && i + 1 < cut_count));
		CHECK(i > first || found == generation - 1);
	}
}

STORAGE_TEST(power_cut, at_any_step_of_a_commit_it_leaves_a_whole_set_and_afterwards_the_new_one)
{
	const char *directory = formatted("%s/set", mount_new_disk());

	cut_during_save(directory, 1);
	cut_during_save(directory, 2);
}
