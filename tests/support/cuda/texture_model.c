/* SPDX-License-Identifier: MIT */
#include "support/cuda/texture_model.h"

#include "support/device/shaped.h"
#include "support/files/sample.h"

#include <string.h>

/* Weights come in 64ths, which take 6 bits of a significand: of 11 in a half, of 24 in a float. */
#define LARGEST_HALF 31
#define LARGEST_FLOAT 4095

int model_axes(uint32_t image_type)
{
	if (image_type == PINSTAGE_IMAGE_3D)
		return 3;
	return image_type == PINSTAGE_IMAGE_2D || image_type == PINSTAGE_IMAGE_2D_ARRAY ? 2 : 1;
}

bool model_is_float(struct pinstage_format format)
{
	return format.type == PINSTAGE_CHANNEL_HALF || format.type == PINSTAGE_CHANNEL_FLOAT;
}

bool model_is_signed(struct pinstage_format format)
{
	return format.type < PINSTAGE_CHANNEL_UINT8 || format.type > PINSTAGE_CHANNEL_UINT32;
}

bool model_gives_integers(struct pinstage_format format, uint64_t flags)
{
	return !model_is_float(format) && flags & PINSTAGE_TEXTURE_READ_INTEGER;
}

static uint64_t channel_bytes(struct pinstage_format format)
{
	return pixel_bytes(format) / channels_of(format);
}

bool model_allows(struct pinstage_format format, const struct pinstage_texture_options *options)
{
	if (model_gives_integers(format, options->flags))
		return options->filter == PINSTAGE_FILTER_POINT;
	return model_is_float(format) || channel_bytes(format) < 4;
}

/* What a promoted integer reads as 1. */
static int64_t largest(struct pinstage_format format)
{
	if (model_is_float(format))
		return format.type == PINSTAGE_CHANNEL_HALF ? LARGEST_HALF : LARGEST_FLOAT;
	return (INT64_C(1) << (8 * channel_bytes(format) - model_is_signed(format))) - 1;
}

static int64_t size_along(const struct picture *picture, int axis)
{
	const struct pinstage_image_shape *shape = &picture->shape;

	return (int64_t)(axis == 0 ? shape->width : axis == 1 ? shape->height : shape->depth);
}

static uint64_t count_numbers(const struct pinstage_image_shape *shape)
{
	return shape->width * shape->height * shape->depth * channels_of(shape->format);
}

static int64_t between(uint64_t *state, int64_t low, int64_t high)
{
	return low + (int64_t)below(state, (uint64_t)(high - low + 1));
}

/* The lowest signed integer is left out: the guide does not say how it is promoted. */
struct picture make_picture(struct pinstage_image_shape shape)
{
	static uint64_t state;
	int64_t *numbers = own_memory(count_numbers(&shape) * sizeof(*numbers));
	int64_t high = largest(shape.format);

	for (uint64_t i = 0; i < count_numbers(&shape); i++)
		numbers[i] = between(&state, model_is_signed(shape.format) ? -high : 0, high);
	return (struct picture){ shape, numbers };
}

static uint32_t encode(uint32_t type, int64_t number)
{
	float single = (float)number;
	uint32_t bits;

	memcpy(&bits, &single, sizeof(bits));
	if (type == PINSTAGE_CHANNEL_FLOAT)
		return bits;
	if (type != PINSTAGE_CHANNEL_HALF || !number)
		return (uint32_t)number;
	/* The sign, and the rest with 13 bits fewer and the exponent's bias at 15, not 127. */
	return (bits >> 16 & 0x8000) | (((bits & 0x7fffffff) >> 13) - ((127 - 15) << 10));
}

uint8_t *picture_bytes(const struct picture *picture)
{
	uint64_t size = channel_bytes(picture->shape.format);
	uint8_t *bytes = own_memory(count_numbers(&picture->shape) * size);

	for (uint64_t i = 0; i < count_numbers(&picture->shape); i++) {
		uint32_t bits = encode(picture->shape.format.type, picture->numbers[i]);

		for (uint64_t byte = 0; byte < size; byte++)
			bytes[i * size + byte] = (uint8_t)(bits >> 8 * byte);
	}
	return bytes;
}

struct point *make_points(const struct picture *picture, bool normalized, size_t count)
{
	struct point *points = own_memory(count * sizeof(*points));
	int axes = model_axes(picture->shape.type);
	uint64_t state = 0;

