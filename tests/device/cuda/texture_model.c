/* SPDX-License-Identifier: MIT */
/* Kernels that match the model say little unless a wrong mode would not. This needs no GPU. */
#include "support/cuda/texture_model.h"
#include "support/cuda/kernels.h"
#include "support/cuda/samplings.h"

/* Whether a kernel that sampled in the other way would fail where this one is wanted. */
static bool tells_apart(const struct picture *picture, const struct point *points,
			const struct pinstage_texture_options *wanted,
			struct pinstage_texture_options other)
{
	for (size_t i = 0; i < SAMPLER_POINTS; i++)
		if (!model_accepts(picture->shape.format, wanted,
				   model_fetch(picture, &other, &points[i], 0),
				   model_fetch(picture, wanted, &points[i], 0)))
			return true;
	return false;
}

static void check_neighbours(const struct picture *picture, struct pinstage_texture_options wanted)
{
	const struct point *points =
		make_points(picture, wanted.flags & PINSTAGE_TEXTURE_NORMALIZED, SAMPLER_POINTS);
	struct pinstage_texture_options other = wanted;

	other.filter = !wanted.filter;
	CHECK(tells_apart(picture, points, &wanted, other));
	other = wanted;
	other.flags ^= PINSTAGE_TEXTURE_NORMALIZED;
	CHECK(tells_apart(picture, points, &wanted, other));
	for (int axis = 0; axis < model_axes(picture->shape.type); axis++) {
		other = wanted;
		for (uint32_t mode = 0; mode <= PINSTAGE_ADDRESS_MIRROR; mode++) {
			other.address[axis] = mode;
			CHECK_EQ(tells_apart(picture, points, &wanted, other),
				 mode != wanted.address[axis]);
		}
	}
}

static void check_samplings(uint32_t type, struct pinstage_format format)
{
	size_t scope = scope_open();
	struct picture picture = make_picture(SAMPLED_SHAPE(type, format));

	for (size_t i = 0; i < SAMPLINGS; i++) {
		struct pinstage_texture_options options = sampling(i, format);

		note_case("type %u, %s", type, sampling_name(&options));
		if (model_allows(format, &options))
			check_neighbours(&picture, options);
	}
	scope_close(scope);
}

TEST(cuda_sampling, the_points_and_tolerances_tell_every_mode_from_every_other)
{
	require_backend(PINSTAGE_BACKEND_CUDA);
	for (uint32_t type = FIRST_IMAGE_TYPE; type <= LAST_IMAGE_TYPE; type++)
		for (size_t i = 0; has_image_type(type) && i < CUDA_FORMATS; i++)
			if (channels_of(cuda_format(i)) == 1)
				check_samplings(type, cuda_format(i));
}
