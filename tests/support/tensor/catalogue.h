/* SPDX-License-Identifier: MIT */
/* Catalogues, held against the tensors that were written. What is made is owned by the scope. */
#ifndef TESTS_SUPPORT_TENSOR_CATALOGUE_H
#define TESTS_SUPPORT_TENSOR_CATALOGUE_H

#include "support/files/save_target.h"
#include "support/loader/fixture.h"
#include "support/tensor/tensor_file.h"

#define TARGET(...) SIZED(pinstage_tensor_target, __VA_ARGS__)
#define SOURCE(...) SIZED(pinstage_tensor_source, __VA_ARGS__)
#define SLICES(...) ((const struct pinstage_slice[]){ __VA_ARGS__ })
#define NUMBERS(...) ((const uint64_t[]){ __VA_ARGS__ })
#define STRINGS(...) ((const char *const[]){ __VA_ARGS__ })

#define CHECK_TEXT(actual, expected) check_text(HERE(#actual), actual, expected)
void check_text(struct place place, const char *actual, const char *expected);

/* A path with this name in a directory of its own. */
const char *make_named_path(const char *name);

struct pinstage_tensors *own_tensors(struct pinstage_tensors *tensors);
struct pinstage_tensors *open_tensors(const char *path);
struct pinstage_tensors *open_all_tensors(const char *const *paths, uint64_t count);

/* With the setup's promise. */
struct pinstage_tensors *open_tensors_for(const struct setup *setup, const char *path);

/* Gives the result of opening, and releases the catalogue. */
int try_open(const char *const *paths, uint64_t count);

/* Opening fails so, and the message holds the path and then the cause. */
#define CHECK_REFUSED(path, errnum, cause) check_refused(HERE(#path), path, errnum, cause)
void check_refused(struct place place, const char *path, int errnum, const char *cause);

struct pinstage_tensors_info tensors_info(const struct pinstage_tensors *tensors);
struct pinstage_tensor_info tensor_info(const struct pinstage_tensors *tensors, uint64_t index);
struct pinstage_metadata_info metadata_info(struct pinstage_tensors *tensors, uint64_t index);
uint64_t index_of(const struct pinstage_tensors *tensors, const char *name);

/* The key is there, and the value is this string. */
void check_metadata_string(struct pinstage_tensors *tensors, uint64_t index, const char *key,
			   const char *value);

/* It lists just these, in this order. */
void check_catalogue(const struct pinstage_tensors *tensors, const struct tensor *expected,
		     uint64_t count);

/* One for each tensor, with no memory. */
struct pinstage_tensor_target *select_all(const struct pinstage_tensors *tensors);

struct pinstage_transfer *start_tensor_load(const struct setup *setup,
					    const struct pinstage_tensors *tensors,
					    const struct pinstage_tensor_target *targets,
					    uint64_t count);

/* Submits, waits, and gives the first error of the two. */
int try_tensor_load(const struct setup *setup, const struct pinstage_tensors *tensors,
		    const struct pinstage_tensor_target *targets, uint64_t count);

/* Copies bytes of a tensor's file, into the machine's order. */
void copy_in_order(const struct tensor *tensor, uint8_t *to, const uint8_t *from, uint64_t size);

/* Checks the catalogue, loads all of it into one allocation, and checks every byte of that. */
void check_loads(const struct setup *setup, const struct pinstage_tensors *tensors,
		 const struct tensor *expected, uint64_t count);

#endif
