/* SPDX-License-Identifier: MIT */
/* The stages of a cast that involve F16, with x86's F16C instructions, which compilers do not use.
 */
#ifndef PS_DEVICE_CAST_F16C_H
#define PS_DEVICE_CAST_F16C_H

#include <stdbool.h>
#include <stddef.h>

/* Whether the CPU has AVX2 and F16C. The functions below need both. */
bool ps_has_f16c(void);

/* Each does as many whole vectors as the count holds, and gives how many numbers those were. */
size_t ps_f16c_decode(float *values, const char *packed, size_t count);
size_t ps_f16c_scale(float *values, const float *scales, const float *biases, size_t count);
size_t ps_f16c_encode(char *packed, const float *values, size_t count);

#ifdef __x86_64__
#define PS_WITH_F16C __attribute__((target("avx2,f16c")))
#endif

#endif
