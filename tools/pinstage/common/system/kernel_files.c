/* SPDX-License-Identifier: MIT */
#include "common/system/kernel_files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct line read_line(const char *directory, const char *name, const char *key)
{
	struct line found = { "" };
	char path[PATH_MAX], *line = NULL;
	size_t size = 0;
	FILE *file;

	if (snprintf(path, sizeof(path), "%s/%s", directory, name) >= (int)sizeof(path))
		return found;
	file = fopen(path, "re");
	if (!file)
		return found;
	while (getline(&line, &size, file) > 0) {
		if (strncmp(line, key, strlen(key)) != 0)
			continue;
		line[strcspn(line, "\n")] = '\0';
		snprintf(found.text, sizeof(found.text), "%s", line + strlen(key));
		break;
	}
	free(line);
	fclose(file);
	return found;
}

int64_t read_number(const char *directory, const char *name, const char *key)
{
	struct line line = read_line(directory, name, key);
	char *end;
	int64_t number = strtoll(line.text, &end, 10);

	return end == line.text ? -1 : number;
}
