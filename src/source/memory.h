/* SPDX-License-Identifier: MIT */
/* This source presents host memory as a file that can be loaded from. */
#ifndef PS_SOURCE_MEMORY_H
#define PS_SOURCE_MEMORY_H

#include "source/source.h"

/* The memory must outlive the file, and stay as it is while a load reads it. */
int ps_file_of_memory(const void *data, uint64_t bytes, struct pinstage_file **out);

#endif
