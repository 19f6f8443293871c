/* SPDX-License-Identifier: MIT */
/* Seeded random bytes. Nothing on the way can compress them, and any part can be made again. */
#ifndef COMMON_VERIFY_RANDOM_DATA_H
#define COMMON_VERIFY_RANDOM_DATA_H

#include <stdint.h>

/* Returns a seed that is new in this process, so that stale bytes cannot pass a check. */
uint64_t random_data_seed(void);

/* Returns the next word, and advances a state that began as a seed. */
uint64_t random_data_next(uint64_t *state);

/* Writes the seed's words as bytes, from an offset that is a multiple of 8. */
void random_data_fill(void *data, uint64_t length, uint64_t seed, uint64_t offset);

/* Does what random_data_fill() does, on several threads. */
void random_data_fill_in_parallel(void *data, uint64_t length, uint64_t seed, uint64_t offset);

#endif
