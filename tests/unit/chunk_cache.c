/* SPDX-License-Identifier: MIT */
/* The cache of chunks, with pins that are held for as long as the test says. */
#include "codec/chunks/cache.h"

#include <criterion/criterion.h>

#define ROOM (4 * PS_KIB)
#define COST (ROOM + PS_BLOCK_OVERHEAD)
#define ENTRIES 4

static uint64_t cached_bytes(void)
{
	struct pinstage_chunk_cache_info info = { .struct_size = sizeof(info) };

	cr_assert_eq(pinstage_chunk_cache_query(&info), 0);
	return info.bytes;
}

Test(chunk_cache, what_exceeds_a_new_budget_goes_once_it_is_no_longer_in_use)
{
	struct ps_chunked_array array = { 0 };
	struct ps_block *entries[ENTRIES], *work;

	pinstage_chunk_cache_resize(PS_MIB);
	for (uint64_t key = 0; key < ENTRIES; key++) {
		struct ps_reservation wanted = { .array = &array, .key = key, .entry_bytes = ROOM };

		cr_assert_eq(ps_chunk_cache_reserve(&wanted, &entries[key], &work),
			     PS_CACHE_PINNED);
		ps_chunk_cache_publish(entries[key]);
		ps_chunk_cache_unpin(&work, false);
	}
	pinstage_chunk_cache_resize(2 * COST);
	cr_assert_eq(cached_bytes(), ENTRIES * COST);
	for (uint64_t key = 0; key < ENTRIES; key++)
		ps_chunk_cache_unpin(&entries[key], false);
	cr_assert_eq(cached_bytes(), 2 * COST);
	ps_chunk_cache_forget(&array);
	cr_assert_eq(cached_bytes(), 0);
}
