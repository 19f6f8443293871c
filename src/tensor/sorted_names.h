/* SPDX-License-Identifier: MIT */
/* Names in order: to look one up, and to find those that repeat. */
#ifndef PS_TENSOR_SORTED_NAMES_H
#define PS_TENSOR_SORTED_NAMES_H

#include <stddef.h>
#include <stdint.h>

struct ps_name {
	const char *text;
	uint64_t index;
};

/*
 * Lists the names with which the elements of an array begin. Equal ones stay in their order. The
 * caller frees the list; NULL if out of memory.
 */
struct ps_name *ps_names_sort(const void *array, size_t element_bytes, uint64_t count);

/* The first, from this place on, that is the same as the one before it; else the count. */
uint64_t ps_names_repeat(const struct ps_name *names, uint64_t count, uint64_t from);

const struct ps_name *ps_names_find(const struct ps_name *names, uint64_t count, const char *text);

/* For qsort() and bsearch() over pointers to strings. */
int ps_compare_texts(const void *a, const void *b);

#endif
