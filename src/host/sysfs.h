/* SPDX-License-Identifier: MIT */
/* Numbers from the small text files of /proc and /sys. */
#ifndef PS_HOST_SYSFS_H
#define PS_HOST_SYSFS_H

#include <stdbool.h>
#include <stdint.h>

/*
 * The nth number (from 0) after key, on the first line of directory/name that starts with key.
 * False if it is missing, negative or a word such as "max".
 */
bool ps_sysfs_number(const char *directory, const char *name, const char *key, unsigned int nth,
		     uint64_t *value);

#endif
