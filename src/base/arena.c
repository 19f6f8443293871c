/* SPDX-License-Identifier: MIT */
#include "base/arena.h"

#include "base/arith.h"

#include <stdlib.h>
#include <string.h>

#define CHUNK_BYTES (64 * PS_KIB)
#define FIRST_ROOM 16

struct ps_arena_chunk {
	struct ps_arena_chunk *older;
	uint64_t words[];
};

void *ps_arena_take(struct ps_arena *arena, uint64_t bytes)
{
	bytes = ps_round_up(bytes, sizeof(uint64_t));
	if (!arena->newest || bytes > arena->room - arena->used) {
		uint64_t room = ps_max(bytes, CHUNK_BYTES);
		struct ps_arena_chunk *chunk = malloc(sizeof(*chunk) + room);

		if (!chunk)
			return NULL;
		chunk->older = arena->newest;
		*arena = (struct ps_arena){ chunk, 0, room };
	}
	arena->used += bytes;
	return (char *)arena->newest->words + arena->used - bytes;
}

char *ps_arena_copy(struct ps_arena *arena, const void *data, uint64_t bytes)
{
	char *copy = ps_arena_take(arena, bytes + 1);

	if (copy) {
		memcpy(copy, data, bytes);
		copy[bytes] = '\0';
	}
	return copy;
}

void ps_arena_free(struct ps_arena *arena)
{
	while (arena->newest) {
		struct ps_arena_chunk *chunk = arena->newest;

		arena->newest = chunk->older;
		free(chunk);
	}
}

/* It doubles whenever the count reaches a power of two, so its room need not be kept. */
void *ps_grow(void *array, uint64_t count, uint64_t element_bytes)
{
	if (array && (count < FIRST_ROOM || (count & (count - 1))))
		return array;
	return realloc(array, ps_max(2 * count, FIRST_ROOM) * element_bytes);
}
