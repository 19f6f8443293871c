/* SPDX-License-Identifier: MIT */
/*
 * The cache on disk keeps blocks of files, for all processes of a machine. It only ever saves time:
 * each page has a checksum, and whatever goes wrong makes a miss.
 */
#ifndef PS_SOURCE_HTTP_CACHE_BLOCKS_H
#define PS_SOURCE_HTTP_CACHE_BLOCKS_H

#include "base/arith.h"
#include "source/http/wire/resource.h"
#include "source/http/wire/sha256.h"

#define PS_CACHE_BLOCK (2 * PS_MIB)

/* This is the cache as one version of one file sees it. */
struct ps_url_cache {
	const char *directory; /* This is NULL if there is no cache. */
	uint64_t budget;
	uint64_t file_bytes;
	struct ps_sha256 key;
};

/* Reads the settings, and makes the directory. The resource must outlive the cache. */
int ps_url_cache_open(struct ps_url_cache *cache, struct ps_resource *resource, uint64_t version,
		      uint64_t file_bytes);

/* Returns whether the block around an offset seems to be there. */
bool ps_url_cache_has(const struct ps_url_cache *cache, uint64_t offset);

/* Reads a range that lies within one block. After false the data is undefined. */
bool ps_url_cache_read(const struct ps_url_cache *cache, char *data, uint64_t offset, uint64_t end);

/*
 * Claims the block at an offset, so that others wait for it and do not fetch it too. Returns a
 * descriptor, or -EAGAIN if another has the claim, or another negative errno, which is not worded.
 */
int ps_url_cache_claim(const struct ps_url_cache *cache, uint64_t offset);

/* Stores the whole block, unless the data is NULL, and gives up the claim. */
void ps_url_cache_settle(const struct ps_url_cache *cache, int claim, uint64_t offset,
			 const char *data);

#endif
