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

char *ps_sysfs_find(const char *directory, const char *name, const char *key,
		    struct ps_sysfs_line *line)
{
	char path[PATH_MAX];
	char *rest = NULL;
	FILE *file;

	if (snprintf(path, sizeof(path), "%s/%s", directory, name) >= (int)sizeof(path))
		return NULL;
	file = fopen(path, "re");
	if (!file)
		return NULL;
	while (!rest && fgets(line->text, sizeof(line->text), file))
		if (strncmp(line->text, key, strlen(key)) == 0)
			rest = line->text + strlen(key);
	fclose(file);
	return rest;
}

bool ps_sysfs_number(const char *directory, const char *name, const char *key, unsigned int nth,
		     uint64_t *value)
{
	struct ps_sysfs_line line;
	char *rest = ps_sysfs_find(directory, name, key, &line);

	return rest && nth_number(rest, nth, value);
}
