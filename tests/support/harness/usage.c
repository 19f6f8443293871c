/* SPDX-License-Identifier: MIT */
#include "support/harness/usage.h"

#include "support/harness/check.h"

#include <dirent.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static _Atomic int64_t mapped_bytes;

void usage_count_mapping(size_t length, int sign)
{
	size_t page = (size_t)getpagesize();

	mapped_bytes += sign * (int64_t)((length + page - 1) / page * page);
}

/* What follows the prefix on the first line that has it, as a number; -1 if no line has. */
static int64_t number_after(const char *path, const char *prefix)
{
	FILE *file = fopen(path, "re");
	int64_t number = -1;
	char line[256];

	if (!file)
		return -1;
	while (number < 0 && fgets(line, sizeof(line), file))
		if (strncmp(line, prefix, strlen(prefix)) == 0)
			number = strtoll(line + strlen(prefix), NULL, 10);
	fclose(file);
	return number;
}

static int is_numbered(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

static int is_user_thread(const struct dirent *entry)
{
	char path[300];

	snprintf(path, sizeof(path), "/proc/self/task/%s/comm", entry->d_name);
	return is_numbered(entry) && number_after(path, "iou-wrk-") < 0;
}

static int count_entries(const char *path, int (*counts)(const struct dirent *))
{
	DIR *directory = opendir(path);
	int count = 0;

	CHECK(directory);
	for (struct dirent *entry = readdir(directory); entry; entry = readdir(directory))
		count += counts(entry);
	closedir(directory);
	return count;
}

struct usage usage_now(void)
{
	return (struct usage){
		.threads = count_entries("/proc/self/task", is_user_thread),
		.descriptors = count_entries("/proc/self/fd", is_numbered),
		.mapped_bytes = mapped_bytes,
		.locked_bytes = number_after("/proc/self/status", "VmLck:") * 1024,
	};
}

void check_usage_returns(struct usage before)
{
	EVENTUALLY(usage_now().threads <= before.threads);
	EVENTUALLY(usage_now().descriptors <= before.descriptors);
	EVENTUALLY(usage_now().mapped_bytes <= before.mapped_bytes);
	EVENTUALLY(usage_now().locked_bytes <= before.locked_bytes);
}
