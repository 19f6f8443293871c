/* SPDX-License-Identifier: MIT */
#include "guest/storage.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <unistd.h>

const char *make_disk(const char *backing, uint32_t sector_bytes)
{
	struct loop_config config = {
		.fd = (uint32_t)own_descriptor(open(backing, O_RDWR | O_CLOEXEC)),
		.block_size = sector_bytes,
		.info.lo_flags = LO_FLAGS_AUTOCLEAR,
	};
	int control = own_descriptor(open("/dev/loop-control", O_RDWR | O_CLOEXEC));
	const char *path = formatted("/dev/loop%d", ioctl(control, LOOP_CTL_GET_FREE));

	CHECK_EQ(ioctl(own_descriptor(open(path, O_RDWR | O_CLOEXEC)), LOOP_CONFIGURE, &config), 0);
	return path;
}

const char *make_directory(void)
{
	return path_beside(make_scratch_path(), "");
}

/* A ring lets go of its files in the background. */
static void leave(void *directory)
{
	CHECK_EQ(unsetenv("TMPDIR"), 0);
	EVENTUALLY(umount(directory) == 0);
}

const char *work_in_mount(const char *directory)
{
	CHECK_EQ(setenv("TMPDIR", directory, 1), 0);
	return own((void *)directory, leave);
}

const char *work_on(const char *type, const char *source, const char *options)
{
	const char *directory = make_directory();

	CHECK_EQ(mount(source, directory, type, 0, options), 0);
	return work_in_mount(directory);
}

const char *work_on_ext4(uint64_t bytes)
{
	const char *disk = make_disk(make_sparse_sample(bytes)->path, 4096);

	/* Else the kernel complains that this disk cannot zero a range. */
	CHECK_EQ(setenv("UNIX_IO_NOZEROOUT", "1", 1), 0);
	CHECK_EQ(system(formatted("exec /bin/mke2fs -q -t ext4 -b 4096 -N 64 -E "
				  "nodiscard,lazy_journal_init=1 %s",
				  disk)),
		 0);
	return work_on("ext4", disk, NULL);
}

static void unmap_settings(void *mapping)
{
	CHECK_EQ(munmap(mapping, sizeof(struct fuse_settings)), 0);
}

struct fuse_settings *make_fuse_settings(void)
{
	int fd = own_descriptor(
		open(FUSE_SETTINGS_PATH, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
	struct fuse_settings *settings;

	CHECK_EQ(ftruncate(fd, sizeof(*settings)), 0);
	settings = mmap(NULL, sizeof(*settings), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	CHECK(settings != MAP_FAILED);
	return own(settings, unmap_settings);
}

void work_through_fuse(const char *behind, const char *front)
{
	CHECK_EQ(system(formatted("exec faulty_fuse %s %s", behind, front)), 0);
	work_in_mount(front);
}
