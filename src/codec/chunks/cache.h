/* SPDX-License-Identifier: MIT */
/*
 * The process has one cache, whose budget covers decoded chunks, the indexes of shards, and the
 * memory in which lanes read and decode. ps_process_lock() guards it. No function waits: a lane
 * that is told to come back has other requests to look after.
 */
#ifndef PS_CODEC_CHUNKS_CACHE_H
#define PS_CODEC_CHUNKS_CACHE_H

#include "codec/chunks/origin.h"

/* A block counts for so much more than its room, which covers its record and a shard's file. */
#define PS_BLOCK_OVERHEAD PS_KIB

/* A block is memory of the cache. One with an array is an entry, which others can find. */
struct ps_block {
	char *data;
	uint64_t room;

	/* Whoever has reserved an entry sets these, before publishing it. */
	struct ps_chunk_version version;
	struct pinstage_file *shard; /* The entry of an index holds its file. */
	bool absent;

	atomic_bool kept;	/* Some load has expected the chunk to be needed again. */
	atomic_bool spent;	/* The latest has not, so the entry is the first to make room. */
	_Atomic uint64_t taken; /* Loads have taken so many bytes of it. */

	/* Only the cache uses the rest. */
	const struct ps_chunked_array *array; /* This is NULL once the entry has been dropped. */
	uint64_t key;
	unsigned int pins;
	bool published;
	bool orphaned; /* Its array has been released. */
	LIST_ENTRY(ps_block) in_bucket;
	LIST_ENTRY(ps_block) in_array;
	TAILQ_ENTRY(ps_block) in_line;
};

enum ps_cache_answer {
	PS_CACHE_PINNED,  /* The caller has what it asked for, until it unpins that. */
	PS_CACHE_MISSING, /* There is no such entry. */
	PS_CACHE_CLAIMED, /* Somebody else is filling the entry, or has. */
	PS_CACHE_FULL,	  /* The budget has no room until others unpin their blocks. */
};

enum ps_cache_answer ps_chunk_cache_find(const struct ps_chunked_array *array, uint64_t key,
					 struct ps_block **entry);

struct ps_reservation {
	struct ps_chunked_array *array; /* Without this, no entry is made. */
	uint64_t key;
	uint64_t entry_bytes;
	uint64_t work_bytes;
};

/*
 * Gives an enum ps_cache_answer or an error. Both blocks come at once, so that nobody waits for
 * room while holding some. What exceeds the whole budget is granted when nothing else is pinned.
 */
int ps_chunk_cache_reserve(const struct ps_reservation *wanted, struct ps_block **entry,
			   struct ps_block **work);

/* Lets others pin an entry that the caller has reserved and filled. */
void ps_chunk_cache_publish(struct ps_block *entry);

/*
 * Takes NULL, and leaves the pointer so. An entry that was never published is dropped in any case,
 * and whoever waits for it then fills it instead.
 */
void ps_chunk_cache_unpin(struct ps_block **block, bool drop);

/* Drops the entries of an array that is being released. */
void ps_chunk_cache_forget(struct ps_chunked_array *array);

uint64_t ps_chunk_cache_budget(void);

void ps_chunk_cache_count_hit(void);
void ps_chunk_cache_count_decode(void);

#endif
