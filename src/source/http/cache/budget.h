/* SPDX-License-Identifier: MIT */
/* The processes that share a cache keep one count of its bytes, in a file that they lock. */
#ifndef PS_SOURCE_HTTP_CACHE_BUDGET_H
#define PS_SOURCE_HTTP_CACHE_BUDGET_H

#include <stdbool.h>
#include <stdint.h>

/* The blocks lie in so many folders, which are numbered in hexadecimal. */
#define PS_CACHE_FOLDERS 256

/* Gives the file of a block its size, once the oldest blocks have made room for it. */
bool ps_cache_budget_grow(const char *directory, uint64_t budget, int fd, uint64_t bytes);

#endif
