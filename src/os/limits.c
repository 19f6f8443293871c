/* SPDX-License-Identifier: MIT */
#include "os/limits.h"

#include "base/arith.h"
#include "os/sysfs.h"

#include <dirent.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define UNLIMITED UINT64_MAX

/* Such a function returns the limit that one cgroup's own files set. */
typedef uint64_t read_limit(const char *directory);

static uint64_t read_cpu_limit(const char *directory)
{
	uint64_t quota, period;

	if ((ps_sysfs_number(directory, "cpu.max", "", 0, &quota) &&
	     ps_sysfs_number(directory, "cpu.max", "", 1, &period)) ||
	    (ps_sysfs_number(directory, "cpu.cfs_quota_us", "", 0, &quota) &&
	     ps_sysfs_number(directory, "cpu.cfs_period_us", "", 0, &period)))
		return ps_divide_up(quota, ps_max(period, 1));
	return UNLIMITED;
}

/* Above this limit the kernel throttles the cgroup. Version 1's soft limit throttles nothing. */
static uint64_t read_memory_high(const char *directory)
{
	uint64_t limit;

	return ps_sysfs_number(directory, "memory.high", "", 0, &limit) ? limit : UNLIMITED;
}

/* Version 1 writes "no limit" as the largest number of pages that it can count. */
static uint64_t read_memory_limit(const char *directory)
{
	uint64_t limit;

	if (ps_sysfs_number(directory, "memory.max", "", 0, &limit) ||
	    ps_sysfs_number(directory, "memory.limit_in_bytes", "", 0, &limit))
		return limit < UINT64_C(1) << 62 ? limit : UNLIMITED;
	return UNLIMITED;
}

/* Version 1 does not say how much of its kernel memory can be reclaimed, so none of that counts. */
static uint64_t read_memory_room(const char *directory)
{
	static const struct {
		const char *usage, *reclaimable[4];
	} versions[] = {
		{ "memory.current", { "active_file ", "inactive_file ", "slab_reclaimable " } },
		{ "memory.usage_in_bytes", { "total_active_file ", "total_inactive_file " } },
	};
	uint64_t limit = ps_min(read_memory_limit(directory), read_memory_high(directory));

	for (size_t i = 0; limit != UNLIMITED && i < PS_COUNT(versions); i++) {
		uint64_t usage, bytes;

		if (!ps_sysfs_number(directory, versions[i].usage, "", 0, &usage))
			continue;
		for (const char *const *key = versions[i].reclaimable; *key; key++)
			if (ps_sysfs_number(directory, "memory.stat", *key, 0, &bytes))
				usage -= ps_min(usage, bytes);
		return limit - ps_min(limit, usage);
	}
	return limit;
}

/*
 * Returns the tightest limit from a cgroup up to its hierarchy's mount point. A container can be
 * shown a path of the host while its own cgroup is mounted at the top; the walk ends there all the
 * same.
 */
static uint64_t tightest_above(const char *mount, const char *cgroup, read_limit *read_one)
{
	uint64_t limit = UNLIMITED;
	char directory[PATH_MAX];
	char *slash;

	if (snprintf(directory, sizeof(directory), "%s%s", mount, cgroup) >= (int)sizeof(directory))
		return UNLIMITED;
	for (;;) {
		limit = ps_min(limit, read_one(directory));
		slash = strrchr(directory + strlen(mount), '/');
		if (!slash)
			return limit;
		*slash = '\0';
	}
}

static bool lists_controller(char *controllers, const char *controller)
{
	while (controllers)
		if (strcmp(strsep(&controllers, ","), controller) == 0)
			return true;
	return false;
}

/* Lines of /proc/self/cgroup are "id:controllers:path", and version 2 names no controllers. */
static char *match_controller(char *line, const void *controller)
{
	char *controllers;

	line[strcspn(line, "\n")] = '\0';
	strsep(&line, ":");
	controllers = strsep(&line, ":");
	return lists_controller(controllers, controller) ? line : NULL;
}

/* The controller is "" for the hierarchy of version 2. */
static uint64_t hierarchy_limit(const char *root, const char *controller, read_limit *read_one)
{
	struct ps_sysfs_line line;
	const char *cgroup =
		ps_sysfs_search(root, "proc/self/cgroup", match_controller, controller, &line);
	char mount[PATH_MAX];

	if (!cgroup)
		return UNLIMITED;
	snprintf(mount, sizeof(mount), "%s/sys/fs/cgroup/%s", root, controller);
	return tightest_above(mount, cgroup, read_one);
}

static uint64_t cgroup_limit(const char *root, const char *controller, read_limit *read_one)
{
	return ps_min(hierarchy_limit(root, "", read_one),
		      hierarchy_limit(root, controller, read_one));
}

uint64_t ps_cpu_quota(const char *root)
{
	return cgroup_limit(root, "cpu", read_cpu_limit);
}

uint64_t ps_cgroup_memory_limit(const char *root)
{
	return cgroup_limit(root, "memory", read_memory_limit);
}

uint64_t ps_cgroup_memory_high(const char *root)
{
	return cgroup_limit(root, "memory", read_memory_high);
}

uint64_t ps_cgroup_memory_available(const char *root)
{
	return cgroup_limit(root, "memory", read_memory_room);
}

uint64_t ps_machine_memory_available(const char *root)
{
	uint64_t kib = ps_memory_total() / PS_KIB;

	ps_sysfs_number(root, "proc/meminfo", "MemAvailable:", 0, &kib);
	return kib * PS_KIB;
}

uint64_t ps_memory_available(const char *root)
{
	return ps_min(ps_machine_memory_available(root), ps_cgroup_memory_available(root));
}

unsigned int ps_cpus_usable(void)
{
	uint64_t count;
	cpu_set_t cpus;

	if (sched_getaffinity(0, sizeof(cpus), &cpus) == 0)
		count = (uint64_t)CPU_COUNT(&cpus);
	else
		count = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
	return (unsigned int)ps_clamp(ps_cpu_quota(""), 1, count);
}

uint64_t ps_descriptors_free(void)
{
	DIR *directory = opendir("/proc/thread-self/fd");
	struct rlimit limit = { 0 };
	uint64_t open = 0;

	getrlimit(RLIMIT_NOFILE, &limit);
	if (!directory)
		return limit.rlim_cur / 2;
	for (const struct dirent *entry; (entry = readdir(directory));)
		open += entry->d_name[0] != '.';
	closedir(directory);
	return limit.rlim_cur - ps_min(open, limit.rlim_cur);
}

uint64_t ps_memory_total(void)
{
	return (uint64_t)sysconf(_SC_PHYS_PAGES) * ps_page_size();
}

uint64_t ps_page_size(void)
{
	return (uint64_t)sysconf(_SC_PAGESIZE);
}
