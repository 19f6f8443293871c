/* SPDX-License-Identifier: MIT */
#include "support/memory/mappings.h"

#include "support/harness/check.h"
#include "support/harness/scope.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

struct mapping {
	void *data;
	uint64_t size;
};

uint64_t round_up_to(uint64_t size, uint64_t unit)
{
	return (size + unit - 1) / unit * unit;
}

uint64_t page_span(const void *data, uint64_t size)
{
	return round_up_to((uintptr_t)data % PAGE + size, PAGE);
}

uint64_t more_than_the_machine_has(void)
{
	struct sysinfo system;

	CHECK(sysinfo(&system) == 0);
	return 2 * (uint64_t)(system.totalram + system.totalswap) * system.mem_unit;
}

static void unmap(void *object)
{
	struct mapping *mapping = object;

	CHECK_EQ(munmap(mapping->data, mapping->size), 0);
}

uint8_t *map_memory(uint64_t size, int protection, int flags, int fd)
{
	struct mapping *mapping = own_memory(sizeof(*mapping));

	mapping->size = size;
	mapping->data = mmap(NULL, size, protection, flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
	CHECK(mapping->data != MAP_FAILED);
	own(mapping, unmap);
	return mapping->data;
}

uint8_t *map_private(uint64_t size)
{
	return map_memory(size, PROT_READ | PROT_WRITE, MAP_PRIVATE, -1);
}

bool lock_memory(const void *data, uint64_t size)
{
	return syscall(SYS_mlock, data, size) == 0;
}

bool can_lock(uint64_t size)
{
	size_t scope = scope_open();
	bool locked = lock_memory(map_memory(size, PROT_READ, MAP_PRIVATE, -1), size);

	scope_close(scope);
	return locked;
}

static uint64_t field(const char *line, const char *name)
{
	size_t length = strlen(name);

	return strncmp(line, name, length) == 0 ? strtoull(line + length, NULL, 10) * KIB : 0;
}

static void add_line(struct smaps *smaps, const char *line, uint64_t overlap)
{
	if (strncmp(line, "VmFlags:", strlen("VmFlags:")) == 0) {
		smaps->mapped += overlap;
		smaps->writable += strstr(line, " wr") ? overlap : 0;
		smaps->locked += strstr(line, " lo") ? overlap : 0;
		smaps->withheld_from_children += strstr(line, " dc") ? overlap : 0;
	}
	smaps->resident += field(line, "Rss:") + field(line, "Private_Hugetlb:");
	smaps->anonymous += field(line, "Anonymous:");
	smaps->transparent_huge += field(line, "AnonHugePages:");
	if (field(line, "KernelPageSize:"))
		smaps->page_bytes = field(line, "KernelPageSize:");
}

struct smaps smaps_of(const void *data, uint64_t size)
{
	uint64_t start = (uintptr_t)data / PAGE * PAGE, end = start + page_span(data, size);
	FILE *file = fopen("/proc/self/smaps", "re");
	struct smaps smaps = { 0 };
	uint64_t overlap = 0;
	char line[8192];

	CHECK(file);
	while (fgets(line, sizeof(line), file)) {
		char *rest;
		uint64_t from = strtoull(line, &rest, 16), to;

		if (*rest == '-') {
			to = strtoull(rest + 1, NULL, 16);
			from = from > start ? from : start;
			to = to < end ? to : end;
			overlap = from < to ? to - from : 0;
		} else if (overlap) {
			add_line(&smaps, line, overlap);
		}
	}
	fclose(file);
	return smaps;
}
