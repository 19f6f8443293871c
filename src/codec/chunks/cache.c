/* SPDX-License-Identifier: MIT */
#include "codec/chunks/cache.h"

#include "base/sized.h"
#include "os/limits.h"
#include "os/memory_budget.h"

#include <stdlib.h>
#include <string.h>

#define BUCKET_BITS 16

/* Larger blocks are mapped, since malloc() would keep their memory in the arena of each lane. */
#define LEAST_MAPPED (128 * PS_KIB)

/* Faulting a fresh block in takes longer than LZ4 does to fill it, so freed ones are used again. */
#define MOST_SPARES 256

#define DEFAULT_SHARE 8
#define LARGEST_DEFAULT PS_GIB

TAILQ_HEAD(line, ps_block);

static _Atomic uint64_t budget; /* This is 0 until it is first needed. */

static struct cache {
	uint64_t bytes, pinned_bytes, peak_bytes;
	_Atomic uint64_t hits, decodes;
	/* These entries have no pin. Each line has its oldest first, and the spent go before
	 * others. */
	struct line spent, wanted;
	struct line spares; /* The newest is first, since it may still be in a CPU's cache. */
	unsigned int spare_count;
} cache = { .spent = TAILQ_HEAD_INITIALIZER(cache.spent),
	    .wanted = TAILQ_HEAD_INITIALIZER(cache.wanted),
	    .spares = TAILQ_HEAD_INITIALIZER(cache.spares) };

static LIST_HEAD(bucket, ps_block) buckets[1 << BUCKET_BITS];

/* The parent's blocks may be pinned by threads that a child of fork() does not have. */
static void lock_cache(void)
{
	static unsigned int generation;

	if (!ps_process_lock(&generation) || !cache.peak_bytes)
		return;
	memset(buckets, 0, sizeof(buckets));
	cache = (struct cache){ .spent = TAILQ_HEAD_INITIALIZER(cache.spent),
				.wanted = TAILQ_HEAD_INITIALIZER(cache.wanted),
				.spares = TAILQ_HEAD_INITIALIZER(cache.spares) };
}

static uint64_t default_budget(void)
{
	return ps_clamp(ps_memory_available("") / DEFAULT_SHARE, PS_MIB, LARGEST_DEFAULT);
}

uint64_t ps_chunk_cache_budget(void)
{
	uint64_t unset = 0;

	if (!budget)
		atomic_compare_exchange_strong(&budget, &unset, default_budget());
	return budget;
}

static uint64_t cost_of(const struct ps_block *block)
{
	return block ? block->room + PS_BLOCK_OVERHEAD : 0;
}

static int allocate_data(struct ps_block *block)
{
	struct ps_pages pages;
	int err;

	if (!block || block->data || !block->room)
		return 0;
	err = ps_memory_budget_check_amortised(block->room);
	if (err)
		return err;
	if (block->room < LEAST_MAPPED) {
		block->data = malloc(block->room);
		return block->data ? 0 : ps_fail_memory();
	}
	err = ps_pages_reserve(&pages, block->room, PINSTAGE_PAGES_AUTO);
	if (err)
		return err;
	ps_pages_withhold(&pages);
	block->data = pages.data;
	return 0;
}

/* Unmapping and closing take too long for the lock, so blocks are listed and freed afterwards. */
static void free_blocks(struct line *freed)
{
	for (struct ps_block *block = TAILQ_FIRST(freed), *next; block; block = next) {
		struct ps_pages pages = { block->data, ps_round_up(block->room, ps_page_size()) };

		next = TAILQ_NEXT(block, in_line);
		if (block->room < LEAST_MAPPED)
			free(block->data);
		else if (block->data)
			ps_pages_unmap(&pages);
		pinstage_file_release(block->shard);
		free(block);
	}
}

static struct bucket *bucket_of(const struct ps_chunked_array *array, uint64_t key)
{
	const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);

	return &buckets[((uintptr_t)array * golden + key) * golden >> (64 - BUCKET_BITS)];
}

static struct ps_block *look_up_locked(const struct ps_chunked_array *array, uint64_t key)
{
	struct ps_block *entry;

