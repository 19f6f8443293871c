/* SPDX-License-Identifier: MIT */
/*
 * What the targets for formats of records share. They call their parsers directly, since a public
 * function waits for the clock to pass the time of a file that has just been written.
 */
#ifndef TESTS_FUZZ_RECORDS_H
#define TESTS_FUZZ_RECORDS_H

#include "fuzz/fuzz.h"

/* Writes a file with these contents, and opens it. */
struct pinstage_file *open_input(const char *path, const void *data, size_t size);

/* The error must be a documented one that names the file. */
void require_refusal(int err, const char *path);

#endif
