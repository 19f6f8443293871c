/* SPDX-License-Identifier: MIT */
/* What a parser finds in one file: its tensors and its metadata. */
#ifndef PS_FORMAT_CONTENTS_H
#define PS_FORMAT_CONTENTS_H

#include "codec/chunks/array.h"
#include "format/reader.h"

struct ps_tensor {
	const char *name; /* first, for ps_names_sort() */
	const struct ps_dtype *dtype;
	const uint64_t *shape;
	const uint64_t *strides;	 /* in elements */
	struct ps_chunked_array *chunks; /* NULL unless it is stored in chunks */
	const char *refusal; /* NULL, or why it cannot be loaded. The arena holds the text */
	uint64_t offset;
	uint64_t bytes; /* of its elements, whatever its strides */
	uint64_t file;	/* which the catalogue sets */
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
	const struct pinstage_value *typed; /* NULL until the raw value has been asked for so */
};

/* What a part of a split GGUF file says of itself. All 0 for any other file. */
struct ps_gguf_part {
	uint64_t number; /* from 0 */
	uint64_t parts;
	uint64_t tensors; /* in all of them */
};

/* The caller of a parser sets the reader and the arena, and the rest starts as zeros. */
struct ps_contents {
	struct ps_reader *reader;
	struct ps_arena *arena; /* holds names, shapes and values, and may outlive the contents */
	struct ps_tensor *tensors;
	uint64_t count;
	struct ps_metadata *metadata;
	uint64_t metadata_count;
	struct ps_gguf_part split;
	/* The offsets count in this file, which the contents own; if it is NULL, in the reader's.
	 */
	struct pinstage_file *decompressed;
};

static inline struct pinstage_file *ps_contents_file(const struct ps_contents *contents)
{
	return contents->decompressed ? contents->decompressed : contents->reader->file;
}

/* Returns where in that file the tensors' offsets count from. */
static inline uint64_t ps_contents_base(const struct ps_contents *contents)
{
	return contents->decompressed ? 0 : contents->reader->base;
}

static inline uint64_t ps_contents_file_bytes(const struct ps_contents *contents)
{
	return contents->decompressed ? contents->decompressed->bytes
				      : contents->reader->file_bytes;
}

/*
 * Adds a tensor with copies of its name, shape and strides, and works out the bytes of a known
 * type. A tensor without strides is packed, in the order that its flags give.
 */
int ps_contents_add(struct ps_contents *contents, struct ps_tensor tensor, uint64_t name_bytes);

/*
 * Adds a tensor with the array's type, shape and byte order, and takes over the caller's reference
 * to the array, also on failure. Of the tensor, the caller sets the name, any further flags, and
 * the offset by which it is sorted among the others.
 */
int ps_contents_add_chunked(struct ps_contents *contents, struct ps_tensor tensor,
			    uint64_t name_bytes, struct ps_chunked_array *array);

/* Copies the key, and the raw value if there is one, or else the value. */
int ps_contents_add_metadata(struct ps_contents *contents, struct ps_metadata entry,
			     uint64_t key_bytes);

enum ps_storage_rule {
	PS_TENSORS_APART, /* the format promises that no two tensors have a byte in common */
	PS_TENSORS_MAY_SHARE,
};

/*
 * Every parser calls this after its last tensor. It moves the tensors by the offset of the file's
 * data, sorts them by offset, and checks that they lie within the file and keep to the rule.
 */
int ps_contents_place(struct ps_contents *contents, uint64_t data_offset,
		      enum ps_storage_rule rule);

/* Frees what the arena does not hold. */
void ps_contents_free(struct ps_contents *contents);

/* Puts the tensor and the path of its file before the last error, if there is one. */
int ps_tensor_blame(const struct ps_tensor *tensor, const char *path, int err);

/* Takes what is counted, in the plural. */
int ps_fail_too_many(const char *path, const char *what);

#endif
