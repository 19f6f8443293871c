/* SPDX-License-Identifier: MIT */
/* Pieces of the reports that commands print. */
#ifndef COMMON_REPORT_H
#define COMMON_REPORT_H

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

/* Lists the names of the PINSTAGE_FALLBACK_* bits in a mask. */
json_t *fallbacks_json(uint64_t fallbacks);

/* Prints a note for each fallback, which says what was refused and how to get it. */
void print_fallbacks(uint64_t fallbacks);

/*
 * Paths and drivers' names need not be UTF-8. Of a text that is not, only the ASCII is kept. A URL
 * loses its secrets.
 */
json_t *text_json(const char *text);

json_t *shape_json(const uint64_t *sizes, uint64_t rank);

/* Prints the object and releases it. A NULL object means that memory ran out. */
int print_json(json_t *object, FILE *stream);

#endif
