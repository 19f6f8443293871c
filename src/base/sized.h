/* SPDX-License-Identifier: MIT */
/*
 * Public structs, which start with their size so that they can grow. One that is shorter than in
 * 1.0 is a slip, such as the size of a pointer, and is refused rather than half read. None has
 * grown yet, so the least is our own size; the first that does must bring its size in 1.0 here.
 */
#ifndef PS_BASE_SIZED_H
#define PS_BASE_SIZED_H

#include <stddef.h>
#include <stdint.h>

/* Reads a caller's struct into ours. NULL is all zeros. */
int ps_sized_import(void *ours, size_t our_size, const void *theirs, const char *name);

/* The same for one of a caller's array, in which all have one size. Kind is what errors call it. */
int ps_sized_import_nth(void *ours, size_t our_size, const void *array, uint64_t index,
			const char *name, const char *kind);

/* Fills a caller's struct from ours. Its size stays, and fields that we lack become zero. */
int ps_sized_export(void *theirs, const void *ours, size_t our_size, const char *name);

/* The same for one of a caller's array, which gets the size of the first. */
int ps_sized_export_nth(void *array, uint64_t index, const void *ours, size_t our_size,
			const char *name);

int ps_check_flags(uint64_t flags, uint64_t known, const char *name);

#endif
