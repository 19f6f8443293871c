/* SPDX-License-Identifier: MIT */
/* The CPU's cache. */
#ifndef PS_BASE_CACHE_H
#define PS_BASE_CACHE_H

#include <stdint.h>

#define PS_CACHE_LINE 64

/* Asks for bytes that will be read soon. It cannot fault, whatever the address. */
static inline void ps_cache_prefetch(const void *start, uint64_t bytes)
{
	const char *line = (const char *)start - (uintptr_t)start % PS_CACHE_LINE;

	for (; line < (const char *)start + bytes; line += PS_CACHE_LINE) {
		__builtin_prefetch(line, 0, 2);
		/* Without this, GCC drops a function that does nothing but prefetch. */
		__asm__ volatile("");
	}
}

#endif
