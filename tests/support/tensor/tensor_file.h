/* SPDX-License-Identifier: MIT */
/* Tensor files, written byte by byte. Their data is random. All is owned by the scope. */
#ifndef TESTS_SUPPORT_TENSOR_TENSOR_FILE_H
#define TESTS_SUPPORT_TENSOR_TENSOR_FILE_H

#include "support/files/blob.h"
#include "support/files/sample.h"
#include "support/tensor/tensor_type.h"

#define MOST_AXES 6

struct tensor {
	const char *name, *dtype;
	uint32_t flags; /* enum pinstage_tensor_flag */
	uint32_t rank;
	uint64_t shape[MOST_AXES];
	/* Set when it is written. */
	const char *path;
	uint64_t offset, size;
	const uint8_t *bytes; /* as in the file */
};

#define SCALAR(its_name, type) ((struct tensor){ .name = (its_name), .dtype = (type) })
#define TENSOR(its_name, type, ...)                                     \
	((struct tensor){ .name = (its_name),                           \
			  .dtype = (type),                              \
			  .rank = COUNT(((uint64_t[]){ __VA_ARGS__ })), \
			  .shape = { __VA_ARGS__ } })

/* Vectors of U8 or I8, of 1 to 16 bytes, named "t0", "t1" and so on. */
struct tensor *make_tiny_tensors(const char *dtype, uint64_t count);

uint64_t tensor_size(const struct tensor *tensor);

/* In elements. */
uint64_t tensor_stride(const struct tensor *tensor, uint32_t axis);

/* Text in which ` stands for ", to keep JSON legible. */
const char *json_text(const char *text);

/* A file with this very header, and so much data. */
struct blob *frame_safetensors(const char *header, uint64_t data_bytes);
struct blob *frame_npy(unsigned version, const char *header, uint64_t data_bytes);

/* The header is not padded, and lists the last tensor first. Metadata is json_text(), or NULL. */
const char *write_safetensors(const char *path, struct tensor *tensors, uint64_t count,
			      const char *metadata);

/* As NumPy does it. */
const char *write_npy(const char *path, struct tensor *tensor);

enum gguf_type {
	GGUF_U8,
	GGUF_I8,
	GGUF_U16,
	GGUF_I16,
	GGUF_U32,
	GGUF_I32,
	GGUF_F32,
	GGUF_BOOL,
	GGUF_STRING,
	GGUF_ARRAY,
	GGUF_U64,
	GGUF_I64,
	GGUF_F64,
};

#define GGUF_TENSOR_COUNT_AT 8
#define GGUF_KEY_COUNT_AT 16

/* Takes keys, each followed by its value; then entries of tensors; and then ends. */
struct gguf {
	struct blob *blob;
	bool big_endian;
	uint64_t alignment; /* of what is written, whatever the keys say */
	uint64_t keys, entries;
};

struct gguf *begin_gguf(uint32_t version, bool big_endian);
void gguf_key(struct gguf *gguf, const char *key, uint32_t type);
void gguf_number(struct gguf *gguf, uint32_t type, uint64_t bits);
void gguf_string(struct gguf *gguf, const char *text);
void gguf_array(struct gguf *gguf, uint32_t type, uint64_t count);

/* A key and its value. */
void gguf_pair(struct gguf *gguf, const char *key, uint32_t type, uint64_t bits);

/* The offset counts from the start of the data. */
void gguf_entry(struct gguf *gguf, const struct tensor *tensor, uint32_t type, uint64_t offset);
struct blob *end_gguf(struct gguf *gguf, uint64_t data_bytes);

/* Adds the entries, and ends it. The last tensor is not padded. */
const char *write_gguf(const char *path, struct gguf *gguf, struct tensor *tensors, uint64_t count);

#endif
