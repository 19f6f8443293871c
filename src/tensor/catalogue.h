/* SPDX-License-Identifier: MIT */
/* The catalogue, and how the parsers fill it. */
#ifndef PS_TENSOR_CATALOGUE_H
#define PS_TENSOR_CATALOGUE_H

#include "base/arena.h"
#include "base/dtype.h"
#include "format/reader.h"
#include "tensor/sorted_names.h"

struct ps_tensor {
	const char *name; /* first, for ps_names_sort() */
	const struct ps_dtype *dtype;
	const uint64_t *shape;
	const uint64_t *strides;
	uint64_t offset;
	uint64_t bytes;
	uint64_t file;
	uint32_t rank;
	uint32_t flags; /* enum pinstage_tensor_flag */
};

/* A tokeniser's arrays take longer to write out than a model does to load, so that waits. */
struct ps_metadata {
	const char *key;   /* first, for ps_names_sort() */
	const char *value; /* NULL until the raw value has been written as JSON */
	uint64_t bytes;
	uint64_t flags;	 /* enum pinstage_metadata_flag */
	const char *raw; /* the value as GGUF has it, with its type before it; else NULL */
	uint64_t raw_bytes;
	bool big_endian;
};

/* What a part of a split GGUF file says of itself. All 0 for any other file. */
struct ps_gguf_part {
	uint64_t number; /* from 0 */
	uint64_t parts;
	uint64_t tensors; /* in all of them */
};

struct ps_tensor_file {
	struct pinstage_file *file;
	uint64_t bytes; /* when its header was read */
	struct ps_gguf_part split;
};

struct pinstage_tensors {
	struct ps_object object;
	uint64_t format; /* enum pinstage_tensors_format */
	uint64_t file_flags;
	struct ps_tensor_file *files;
	uint64_t file_count;
	struct ps_tensor *all;
	uint64_t count;
	struct ps_metadata *metadata;
	uint64_t metadata_count;

	/* Once it has been sealed. */
	const char **paths;
	struct ps_name *names;
	uint64_t bytes;

	pthread_mutex_t lock; /* from then on guards the arena and the metadata. Taken alone */
	struct ps_arena arena;
};

/* NULL if out of memory. */
struct pinstage_tensors *ps_catalogue_new(uint64_t file_flags);

/* 0 if a caller's catalogue can be used. One from before fork() becomes the child's. */
int ps_catalogue_check(const struct pinstage_tensors *tensors);

/* Holds the header's file. What is added from now on is in that. */
int ps_catalogue_add_file(struct pinstage_tensors *tensors, const struct ps_reader *reader);

/* Copies the name and the shape, and works out the strides and, for a known type, the bytes. */
int ps_catalogue_add(struct pinstage_tensors *tensors, struct ps_tensor tensor,
		     uint64_t name_bytes);

/* Copies the key, and the raw value if there is one, or else the value. */
int ps_catalogue_add_metadata(struct pinstage_tensors *tensors, struct ps_metadata entry,
			      uint64_t key_bytes);

/*
 * Ends a file, whose tensors are those from first on. It moves them by the start of the data,
 * sorts them, and checks that they lie within the file and apart.
 */
int ps_catalogue_place(struct pinstage_tensors *tensors, uint64_t first, uint64_t start);

/* Ends the last file. It checks that no name repeats, and drops the keys that do. */
int ps_catalogue_seal(struct pinstage_tensors *tensors);

/* Puts the tensor and its file before the last error. */
int ps_catalogue_blame(const struct pinstage_tensors *tensors, const struct ps_tensor *tensor,
		       int err);

#endif
