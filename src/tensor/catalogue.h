/* SPDX-License-Identifier: MIT */
/* The catalogue: the contents of one or more files of one format. */
#ifndef PS_TENSOR_CATALOGUE_H
#define PS_TENSOR_CATALOGUE_H

#include "format/format.h"
#include "tensor/sorted_names.h"

#include <pthread.h>

struct ps_tensor_file {
	struct pinstage_file *file;
	uint64_t bytes; /* when its header was read; of an embedded file, up to its end */
	struct ps_gguf_part split;
};

struct pinstage_tensors {
	struct ps_object object;
	const struct ps_format *format;
	uint64_t file_flags;
	struct ps_tensor_file *files;
	uint64_t file_count;
	struct ps_tensor *all;
	uint64_t count;
	struct ps_metadata *metadata;
	uint64_t metadata_count;
	const char **levels; /* the names of an OME-Zarr image's arrays, the finest first */
	uint64_t level_count;

	/* Once it has been sealed. */
	const char **paths;
	uint64_t *file_bytes, *packed_bytes;
	struct ps_name *names;
	uint64_t bytes;

	pthread_mutex_t lock; /* from then on guards the arena and the metadata. Taken alone */
	struct ps_arena arena;
};

/* NULL if out of memory. */
struct pinstage_tensors *ps_catalogue_new(uint64_t file_flags);

/* 0 if a caller's catalogue can be used. One from before fork() becomes the child's. */
int ps_catalogue_check(const struct pinstage_tensors *tensors);

/* Adds tensors that have been placed in their file, and holds the file. */
int ps_catalogue_add_contents(struct pinstage_tensors *tensors, struct ps_contents *contents);

/* -EINVAL unless the earlier files were of the same format. Free the contents in any case. */
int ps_catalogue_parse(struct pinstage_tensors *tensors, struct ps_reader *reader,
		       const struct ps_format *format, struct ps_contents *contents);

/* Parses a file, and adds its contents. */
int ps_catalogue_add_file(struct pinstage_tensors *tensors, struct ps_reader *reader,
			  const struct ps_format *format);

/* Ends the last file. It checks that no name repeats, and drops the keys that do. */
int ps_catalogue_seal(struct pinstage_tensors *tensors);

/* Puts the tensor and its file before the last error. */
int ps_catalogue_blame(const struct pinstage_tensors *tensors, const struct ps_tensor *tensor,
		       int err);

#endif
