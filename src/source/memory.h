/* SPDX-License-Identifier: MIT */
/* This source presents host memory as a file that can be loaded from, or saved to. */
#ifndef PS_SOURCE_MEMORY_H
#define PS_SOURCE_MEMORY_H

#include "source/source.h"

/* The memory must outlive the file, and stay as it is while a load reads it. */
int ps_file_of_memory(const void *data, uint64_t bytes, struct pinstage_file **out);

/*
 * Makes a file, for saves and then loads, of memory that is pinned for the queues that will use it.
 * The file releases the memory's owner when it is closed, or now after a failure.
 */
int ps_file_of_pinned(char *data, uint64_t bytes, void (*release)(void *owner), void *owner,
		      struct pinstage_file **out);

#endif
