/* SPDX-License-Identifier: MIT */
/* These functions read the small text files of /proc and /sys. */
#ifndef PS_OS_SYSFS_H
#define PS_OS_SYSFS_H

#include <stdbool.h>
#include <stdint.h>

struct ps_sysfs_line {
	char text[4096];
};

/*
 * A matcher returns the wanted part of a line, which it may change, or NULL to get the next line.
 */
typedef char *ps_sysfs_matcher(char *line, const void *key);

/*
 * Returns the first match in directory/name, or NULL. It works even if the process has no free
 * descriptor.
 */
char *ps_sysfs_search(const char *directory, const char *name, ps_sysfs_matcher *match,
		      const void *key, struct ps_sysfs_line *line);

/*
 * Returns how many files this thread has failed to read for lack of resources, though they may
 * exist.
 */
unsigned int ps_sysfs_failures(void);

/* Returns what follows the key on the first line of directory/name that starts with it, or NULL. */
char *ps_sysfs_find(const char *directory, const char *name, const char *key,
		    struct ps_sysfs_line *line);

/*
 * Reads the nth number after the key, counting from 0. Returns false if the number is missing,
 * negative or a word such as "max".
 */
bool ps_sysfs_number(const char *directory, const char *name, const char *key, unsigned int nth,
		     uint64_t *value);

#endif
