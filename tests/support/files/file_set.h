/* SPDX-License-Identifier: MIT */
/* Numbered generations of one file set. Each has a root and two members of its own. */
#ifndef TESTS_SUPPORT_FILES_FILE_SET_H
#define TESTS_SUPPORT_FILES_FILE_SET_H

#include "support/files/blob.h"
#include "support/files/save_target.h"

#define SET_ROOT "root"
#define SET_FILES 3

int try_begin_set(const char *directory, struct pinstage_file_set **set);

/* The set is owned by the scope. */
struct pinstage_file_set *begin_set(const char *directory);

/* Writes the members without syncing them. Generations count from 1. */
int try_fill_set(struct pinstage_file_set *set, unsigned generation);
int try_commit_set(struct pinstage_file_set *set, unsigned generation);

/* Does all of that, releases the set, and gives the first error. */
int try_save_set(const char *directory, unsigned generation);

/* Fails unless the directory holds a whole generation, or is missing, which gives 0. */
unsigned generation_in(const char *directory);

int count_entries(const char *directory);

#endif
