/* SPDX-License-Identifier: MIT */
/* The ways in which kernels are made to sample. */
#ifndef TESTS_SUPPORT_CUDA_SAMPLINGS_H
#define TESTS_SUPPORT_CUDA_SAMPLINGS_H

#include "support/cuda/shaped.h"

#define SAMPLED_SHAPE(type, format) shape_of_image(type, format, 16, 8, 4)

/* Not every format allows every one. */
#define SAMPLINGS 48
struct pinstage_texture_options sampling(size_t index, struct pinstage_format format);

/* Valid until the next call. */
const char *sampling_name(const struct pinstage_texture_options *options);

#endif
