/* SPDX-License-Identifier: MIT */
#include "host/sysfs.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool nth_number(char *text, unsigned int nth, uint64_t *value)
{
	for (unsigned int i = 0; i <= nth; i++) {
		text += strspn(text, " \t");
		if (*text < '0' || *text > '9')
			return false;
		*value = strtoull(text, &text, 10);
	}
	return true;
}

bool ps_sysfs_number(const char *directory, const char *name, const char *key, unsigned int nth,
		     uint64_t *value)
{
	char path[PATH_MAX], line[256];
	bool found = false;
	FILE *file;

	if (snprintf(path, sizeof(path), "%s/%s", directory, name) >= (int)sizeof(path))
		return false;
	file = fopen(path, "re");
	if (!file)
		return false;
	while (fgets(line, sizeof(line), file)) {
		if (strncmp(line, key, strlen(key)) == 0) {
			found = nth_number(line + strlen(key), nth, value);
			break;
		}
	}
	fclose(file);
	return found;
}
