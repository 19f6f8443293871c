/* SPDX-License-Identifier: MIT */
/* A file that a save is to replace, alone in its directory. All is owned by the scope. */
#ifndef TESTS_SUPPORT_FILES_SAVE_TARGET_H
#define TESTS_SUPPORT_FILES_SAVE_TARGET_H

#include "support/engine/setup.h"

/* A scratch path that holds the old file. */
const char *make_target(void);
void write_old_file(const char *path);

/* Another name in the same directory. */
const char *path_beside(const char *path, const char *name);
int count_beside(const char *path);

struct pinstage_file *create_file(const char *path);
struct pinstage_file *create_file_with(const char *path, uint64_t flags);

/* From a random buffer into a file that was created for the path. It has no sample. */
struct job make_replacement(const char *path, uint64_t size);

/* Saves it, commits it and checks the file. */
struct pinstage_transfer_info replace(const struct setup *setup, const char *path,
				      const struct job *job);

/* The path holds just these bytes; or still the old file, and nothing lies beside it. */
#define CHECK_FILE(path, expected, size) check_file(HERE(#path), path, expected, size)
#define CHECK_OLD_FILE(path) check_old_file(HERE(#path), path)
#define CHECK_UNTOUCHED(path) (CHECK_OLD_FILE(path), CHECK_EQ(count_beside(path), 0))

void check_file(struct place place, const char *path, const void *expected, uint64_t size);
void check_old_file(struct place place, const char *path);

#endif