	for (size_t i = 0; i < count; i++) {
		for (int axis = 0; axis < axes; axis++) {
			int64_t size = size_along(picture, axis);
			int64_t beyond = below(&state, 3) ? 1 : 2 * size;
			float at = (float)between(&state, -beyond, size - 1 + beyond) +
				   (below(&state, 2) ? 0.25F : 0.75F);

			points[i].at[axis] = normalized ? at / (float)size : at;
		}
		if (axes < 3)
			points[i].at[axes] =
				(float)between(&state, 0, size_along(picture, axes) - 1);
	}
	return points;
}

static int64_t round_down(double number)
{
	return (int64_t)number - (number < (double)(int64_t)number);
}

/* The pixel that stands at any index along an axis; -1 for the border. */
static int64_t apply_mode(uint32_t mode, int64_t index, int64_t size)
{
	int64_t turns = round_down((double)index / (double)size), rest = index - turns * size;

	if (!turns || mode == PINSTAGE_ADDRESS_WRAP)
		return rest;
	if (mode == PINSTAGE_ADDRESS_MIRROR)
		return turns % 2 ? size - 1 - rest : rest;
	if (mode == PINSTAGE_ADDRESS_CLAMP)
		return turns < 0 ? 0 : size - 1;
	return -1;
}

/* The two pixels along an axis that a fetch blends. */
struct pair {
	int64_t index[2];
	double weight[2];
};

static struct pair find_pair(const struct picture *picture,
			     const struct pinstage_texture_options *options,
			     const struct point *point, int axis)
{
	bool linear = options->filter == PINSTAGE_FILTER_LINEAR;
	int64_t size = size_along(picture, axis), first;
	double at = point->at[axis], second_weight = 0;

	if (axis >= model_axes(picture->shape.type))
		return (struct pair){ { (int64_t)at, -1 }, { 1, 0 } };
	if (options->flags & PINSTAGE_TEXTURE_NORMALIZED)
		at *= (double)size;
	first = round_down(linear ? at - 0.5 : at);
	if (linear)
		second_weight = (double)round_down((at - 0.5 - (double)first) * 256 + 0.5) / 256;
	return (struct pair){ { apply_mode(options->address[axis], first, size),
				linear ? apply_mode(options->address[axis], first + 1, size) : -1 },
			      { 1 - second_weight, second_weight } };
}

double model_fetch(const struct picture *picture, const struct pinstage_texture_options *options,
		   const struct point *point, uint64_t channel)
{
	struct pinstage_format format = picture->shape.format;
	struct pair pairs[3];
	double sum = 0;

	for (int axis = 0; axis < 3; axis++)
		pairs[axis] = find_pair(picture, options, point, axis);
	for (int corner = 0; corner < 8; corner++) {
		int64_t pixel = 0;
		double weight = 1;

		for (int axis = 2; axis >= 0 && pixel >= 0; axis--) {
			int64_t index = pairs[axis].index[corner >> axis & 1];

			pixel = index < 0 ? -1 : pixel * size_along(picture, axis) + index;
			weight *= pairs[axis].weight[corner >> axis & 1];
		}
		if (pixel >= 0)
			sum += weight *
			       (double)picture
				       ->numbers[(uint64_t)pixel * channels_of(format) + channel];
	}
	if (model_is_float(format) || model_gives_integers(format, options->flags))
		return sum;
	return sum / (double)largest(format);
}

/*
 * Only promoted integers are inexact. Their quotient is rounded to a float, and before that they
 * are filtered in fixed point: those of 16 bits with no bit to spare, so that each of two stages
 * may lose half a step and the result as much again, and those of 8 bits with some.
 */
static double tolerance(struct pinstage_format format,
			const struct pinstage_texture_options *options)
{
	if (model_is_float(format) || model_gives_integers(format, options->flags))
		return 0;
	if (options->filter == PINSTAGE_FILTER_POINT)
		return 0x1p-23;
	return (channel_bytes(format) == 1 ? 0.5 : 2) / (double)largest(format);
}

bool model_accepts(struct pinstage_format format, const struct pinstage_texture_options *options,
		   double got, double wanted)
{
	return got >= wanted - tolerance(format, options) &&
	       got <= wanted + tolerance(format, options);
}
