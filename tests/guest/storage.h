/* SPDX-License-Identifier: MIT */
/* Disks and mounts, which go at the end of the scope. */
#ifndef TESTS_GUEST_STORAGE_H
#define TESTS_GUEST_STORAGE_H

#include "guest/fuse/settings.h"
#include "guest/machine.h"
#include "support/engine/workload.h"

/* On one CPU, since signals between several are slow to emulate. */
#define STORAGE_TEST(suite, name)       \
	static void name##_alone(void); \
	GUEST_TEST(suite, name)         \
	{                               \
		run_on(1);              \
		name##_alone();         \
	}                               \
	static void name##_alone(void)

/* A block device that holds what the file does, and its path. */
const char *make_disk(const char *backing, uint32_t sector_bytes);

const char *make_directory(void);

/* Until the scope ends, the directory is $TMPDIR. Then it is unmounted. */
const char *work_in_mount(const char *directory);

/* These mount a new directory, and work in it. */
const char *work_on(const char *type, const char *source, const char *options);
const char *work_on_ext4(uint64_t bytes);

/* The settings of the FUSE servers that are started from now on. All are off. */
struct fuse_settings *make_fuse_settings(void);

/* Shows one directory in another through FUSE, and works there. */
void work_through_fuse(const char *behind, const char *front);

#endif
