/* SPDX-License-Identifier: MIT */
/* The small text files of /proc and /sys. */
#ifndef PS_HOST_SYSFS_H
#define PS_HOST_SYSFS_H

#include <stdbool.h>
#include <stdint.h>

struct ps_sysfs_line {
	char text[1024];
};

/* What follows key on the first line of directory/name that starts with it, or NULL. */
char *ps_sysfs_find(const char *directory, const char *name, const char *key,
		    struct ps_sysfs_line *line);

/* The nth number there, from 0. False if it is missing, negative or a word such as "max". */
bool ps_sysfs_number(const char *directory, const char *name, const char *key, unsigned int nth,
		     uint64_t *value);

#endif
