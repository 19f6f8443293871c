/* SPDX-License-Identifier: MIT */
/* The two forms in which inspect lists a catalogue on standard output. */
#ifndef INSPECT_PRINT_H
#define INSPECT_PRINT_H

#include "inspect/totals.h"

/* A quiet table has only the tensors' rows. */
int inspect_as_table(const struct catalogue *catalogue, const struct totals *totals, bool quiet);

int inspect_as_json(const struct catalogue *catalogue, const struct totals *totals);

/* Prints a comma, and then a member of a JSON object. */
void print_numbers(const char *key, const uint64_t *numbers, uint32_t count);

void print_hex(const char *before, const char *data, size_t length, const char *after);

#endif