	LIST_FOREACH(entry, bucket_of(array, key), in_bucket)
	if (entry->array == array && entry->key == key)
		break;
	return entry;
}

static void drop_locked(struct ps_block *block)
{
	if (!block->array)
		return;
	LIST_REMOVE(block, in_bucket);
	LIST_REMOVE(block, in_array);
	block->array = NULL;
}

/* Only whoever has pinned an entry can change which line it belongs in. */
static struct line *line_of(const struct ps_block *entry)
{
	return entry->spent ? &cache.spent : &cache.wanted;
}

/* The block is a spare, or an entry without a pin. */
static void evict_locked(struct ps_block *block, struct line *freed)
{
	if (block->array) {
		TAILQ_REMOVE(line_of(block), block, in_line);
		drop_locked(block);
	} else {
		TAILQ_REMOVE(&cache.spares, block, in_line);
		cache.spare_count--;
	}
	cache.bytes -= cost_of(block);
	TAILQ_INSERT_TAIL(freed, block, in_line);
}

static void trim_locked(uint64_t most, struct line *freed)
{
	while (cache.bytes > most && cache.spare_count)
		evict_locked(TAILQ_LAST(&cache.spares, line), freed);
	while (cache.bytes > most && !TAILQ_EMPTY(&cache.spent))
		evict_locked(TAILQ_FIRST(&cache.spent), freed);
	while (cache.bytes > most && !TAILQ_EMPTY(&cache.wanted))
		evict_locked(TAILQ_FIRST(&cache.wanted), freed);
}

static bool take_data(struct ps_block *block, struct ps_block *donor)
{
	if (block->data || donor->room != block->room)
		return false;
	block->data = donor->data;
	donor->data = NULL;
	return true;
}

static void take_spare_locked(struct ps_block *block, struct line *freed)
{
	struct ps_block *spare;

	TAILQ_FOREACH(spare, &cache.spares, in_line) {
		if (take_data(block, spare)) {
			evict_locked(spare, freed);
			return;
		}
	}
}

enum ps_cache_answer ps_chunk_cache_find(const struct ps_chunked_array *array, uint64_t key,
					 struct ps_block **entry)
{
	enum ps_cache_answer answer = PS_CACHE_PINNED;
	struct ps_block *found;

	lock_cache();
	found = look_up_locked(array, key);
	if (!found || !found->published) {
		answer = found ? PS_CACHE_CLAIMED : PS_CACHE_MISSING;
	} else {
		if (!found->pins++) {
			TAILQ_REMOVE(line_of(found), found, in_line);
			cache.pinned_bytes += cost_of(found);
		}
		*entry = found;
	}
	ps_process_unlock();
	return answer;
}

static enum ps_cache_answer admit_locked(const struct ps_reservation *wanted, uint64_t limit,
					 struct ps_block *entry, struct ps_block *work,
					 struct line *freed)
{
	uint64_t cost = cost_of(entry) + cost_of(work);

	if (entry && look_up_locked(wanted->array, wanted->key))
		return PS_CACHE_CLAIMED;
	if (cache.pinned_bytes && cache.pinned_bytes + cost > limit)
		return PS_CACHE_FULL;
	take_spare_locked(work, freed);
	if (entry) {
		take_spare_locked(entry, freed);
		entry->array = wanted->array;
		entry->key = wanted->key;
		LIST_INSERT_HEAD(bucket_of(entry->array, entry->key), entry, in_bucket);
		LIST_INSERT_HEAD(&wanted->array->entries, entry, in_array);
	}
	cache.bytes += cost;
	cache.pinned_bytes += cost;
	trim_locked(limit, freed);
	cache.peak_bytes = ps_max(cache.peak_bytes, cache.bytes);
	return PS_CACHE_PINNED;
}

static struct ps_block *new_block(uint64_t room)
{
	struct ps_block *block = calloc(1, sizeof(*block));

	if (block) {
		block->room = room;
		block->pins = 1;
	}
	return block;
}

/* A block that has been evicted to make room hands its memory on, if that has the right size. */
static int provide_data(struct ps_block *entry, struct ps_block *work, struct line *freed)
{
	struct ps_block *evicted;
	int err;

	TAILQ_FOREACH(evicted, freed, in_line)
		if (!(entry && take_data(entry, evicted)))
			take_data(work, evicted);
	free_blocks(freed);
	err = allocate_data(entry);
	return err ? err : allocate_data(work);
}

