/* SPDX-License-Identifier: MIT */
#include "inspect/chunks.h"

#include "common/units.h"
#include "inspect/print.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Each level halves an image, so none has more. */
#define MOST_LEVELS 64

static bool find_level(const struct catalogue *catalogue, uint64_t index, uint64_t *level)
{
	for (*level = 0; *level < MOST_LEVELS; ++*level) {
		uint64_t found;
		int err = pinstage_tensors_find_level(catalogue->tensors, *level, &found);

		if (err == -ENOENT || err == -ERANGE)
			return false;
		if (!err && found == index)
			return true;
	}
	return false;
}

/* The tensor is chunked, so the query cannot fail. */
static struct pinstage_chunks_info query_chunks(const struct catalogue *catalogue, uint64_t index)
{
	struct pinstage_chunks_info chunks = { .struct_size = sizeof(chunks) };

	pinstage_tensors_query_chunks(catalogue->tensors, index, &chunks);
	return chunks;
}

__attribute__((format(printf, 2, 3))) static void add_note(struct chunk_notes *notes,
							   const char *format, ...)
{
	size_t used = strlen(notes->text);
	va_list args;

	va_start(args, format);
	vsnprintf(notes->text + used, sizeof(notes->text) - used, format, args);
	va_end(args);
}

struct chunk_notes describe_chunks(const struct catalogue *catalogue, uint64_t index)
{
	struct pinstage_tensor_info tensor = catalogue_tensor(catalogue, index);
	struct pinstage_chunks_info chunks = query_chunks(catalogue, index);
	struct chunk_notes notes = { "" };
	uint64_t level;

	if (find_level(catalogue, index, &level))
		add_note(&notes, "level %" PRIu64 ", ", level);
	if (tensor.rank)
		add_note(&notes, "chunks of %s", shape_text(chunks.chunk_shape, tensor.rank).text);
	else
		add_note(&notes, "one chunk");
	if (chunks.shard_shape)
		add_note(&notes, " in shards of %s",
			 shape_text(chunks.shard_shape, tensor.rank).text);
	for (uint64_t i = 0; i < chunks.codec_count; i++)
		add_note(&notes, ", %s", chunks.codecs[i]);
	if (tensor.flags & PINSTAGE_TENSOR_BIG_ENDIAN)
		add_note(&notes, ", big-endian");
	return notes;
}

void print_chunks_json(const struct catalogue *catalogue, uint64_t index)
{
	struct pinstage_tensor_info tensor = catalogue_tensor(catalogue, index);
	struct pinstage_chunks_info chunks = query_chunks(catalogue, index);
	uint64_t level;

	print_numbers("chunk_shape", chunks.chunk_shape, tensor.rank);
	if (chunks.shard_shape)
		print_numbers("shard_shape", chunks.shard_shape, tensor.rank);
	printf(", \"chunks\": %" PRIu64 ", \"codecs\": [", chunks.chunk_count);
	for (uint64_t i = 0; i < chunks.codec_count; i++)
		printf("%s\"%s\"", i ? ", " : "", chunks.codecs[i]);
	print_hex("], \"fill_bytes\": \"", chunks.fill, tensor.block_bytes, "\"");
	if (find_level(catalogue, index, &level))
		printf(", \"level\": %" PRIu64, level);
}
