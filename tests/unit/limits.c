/* SPDX-License-Identifier: MIT */
/* The system's limits, read from a made-up /proc and /sys. */
#include "os/limits.h"
#include "os/memory_budget.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static char root[] = "/tmp/pinstage-limits-XXXXXX";

static void put(const char *name, const char *text)
{
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", root, name);
	for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(path, 0700);
		*slash = '/';
	}
	file = fopen(path, "we");
	cr_assert_not_null(file);
	fputs(text, file);
	cr_assert_eq(fclose(file), 0);
}

static void make_root(void)
{
	cr_assert_not_null(mkdtemp(root));
	put("proc/meminfo", "MemTotal:  9000 kB\nMemFree:  10 kB\nMemAvailable:    8000 kB\n");
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status, (void)type, (void)place;
	return remove(path);
}

static void remove_root(void)
{
	nftw(root, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

TestSuite(limits, .init = make_root, .fini = remove_root);

Test(limits, without_cgroups_only_the_machine_limits)
{
	cr_assert_eq(ps_cpu_quota(root), UINT64_MAX);
	cr_assert_eq(ps_memory_available(root), 8192000);
}

Test(limits, the_tightest_quota_above_the_process_counts_and_is_rounded_up)
{
	put("proc/self/cgroup", "0::/pod/job/task\n");
	put("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
	put("sys/fs/cgroup/pod/job/cpu.max", "800000 100000\n");
	put("sys/fs/cgroup/pod/job/task/cpu.max", "max 100000\n");
	cr_assert_eq(ps_cpu_quota(root), 3);
}

Test(limits, a_version_1_container_finds_its_quota_at_the_mount_point)
{
	put("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n");
	put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
	put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
	put("sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "1000\n");
	put("sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000\n");
	cr_assert_eq(ps_cpu_quota(root), 2);
	put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
	cr_assert_eq(ps_cpu_quota(root), UINT64_MAX);
}

Test(limits, a_cgroups_page_cache_counts_as_available)
{
	put("proc/self/cgroup", "0::/job\n");
	put("sys/fs/cgroup/job/memory.max", "1000\n");
	put("sys/fs/cgroup/job/memory.current", "900\n");
	put("sys/fs/cgroup/job/memory.stat", "anon 600\ninactive_file 200\nactive_file 100\n");
	cr_assert_eq(ps_memory_available(root), 400);
	put("sys/fs/cgroup/job/memory.current", "5000\n");
	cr_assert_eq(ps_memory_available(root), 0);
}

Test(limits, a_version_1_memory_limit_counts_too)
{
	put("proc/self/cgroup", "4:memory:/job\n");
	put("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "1000\n");
	put("sys/fs/cgroup/memory/job/memory.usage_in_bytes", "700\n");
	put("sys/fs/cgroup/memory/job/memory.stat", "inactive_file 1\ntotal_inactive_file 50\n");
	cr_assert_eq(ps_memory_available(root), 350);
}

Test(limits, memory_high_counts_at_every_level)
{
	put("proc/self/cgroup", "0::/pod/job\n");
	put("sys/fs/cgroup/pod/job/memory.max", "5000\n");
	put("sys/fs/cgroup/pod/job/memory.high", "3000\n");
	put("sys/fs/cgroup/pod/job/memory.current", "100\n");
	cr_assert_eq(ps_memory_available(root), 2900);
	put("sys/fs/cgroup/pod/memory.max", "max\n");
	put("sys/fs/cgroup/pod/memory.high", "4000\n");
	put("sys/fs/cgroup/pod/memory.current", "3500\n");
	cr_assert_eq(ps_memory_available(root), 500);
	cr_assert_eq(ps_cgroup_memory_high(root), 3000);
	cr_assert_eq(ps_cgroup_memory_limit(root), 5000);
}

Test(limits, only_reclaimable_slab_counts_as_available)
{
	put("proc/self/cgroup", "0::/job\n");
	put("sys/fs/cgroup/job/memory.max", "1000\n");
	put("sys/fs/cgroup/job/memory.current", "900\n");
	put("sys/fs/cgroup/job/memory.stat",
	    "active_file 10\nslab_reclaimable 500\nslab_unreclaimable 200\nslab 700\n");
	cr_assert_eq(ps_memory_available(root), 610);
}

static struct rlimit limit_descriptors(rlim_t count)
{
	struct rlimit before;

	cr_assert_eq(getrlimit(RLIMIT_NOFILE, &before), 0);
	cr_assert_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ count, before.rlim_max }), 0);
	return before;
}

Test(limits, they_are_seen_without_a_free_descriptor_and_no_descriptor_is_closed)
{
	int last = open("/dev/null", O_RDONLY | O_CLOEXEC);
	struct rlimit before;
	uint64_t available;

	if (close_range(INT_MAX, INT_MAX, 0))
		cr_skip_test("needs close_range(), from Linux 5.9");
	put("proc/self/cgroup", "0::/job\n");
	put("sys/fs/cgroup/job/memory.high", "1000\n");
	before = limit_descriptors((rlim_t)last + 1);
	available = ps_memory_available(root);
	setrlimit(RLIMIT_NOFILE, &before);
	cr_assert_eq(available, 1000);
	cr_assert_eq(close(last), 0);
}

Test(limits, memory_is_refused_where_they_cannot_be_read_at_all)
{
	struct rlimit before = limit_descriptors(0);
	int err = ps_memory_budget_check(PS_ANYWHERE, 1);

	setrlimit(RLIMIT_NOFILE, &before);
	cr_assert_eq(err, -ENOMEM);
	cr_assert(strstr(pinstage_last_error(), "ulimit -n"));
}
