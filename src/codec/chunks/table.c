/* SPDX-License-Identifier: MIT */
/* This store is a list of the chunks that exist, sorted by their places. */
#include "codec/chunks/store.h"

#include <stdlib.h>
#include <string.h>

struct table {
	struct ps_chunk_store base;
	struct pinstage_chunk *chunks;
	uint64_t chunk_count;
	uint64_t file_count;
	struct pinstage_file *files[];
};

static int compare_places(const void *a, const void *b)
{
	return ps_compare(((const struct pinstage_chunk *)a)->place,
			  ((const struct pinstage_chunk *)b)->place);
}

static int locate_in_table(const struct ps_chunk_store *store, const uint64_t *coordinates,
			   uint64_t number, struct ps_chunk_place *place)
{
	const struct table *table = (const struct table *)store;
	const struct pinstage_chunk *chunk =
		bsearch(&(struct pinstage_chunk){ .place = number }, table->chunks,
			table->chunk_count, sizeof(*chunk), compare_places);

	(void)coordinates;
	if (chunk) {
		place->file = table->files[chunk->file];
		place->offset = chunk->offset;
		place->length = chunk->length;
		place->skipped = chunk->skipped;
	}
	return 0;
}

static void inherit_table(struct ps_chunk_store *store)
{
	const struct table *table = (const struct table *)store;

	for (uint64_t i = 0; i < table->file_count; i++)
		ps_file_inherit(table->files[i]);
}

static void free_table(struct ps_chunk_store *store)
{
	struct table *table = (struct table *)store;

	for (uint64_t i = 0; i < table->file_count; i++)
		pinstage_file_release(table->files[i]);
	free(table->chunks);
	free(table);
}

static int take_chunks(struct table *table, const struct pinstage_chunk *chunks, uint64_t count,
		       uint64_t places)
{
	int err = 0;

	table->chunks = reallocarray(NULL, ps_max(count, 1), sizeof(*chunks));
	if (!table->chunks)
		return ps_fail_memory();
	for (uint64_t i = 0; !err && i < count; i++) {
		table->chunks[i] = chunks[i];
		err = ps_check_index(chunks[i].place, places, "place for a chunk");
		if (!err)
			err = ps_check_index(chunks[i].file, table->file_count, "file");
	}
	if (err)
		return err;
	table->chunk_count = count;
	qsort(table->chunks, count, sizeof(*chunks), compare_places);
	for (uint64_t i = 1; i < count; i++)
		if (table->chunks[i].place == table->chunks[i - 1].place)
			return ps_fail(EINVAL, "two chunks have the place %" PRIu64 "; list one",
				       table->chunks[i].place);
	return 0;
}

int ps_chunk_table_new(struct pinstage_file *const *files, uint64_t file_count,
		       const struct pinstage_chunk *chunks, uint64_t chunk_count, uint64_t places,
		       struct ps_chunk_store **store)
{
	struct table *table =
		calloc(1, sizeof(*table) + file_count * sizeof(struct pinstage_file *));
	int err;

	if (!table)
		return ps_fail_memory();
	table->base = (struct ps_chunk_store){ .locate = locate_in_table,
					       .inherit = inherit_table,
					       .free = free_table };
	for (; table->file_count < file_count; table->file_count++) {
		table->files[table->file_count] = files[table->file_count];
		ps_object_hold(&files[table->file_count]->object);
	}
	err = take_chunks(table, chunks, chunk_count, places);
	if (err)
		free_table(&table->base);
	else
		*store = &table->base;
	return err;
}
