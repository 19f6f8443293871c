/* SPDX-License-Identifier: MIT */
/* What a texture fetch gives, by the rules of the CUDA programming guide, computed on the CPU. */
#ifndef TESTS_SUPPORT_CUDA_TEXTURE_MODEL_H
#define TESTS_SUPPORT_CUDA_TEXTURE_MODEL_H

#include <pinstage.h>
#include <stdbool.h>
#include <stddef.h>

struct picture {
	struct pinstage_image_shape shape; /* with no dimension left 0 */
	const int64_t *numbers;		   /* one for each channel of each pixel, packed */
};

/* As a kernel loads it. The layer of a layered texture follows its last coordinate. */
struct point {
	float at[4];
};

/* Of seeded random numbers, which filtering by quarters leaves exact in HALF and FLOAT. Owned. */
struct picture make_picture(struct pinstage_image_shape shape);

/* The numbers in the picture's format, packed. Owned by the scope. */
uint8_t *picture_bytes(const struct picture *picture);

/*
 * Seeded points inside, at the edges and up to two sizes outside. All lie an odd number of quarters
 * into a pixel: none is on the line between two, and every product of weights fits the hardware's
 * 8 fractional bits. The sizes must be powers of two, so that normalising loses nothing. Owned.
 */
struct point *make_points(const struct picture *picture, bool normalized, size_t count);

/* How many coordinates an address mode applies to. */
int model_axes(uint32_t image_type);
bool model_is_signed(struct pinstage_format format);
bool model_is_float(struct pinstage_format format);
bool model_gives_integers(struct pinstage_format format, uint64_t flags);

/* Whether CUDA has such a texture of this format. */
bool model_allows(struct pinstage_format format, const struct pinstage_texture_options *options);

double model_fetch(const struct picture *picture, const struct pinstage_texture_options *options,
		   const struct point *point, uint64_t channel);

/* Whether the hardware may give one number where the model gives another. */
bool model_accepts(struct pinstage_format format, const struct pinstage_texture_options *options,
		   double got, double wanted);

#endif
