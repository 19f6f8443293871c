/* SPDX-License-Identifier: MIT */
/* These functions read the text files of /proc and /sys. */
#ifndef COMMON_SYSTEM_KERNEL_FILES_H
#define COMMON_SYSTEM_KERNEL_FILES_H

#include <limits.h>
#include <stdint.h>

struct line {
	char text[2 * PATH_MAX];
};

/* Returns what follows the key on the first line that starts with it, or an empty line. */
struct line read_line(const char *directory, const char *name, const char *key);

/* Returns -1 if there is no number. */
int64_t read_number(const char *directory, const char *name, const char *key);

#endif
