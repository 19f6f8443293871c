/* SPDX-License-Identifier: MIT */
/* Memory for many small things that are all freed together, and for arrays that grow. */
#ifndef PS_BASE_ARENA_H
#define PS_BASE_ARENA_H

#include <stdint.h>

struct ps_arena {
	struct ps_arena_chunk *newest;
	uint64_t used, room; /* of that */
};

/* Aligned for 64-bit numbers. Both give NULL if out of memory. */
void *ps_arena_take(struct ps_arena *arena, uint64_t bytes);

/* With a NUL after it. */
char *ps_arena_copy(struct ps_arena *arena, const void *data, uint64_t bytes);

void ps_arena_free(struct ps_arena *arena);

/*
 * Makes room for one more in an array of malloc()'s that has only ever grown this way. NULL if out
 * of memory, and the array is then as it was.
 */
void *ps_grow(void *array, uint64_t count, uint64_t element_bytes);

#endif
