/* SPDX-License-Identifier: MIT */
#include "host/limits.h"

#include "base/arith.h"
#include "host/sysfs.h"

#include <dirent.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define UNLIMITED UINT64_MAX

/* The limit that one cgroup's own files set. */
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

/* Version 1 writes "no limit" as the largest number of pages that it can count. */
static uint64_t read_memory_limit(const char *directory)
{
	uint64_t limit;

	if (ps_sysfs_number(directory, "memory.max", "", 0, &limit) ||
	    ps_sysfs_number(directory, "memory.limit_in_bytes", "", 0, &limit))
		return limit < UINT64_C(1) << 62 ? limit : UNLIMITED;
	return UNLIMITED;
}

static uint64_t read_memory_room(const char *directory)
{
	static const struct {
		const char *usage, *active, *inactive;
	} versions[] = {
		{ "memory.current", "active_file ", "inactive_file " },
		{ "memory.usage_in_bytes", "total_active_file ", "total_inactive_file " },
	};
	uint64_t limit = read_memory_limit(directory);

	for (size_t i = 0; limit != UNLIMITED && i < PS_COUNT(versions); i++) {
		uint64_t usage, active = 0, inactive = 0;

		if (!ps_sysfs_number(directory, versions[i].usage, "", 0, &usage))
			continue;
		ps_sysfs_number(directory, "memory.stat", versions[i].active, 0, &active);
		ps_sysfs_number(directory, "memory.stat", versions[i].inactive, 0, &inactive);
		usage -= ps_min(usage, active + inactive);
		return limit - ps_min(limit, usage);
	}
	return limit;
}

/*
 * The tightest limit from a cgroup up to its hierarchy's mount point. A container can be shown a
 * path of the host while its own cgroup is mounted at the top; the walk ends there all the same.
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

static bool lists(char *controllers, const char *controller)
{
	while (controllers)
		if (strcmp(strsep(&controllers, ","), controller) == 0)
			return true;
	return false;
}

/* Lines of /proc/self/cgroup are "id:controllers:path", and version 2 names no controllers. */
static uint64_t cgroup_limit(const char *root, const char *controller, read_limit *read_one)
{
	char path[PATH_MAX], line[PATH_MAX];
	uint64_t limit = UNLIMITED;
	FILE *file;

	snprintf(path, sizeof(path), "%s/proc/self/cgroup", root);
	file = fopen(path, "re");
	if (!file)
		return UNLIMITED;
	while (fgets(line, sizeof(line), file)) {
		char *cgroup = line;
		char *controllers;

		line[strcspn(line, "\n")] = '\0';
		strsep(&cgroup, ":");
		controllers = strsep(&cgroup, ":");
		if (!cgroup)
			continue;
		if (!*controllers)
			snprintf(path, sizeof(path), "%s/sys/fs/cgroup", root);
		else if (lists(controllers, controller))
			snprintf(path, sizeof(path), "%s/sys/fs/cgroup/%s", root, controller);
		else
			continue;
		limit = ps_min(limit, tightest_above(path, cgroup, read_one));
	}
	fclose(file);
	return limit;
}

uint64_t ps_cpu_quota(const char *root)
{
	return cgroup_limit(root, "cpu", read_cpu_limit);
}

uint64_t ps_cgroup_memory_limit(const char *root)
{
	return cgroup_limit(root, "memory", read_memory_limit);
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
