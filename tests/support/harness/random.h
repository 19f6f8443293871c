/* SPDX-License-Identifier: MIT */
/* Seeded numbers. These need no Criterion, so the race programs use them too. */
#ifndef TESTS_SUPPORT_HARNESS_RANDOM_H
#define TESTS_SUPPORT_HARNESS_RANDOM_H

#include <stdint.h>

/* The next number of a sequence that depends only on where the state starts. */
uint64_t next_random(uint64_t *state);
uint64_t below(uint64_t *state, uint64_t limit);

#endif
