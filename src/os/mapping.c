/* SPDX-License-Identifier: MIT */
#include "os/mapping.h"

#include "base/arith.h"
#include "base/error.h"
#include "os/limits.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* These are bits of /proc/self/pagemap. */
#define PRESENT (UINT64_C(1) << 63)
#define FILE_OR_SHARED (UINT64_C(1) << 61)
#define EXCLUSIVE (UINT64_C(1) << 56)

static const char *const in_memory[] = { "tmpfs ", "devtmpfs ", "ramfs ", "rootfs ", "hugetlbfs " };

struct reader {
	FILE *file;
	char *line;
	size_t capacity;
	bool more; /* The reader has a line. */
};

static void read_line(struct reader *reader)
{
	reader->more = getline(&reader->line, &reader->capacity, reader->file) > 0;
}

static char *next_field(char *text)
{
	text += strcspn(text, " \n");
	return text + strspn(text, " ");
}

static bool starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

/*
 * Returns whether a device, as "major:minor" in hexadecimal, is a filesystem that writes its pages
 * back. The kernel's own filesystems, for shared and hugetlb memory, are mounted nowhere and have
 * no block device.
 */
static bool writes_back(char *device)
{
	unsigned long major = strtoul(device, &device, 16), minor = strtoul(device + 1, NULL, 16);
	struct reader mounts = { 0 };
	const char *type = NULL;
	char wanted[48];
	bool does;

	if (major)
		return true;
	snprintf(wanted, sizeof(wanted), "0:%lu ", minor);
	mounts.file = fopen("/proc/thread-self/mountinfo", "re");
	if (!mounts.file)
		return true;
	while (!type && (read_line(&mounts), mounts.more))
		if (starts_with(next_field(next_field(mounts.line)), wanted))
			type = strstr(mounts.line, " - ");
	does = type;
	for (size_t i = 0; does && i < PS_COUNT(in_memory); i++)
		does = !starts_with(type + strlen(" - "), in_memory[i]);
	free(mounts.line);
	fclose(mounts.file);
	return does;
}

static bool is_block_device(char *path)
{
	struct stat status;

	path[strcspn(path, "\n")] = '\0';
	return *path == '/' && stat(path, &status) == 0 && S_ISBLK(status.st_mode);
}

/* A mapping's first line has its range, permissions, offset, device, inode and path. */
static void read_head(char *line, struct ps_mapping *mapping)
{
	char *permissions = next_field(line);
	char *device = next_field(next_field(permissions));

	mapping->readable = permissions[0] == 'r';
	mapping->writable = permissions[1] == 'w';
	mapping->shared = permissions[3] == 's';
	mapping->has_inode = *next_field(device) != '0';
	mapping->on_disk = mapping->has_inode &&
			   (writes_back(device) || is_block_device(next_field(next_field(device))));
}

/* Reads lines such as "AnonHugePages: 4096 kB", up to the next mapping. */
static void read_counts(struct reader *reader, struct ps_mapping *mapping)
{
	for (read_line(reader); reader->more && *reader->line >= 'A' && *reader->line <= 'Z';
	     read_line(reader)) {
		uint64_t bytes = strtoull(next_field(reader->line), NULL, 10) * PS_KIB;

		if (strstr(reader->line, "KernelPageSize:"))
			mapping->page_bytes = bytes;
		else if (strstr(reader->line, "AnonHugePages:") ||
			 strstr(reader->line, "PmdMapped:"))
			mapping->huge_bytes += bytes;
	}
}

static int walk_mappings(struct reader *reader, struct ps_pages range, ps_mapping_visitor *visit,
			 void *context)
{
	uintptr_t at = (uintptr_t)range.data, end = at + range.bytes;
	int err = 0;

	for (read_line(reader); !err && reader->more && at < end;) {
		struct ps_mapping mapping = { .page_bytes = ps_page_size() };
		char *dash;
		uintptr_t first = strtoull(reader->line, &dash, 16);
		uintptr_t last = strtoull(dash + 1, NULL, 16);

		if (first > at)
			break;
		if (last > at)
			read_head(reader->line, &mapping);
		read_counts(reader, &mapping);
		if (last <= at)
			continue;
		mapping.pages = (struct ps_pages){ (char *)at, ps_min(last, end) - at };
		mapping.huge_bytes -=
			ps_min(mapping.huge_bytes, last - first - mapping.pages.bytes);
		if (mapping.page_bytes > ps_page_size())
			mapping.huge_bytes = mapping.pages.bytes;
		at += mapping.pages.bytes;
		err = visit(&mapping, context);
	}
	if (!err && at < end)
		return ps_fail(
			EFAULT,
			"nothing is mapped at 0x%" PRIxPTR "; check the address and the size", at);
	return err;
}

int ps_mappings_visit(struct ps_pages range, bool count_pages, ps_mapping_visitor *visit,
		      void *context)
{
	const char *path = count_pages ? "/proc/thread-self/smaps" : "/proc/thread-self/maps";
	struct reader reader = { .file = fopen(path, "re") };
	int err;

	if (!reader.file)
		return ps_fail_errno(errno, "cannot open %s", path);
	err = walk_mappings(&reader, range, visit, context);
	free(reader.line);
	fclose(reader.file);
	return err;
}

/* A private page that can be written must also be this process's alone, or a write copies it. */
uint64_t ps_mapping_absent_bytes(const struct ps_mapping *mapping)
{
	bool copied = mapping->writable && !mapping->shared;
	uint64_t mask = copied ? PRESENT | EXCLUSIVE | FILE_OR_SHARED : PRESENT;
	uint64_t page = ps_page_size(), absent = mapping->pages.bytes;
	uint64_t next = (uintptr_t)mapping->pages.data / page, end = next + absent / page;
	int fd = open("/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
	uint64_t entries[512];

	while (fd >= 0 && next < end) {
		ssize_t got =
			pread(fd, entries, ps_min(sizeof(entries), (end - next) * sizeof(*entries)),
			      (off_t)(next * sizeof(*entries)));

		if (got < (ssize_t)sizeof(*entries))
			break;
		for (size_t i = 0; i < (size_t)got / sizeof(*entries); i++, next++)
			if ((entries[i] & mask) == (mask & ~FILE_OR_SHARED))
				absent -= page;
	}
	if (fd >= 0)
		close(fd);
	return absent;
}
