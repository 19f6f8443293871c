/* SPDX-License-Identifier: MIT */
#include "guest/machine.h"

#include "support/device/objects.h"
#include "support/harness/scope.h"

#include <fcntl.h>
#include <numaif.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NODE "/sys/devices/system/node/node%u/"
#define PARENT_CGROUP "/sys/fs/cgroup/%d/"
#define CGROUP PARENT_CGROUP "test/"
#define DEVICE "/sys/bus/pci/devices/ffff:f0:00.0/"

/* Holds until the next call. */
__attribute__((format(printf, 1, 2))) static const char *path_of(const char *format, ...)
{
	static char path[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	return path;
}

static void write_text(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

	if (fd < 0 || write(fd, text, strlen(text)) < 0)
		fail(HERE(path), "cannot write \"%s\": %s", text, strerror(errno));
	close(fd);
}

static void write_number(const char *path, long number)
{
	char text[32];

	snprintf(text, sizeof(text), "%ld\n", number);
	write_text(path, text);
}

static uint64_t read_number(const char *path, const char *key)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[8192] = "";
	const char *found;

	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
		fail(HERE(path), "cannot read it: %s", strerror(errno));
	close(fd);
	found = strstr(text, key);
	if (!found)
		fail(HERE(path), "it has no \"%s\"", key);
	return strtoull(found + strlen(key), NULL, 10);
}

static void enter_new_cgroup(void)
{
	CHECK_EQ(mkdir(path_of(PARENT_CGROUP, getpid()), 0755), 0);
	CHECK_EQ(mkdir(path_of(CGROUP, getpid()), 0755), 0);
	set_parent_cgroup("cgroup.subtree_control", "+cpu +cpuset +hugetlb +memory");
	set_cgroup("cgroup.procs", "0");
}

void run_guarded(void (*body)(void))
{
	uint64_t kills;

	if (!getenv("PINSTAGE_GUEST"))
		skip("changes the kernel's settings, so it runs only under tests/guest/run");
	kills = read_number("/proc/vmstat", "oom_kill ");
	write_number("/proc/self/oom_score_adj", 1000);
	set_transparent_pages("madvise");
	for (unsigned node = 0; node < NODES; node++)
		set_hugetlb_pages(node, 0);
	enter_new_cgroup();
	body();
	CHECK_EQ(cgroup_number("../memory.events", "oom "), 0);
	CHECK_EQ(read_number("/proc/vmstat", "oom_kill "), kills);
}

void run_on(unsigned cpus)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	for (unsigned cpu = 0; cpu < CPUS; cpu++)
		if (cpus >> cpu & 1)
			CPU_SET(cpu, &set);
	CHECK_EQ(sched_setaffinity(0, sizeof(set), &set), 0);
}

void set_policy(int mode, unsigned long nodes)
{
	CHECK_EQ(set_mempolicy(mode, &nodes, 8 * sizeof(nodes)), 0);
}

void set_cgroup(const char *file, const char *value)
{
	write_text(path_of(CGROUP "%s", getpid(), file), value);
}

void set_parent_cgroup(const char *file, const char *value)
{
	write_text(path_of(PARENT_CGROUP "%s", getpid(), file), value);
}

uint64_t cgroup_number(const char *file, const char *key)
{
	return read_number(path_of(CGROUP "%s", getpid(), file), key);
}

void set_transparent_pages(const char *mode)
{
	write_text("/sys/kernel/mm/transparent_hugepage/enabled", mode);
}

void set_hugetlb_pages(unsigned node, unsigned count)
{
	write_number(path_of(NODE "hugepages/hugepages-2048kB/nr_hugepages", node), count);
	CHECK_EQ(free_hugetlb_pages(node, HUGE_PAGE), count);
}

uint64_t free_hugetlb_pages(unsigned node, uint64_t page_bytes)
{
	return read_number(path_of(NODE "hugepages/hugepages-%ukB/free_hugepages", node,
				   (unsigned)(page_bytes / KIB)),
			   "");
}

uint64_t reserved_hugetlb_pages(void)
{
	return read_number("/proc/meminfo", "HugePages_Rsvd:");
}

uint64_t node_memory(unsigned node, const char *key)
{
	return read_number(path_of(NODE "meminfo", node), key) * KIB;
}

/* A disk's cache goes when its last descriptor is closed. */
void fill_page_cache(unsigned node, uint64_t free_bytes)
{
	int disk = own_descriptor(open(DISK, O_RDONLY | O_CLOEXEC));
	char byte;

	CHECK_EQ(posix_fadvise(disk, 0, 0, POSIX_FADV_RANDOM), 0);
	set_policy(MPOL_BIND, 1UL << node);
	for (off_t at = 0; node_memory(node, "MemFree:") >= free_bytes;) {
		for (int i = 0; i < 32; i++, at += 128 * KIB)
			CHECK_EQ(readahead(disk, at, 128 * KIB), 0);
		CHECK_EQ(pread(disk, &byte, 1, at - 1), 1);
	}
	set_policy(MPOL_DEFAULT, 0);
}

struct pinstage_device *open_device_on(int node)
{
	struct pinstage_device *device;

	CHECK(mkdir(DEVICE, 0755) == 0 || errno == EEXIST);
	write_number(DEVICE "numa_node", node);
	device = open_device("cuda:0");
	CHECK_EQ(device_info(device).numa_node, node);
	return device;
}
