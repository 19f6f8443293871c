/* SPDX-License-Identifier: MIT */
/* A store says where the chunks of one array are kept. Each format fills in a store of its own. */
#ifndef PS_CODEC_CHUNKS_STORE_H
#define PS_CODEC_CHUNKS_STORE_H

#include "source/source.h"

#include <limits.h>
#include <pinstage/chunks.h>

/* A key has room for 64 coordinates of 19 digits. */
#define PS_KEY_BYTES 1344

/*
 * A chunk is a whole file at a path or URL, and is absent if there is no such file. Or it is a
 * range of a file that is open. With neither a path nor a file it is absent.
 */
struct ps_chunk_place {
	char key[PS_KEY_BYTES]; /* Errors call the chunk so. If this is empty they give its place.
				 */
	char path[PATH_MAX];
	struct pinstage_file *file; /* The store keeps this alive, open for one version. */
	uint64_t offset;
	uint64_t length;
	uint64_t skipped; /* This is as in struct pinstage_chunk. */
};

/* A format embeds this at the start of its own store, whose places never change. */
struct ps_chunk_store {
	/*
	 * Fills in a place that starts empty, for the chunk at these coordinates of the grid, whose
	 * number in C order is given too. With shards all of that means the shard, which must have
	 * a path. Many lanes call this at once, and it does no I/O.
	 */
	int (*locate)(const struct ps_chunk_store *store, const uint64_t *coordinates,
		      uint64_t number, struct ps_chunk_place *place);
	/* Calls ps_file_inherit() for the store's open files. This is NULL if it has none. */
	void (*inherit)(struct ps_chunk_store *store);
	void (*free)(struct ps_chunk_store *store);
	/*
	 * Gives -ESTALE unless the paths still belong to the array that was opened. One that
	 * has been moved or has shrunk would otherwise read as fill values, and the chunks of its
	 * successor as its own. Many lanes call this at once, if it is not NULL.
	 */
	int (*check)(struct ps_chunk_store *store);
	/* A check of URLs that began at this time has passed. It covers what was opened before. */
	_Atomic uint64_t checked_at;
	bool fixed; /* No chunk that is there can have been replaced, as in a commit of the hub. */
};

/* Makes a store of a copy of a table, and holds the files. The grid has so many places. */
int ps_chunk_table_new(struct pinstage_file *const *files, uint64_t file_count,
		       const struct pinstage_chunk *chunks, uint64_t chunk_count, uint64_t places,
		       struct ps_chunk_store **store);

#endif
