/* SPDX-License-Identifier: MIT */
#include "tensor/shard_name.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OF "-of-"
#define MAX_DIGITS 9

static bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

bool ps_shard_name_read(struct ps_shard_name *numbered, const char *path)
{
	const char *name = ps_path_last(path);
	bool found = false;

	for (const char *of = name; (of = strstr(of, OF)); of++) {
		const char *start = of, *total = of + strlen(OF);
		size_t digits = strspn(total, "0123456789");

		while (start > name && is_digit(start[-1]))
			start--;
		if (start == of || of - start > MAX_DIGITS || !digits || digits > MAX_DIGITS)
			continue;
		*numbered = (struct ps_shard_name){ path,
						    (int)(start - path),
						    (int)(of - start),
						    strtoull(start, NULL, 10),
						    strtoull(total, NULL, 10),
						    (int)(total + digits - path) };
		found = true;
	}
	return found;
}

bool ps_shard_name_read_bare(struct ps_shard_name *numbered, const char *path)
{
	const char *name = ps_path_last(path), *end = name + strlen(name), *start;

	while (end > name && !is_digit(end[-1]))
		end--;
	start = end;
	while (start > name && is_digit(start[-1]))
		start--;
	if (start == end || end - start > MAX_DIGITS)
		return false;
	*numbered = (struct ps_shard_name){ .path = path,
					    .start = (int)(start - path),
					    .width = (int)(end - start),
					    .number = strtoull(start, NULL, 10),
					    .end = (int)(end - path) };
	return true;
}

void ps_shard_name_path(const struct ps_shard_name *numbered, uint64_t number, bool padded,
			char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "%.*s%0*" PRIu64 "%s", numbered->start, numbered->path,
		 padded ? numbered->width : 1, number,
		 numbered->path + numbered->start + numbered->width);
}