int ps_chunk_cache_reserve(const struct ps_reservation *wanted, struct ps_block **entry,
			   struct ps_block **work)
{
	struct line freed = TAILQ_HEAD_INITIALIZER(freed);
	struct ps_block *new_entry = wanted->array ? new_block(wanted->entry_bytes) : NULL;
	struct ps_block *new_work = new_block(wanted->work_bytes);
	uint64_t limit = ps_chunk_cache_budget();
	int result;

	if (!new_work || (wanted->array && !new_entry)) {
		result = ps_fail_memory();
	} else {
		lock_cache();
		result = (int)admit_locked(wanted, limit, new_entry, new_work, &freed);
		ps_process_unlock();
	}
	if (result != PS_CACHE_PINNED) {
		free(new_entry);
		free(new_work);
		return result;
	}
	result = provide_data(new_entry, new_work, &freed);
	if (result) {
		ps_chunk_cache_unpin(&new_entry, true);
		ps_chunk_cache_unpin(&new_work, true);
	}
	*entry = new_entry;
	*work = new_work;
	return result;
}

void ps_chunk_cache_publish(struct ps_block *entry)
{
	lock_cache();
	entry->published = true;
	ps_process_unlock();
}

/* An entry stays even if it exceeds the budget, or each piece of it would decode it again. */
static void retire_locked(struct ps_block *block, struct line *freed)
{
	cache.pinned_bytes -= cost_of(block);
	if (block->array) {
		/* The budget may have shrunk while others were in use. */
		trim_locked(budget, freed);
		TAILQ_INSERT_TAIL(line_of(block), block, in_line);
		return;
	}
	TAILQ_INSERT_HEAD(&cache.spares, block, in_line);
	cache.spare_count++;
	if (!block->data || block->shard || block->orphaned || cache.bytes > budget)
		evict_locked(block, freed);
	else if (cache.spare_count > MOST_SPARES)
		evict_locked(TAILQ_LAST(&cache.spares, line), freed);
}

void ps_chunk_cache_unpin(struct ps_block **block, bool drop)
{
	struct line freed = TAILQ_HEAD_INITIALIZER(freed);

	if (!*block)
		return;
	lock_cache();
	if (drop || !(*block)->published)
		drop_locked(*block);
	if (!--(*block)->pins)
		retire_locked(*block, &freed);
	ps_process_unlock();
	free_blocks(&freed);
	*block = NULL;
}

/* The spares go too, since it is unknown whether any other array has a use for them. */
void ps_chunk_cache_forget(struct ps_chunked_array *array)
{
	struct line freed = TAILQ_HEAD_INITIALIZER(freed);
	struct ps_block *entry;

	lock_cache();
	while ((entry = LIST_FIRST(&array->entries))) {
		entry->orphaned = true;
		if (entry->pins)
			drop_locked(entry);
		else
			evict_locked(entry, &freed);
	}
	while (cache.spare_count)
		evict_locked(TAILQ_FIRST(&cache.spares), &freed);
	ps_process_unlock();
	free_blocks(&freed);
}

void ps_chunk_cache_count_hit(void)
{
	cache.hits++;
}

void ps_chunk_cache_count_decode(void)
{
	cache.decodes++;
}

void pinstage_chunk_cache_resize(uint64_t bytes)
{
	struct line freed = TAILQ_HEAD_INITIALIZER(freed);

	bytes = bytes ? bytes : default_budget();
	lock_cache();
	budget = bytes;
	trim_locked(bytes, &freed);
	ps_process_unlock();
	free_blocks(&freed);
}

int pinstage_chunk_cache_query(struct pinstage_chunk_cache_info *info)
{
	struct pinstage_chunk_cache_info ours = { .budget = ps_chunk_cache_budget() };

	lock_cache();
	ours.bytes = cache.bytes;
	ours.peak_bytes = cache.peak_bytes;
	ours.hits = cache.hits;
	ours.decodes = cache.decodes;
	ps_process_unlock();
	return ps_sized_export(info, &ours, PS_SIZED(chunk_cache_info));
}
