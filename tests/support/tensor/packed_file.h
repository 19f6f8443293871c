/* SPDX-License-Identifier: MIT */
/*
 * Packed files, written bit by bit as pinstage-packed(7) specifies them, and weights to put in
 * them. All is owned by the scope.
 */
#ifndef TESTS_SUPPORT_TENSOR_PACKED_FILE_H
#define TESTS_SUPPORT_TENSOR_PACKED_FILE_H

#include "support/tensor/catalogue.h"

#define PACKED_HEADER 48

/* How the exponents of made-up weights are spread. */
enum spread {
	LIKE_WEIGHTS,
	ONE_EXPONENT,
	MANY_ESCAPES, /* Whole stretches escape one tier, two or all three. */
	ANY_BITS,
	SPREADS,
};

extern const char *const packed_dtypes[5];

/* Any other type than those gets random bytes. */
uint8_t *make_weights(const char *dtype, uint64_t size, enum spread spread, uint64_t *state);

/* A safetensors file whose tensors have the bytes that they point to. */
struct model {
	struct tensor *tensors;
	uint64_t count;
	struct blob *original, *packed;
};

/* Sets each tensor's offset. The header is the one that pinstage_tensors_save() writes. */
struct model make_model(struct tensor *tensors, uint64_t count);

/* Matrices of every packed type and of bytes, in the order of a save, with up to so many rows. */
struct model make_random_model(uint64_t *state, uint64_t most_rows);

uint64_t packed_checksum(const void *bytes, uint64_t size);

/* Writes the file, and tells the model's tensors where it is. */
const char *write_model(struct model *model, const struct blob *contents);

#endif
