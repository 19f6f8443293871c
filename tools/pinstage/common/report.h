/* SPDX-License-Identifier: MIT */
/* Pieces of the reports that commands print. */
#ifndef COMMON_REPORT_H
#define COMMON_REPORT_H

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

/* The names of a mask of PINSTAGE_FALLBACK_* bits. */
json_t *fallbacks_json(uint64_t fallbacks);

/* A line on standard error for each: what was refused, and how to get it. */
void print_fallbacks(uint64_t fallbacks);

/* Paths and drivers' names need not be UTF-8. In one that is not, only ASCII is kept. */
json_t *text_json(const char *text);

json_t *shape_json(const uint64_t *sizes, uint64_t rank);

/* Takes over the object, which is NULL if memory ran out. */
int print_json(json_t *object, FILE *stream);

#endif
