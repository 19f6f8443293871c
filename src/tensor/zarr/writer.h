/* SPDX-License-Identifier: MIT */
/*
 * A writer is a file for saves. Each save gets a range of that file, with a cell of one chunk's
 * size for each chunk of its box, and copies the chunk's elements there, packed. The lane that
 * completes a cell compresses it, and writes the chunk's own file.
 */
#ifndef PS_TENSOR_ZARR_WRITER_H
#define PS_TENSOR_ZARR_WRITER_H

#include "format/zarr/array.h"
#include "format/zarr/document.h"
#include "tensor/zarr/folder.h"

#include <pinstage/zarr.h>
#include <pthread.h>

/* A box is what one save writes, counted in chunks. */
struct ps_zarr_box {
	struct ps_zarr_box *earlier;
	uint64_t first_cell;
	uint64_t cells;
	struct {
		uint64_t start, count;
	} axes[];
};

/* A cell of which some bytes have come is kept until the rest have. */
struct ps_zarr_cell {
	struct ps_zarr_cell *next;
	uint64_t number;
	_Atomic uint64_t received;
	char data[];
};

struct pinstage_zarr_writer {
	struct pinstage_file file;
	struct ps_zarr_folder folder;
	struct ps_zarr_array array;
	uint64_t chunk_bytes;
	struct ps_text metadata; /* The commit writes this, unless it is empty. */
	struct ps_arena arena;

	pthread_mutex_t lock;	   /* This lock guards the rest. It is taken alone. */
	struct ps_zarr_box *boxes; /* The latest is the first. */
	struct ps_zarr_cell *cells;
	struct ps_error failure; /* The first chunk that could not be written failed with this. */
};

/* A chunk has these coordinates in the grid, and so many of its elements lie within the array. */
struct ps_zarr_chunk {
	uint64_t coordinates[PINSTAGE_TENSOR_MAX_RANK];
	uint64_t counts[PINSTAGE_TENSOR_MAX_RANK];
	uint64_t bytes; /* of those elements */
};

/* Describes the chunk at this position of a box, in C order. */
void ps_zarr_box_chunk(const struct ps_zarr_box *box, const struct ps_chunk_layout *layout,
		       uint64_t position, struct ps_zarr_chunk *chunk);

/*
 * Gives the writer its array and its metadata, from a caller's description. Old is the metadata of
 * the array that is to be replaced, or NULL. Errors do not name the folder.
 */
int ps_zarr_writer_describe(struct pinstage_zarr_writer *writer,
			    const struct pinstage_zarr_array *wanted,
			    const struct ps_zarr_document *old);

/* These are the operations of the writer's source, which run on the lanes. */
extern const struct ps_source ps_zarr_writer_source;

/* These two are operations of that source too. */
int ps_zarr_writer_commit(struct pinstage_file *file);
void ps_zarr_writer_free(struct pinstage_file *file);

static inline struct pinstage_zarr_writer *ps_zarr_writer_of(const struct pinstage_file *file)
{
	return (struct pinstage_zarr_writer *)file;
}

#endif
