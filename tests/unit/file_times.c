/* SPDX-License-Identifier: MIT */
/* The wait until a write would move a file's times. */
#include "source/local/file_times.h"

#include "base/thread.h"

#include <criterion/criterion.h>
#include <linux/magic.h>

static uint64_t read_clock(clockid_t clock)
{
	struct timespec now;

	cr_assert_eq(clock_gettime(clock, &now), 0);
	return ps_nanoseconds(now.tv_sec, (uint64_t)now.tv_nsec);
}

/* Returns how far the kernel's clock is past a new stamp when the wait for it ends. */
static int64_t outwait_new_stamp(int64_t filesystem)
{
	struct ps_file_stamp stamp = { .changed_ns = read_clock(CLOCK_REALTIME),
				       .filesystem = filesystem };

	ps_outwait_stamp(&stamp, ps_now());
	return (int64_t)(read_clock(CLOCK_REALTIME_COARSE) - stamp.changed_ns);
}

Test(file_times, the_kernels_own_stamp_is_outwaited)
{
	cr_assert_gt(outwait_new_stamp(EXT4_SUPER_MAGIC), 0);
}

/* A server has ticks of its own, and FAT's family rounds times down. */
Test(file_times, any_other_stamp_is_outwaited_by_a_hundredth_of_a_second)
{
	const int64_t filesystems[] = { NFS_SUPER_MAGIC, V9FS_MAGIC, MSDOS_SUPER_MAGIC };

	for (size_t i = 0; i < PS_COUNT(filesystems); i++)
		cr_assert_gt(outwait_new_stamp(filesystems[i]), (int64_t)(PS_SECOND / 100));
}
