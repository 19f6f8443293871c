/* SPDX-License-Identifier: MIT */
/* Kernels sample textures that were loaded from files, and get what the model says. */
#include "support/cuda/kernels.h"
#include "support/cuda/samplings.h"
#include "support/cuda/texture_model.h"

#include <stdio.h>

#define HEADER 37

enum backing {
	ARRAY,
	PITCHED,
	VIEW,
};

/* Each texture is made over one source, and then rebound to another of other sizes. */
static const struct kind {
	const char *name;
	uint32_t type;
	enum backing first, second;
} kinds[] = {
	{ "1D", PINSTAGE_IMAGE_1D, ARRAY, ARRAY },
	{ "1D layered", PINSTAGE_IMAGE_1D_ARRAY, ARRAY, ARRAY },
	{ "2D, then pitched", PINSTAGE_IMAGE_2D, ARRAY, PITCHED },
	{ "pitched, then a view", PINSTAGE_IMAGE_2D, PITCHED, VIEW },
	{ "a view, then 2D", PINSTAGE_IMAGE_2D, VIEW, ARRAY },
	{ "2D layered", PINSTAGE_IMAGE_2D_ARRAY, ARRAY, ARRAY },
	{ "3D", PINSTAGE_IMAGE_3D, ARRAY, ARRAY },
};

struct source {
	struct picture picture;
	struct pinstage_buffer *buffer;
	struct point *points[2]; /* plain and normalised */
	CUdeviceptr device_points[2];
};

static struct pinstage_buffer *make_backing(enum backing backing, struct pinstage_image_shape shape)
{
	struct pinstage_shape rows = SHAPE(.element_bytes = pixel_bytes(shape.format),
					   .width = shape.width, .height = shape.height);
	uint64_t alignment = device_info(the_device()).alignment;
	struct pinstage_buffer *parent;

	if (backing == ARRAY)
		return create_pixels(shape, NO_OPTIONS);
	if (backing == PITCHED)
		return create_buffer(rows, NO_OPTIONS);
	parent = create_buffer(SHAPE(.width = 3 * alignment, .height = shape.height + 4),
			       NO_OPTIONS);
	fill_buffer(parent, 0, GUARD, pinstage_buffer_size(parent));
	rows.row_pitch = buffer_info(parent).grid.row_pitch;
	return make_view(parent, 2 * rows.row_pitch + alignment, rows, NO_OPTIONS);
}

static struct source load_source(const struct setup *setup, enum backing backing,
				 struct pinstage_image_shape shape)
{
	uint64_t size = shape.width * shape.height * shape.depth * pixel_bytes(shape.format);
	struct source source = { .picture = make_picture(shape),
				 .buffer = make_backing(backing, shape) };
	struct sample *sample = make_sample(HEADER);
	struct pinstage_extent extent;

	sample_write(sample, HEADER, picture_bytes(&source.picture), size);
	extent = whole_array(open_file(sample->path, 0), HEADER, source.buffer);
	finish(start_load(setup, &extent, 1));
	for (int normalized = 0; normalized < 2; normalized++) {
		source.points[normalized] =
			make_points(&source.picture, normalized, SAMPLER_POINTS);
		source.device_points[normalized] = cuda_pointer_of(make_buffer_holding(
			source.points[normalized], SAMPLER_POINTS * sizeof(struct point)));
	}
	return source;
}

static struct {
	CUmodule module;
	CUdeviceptr results;
	bool by_reference;
	const struct kind *kind;
	struct pinstage_texture_options options;
	unsigned runs, failures;
} current;

/* Does not end the test, so that one run shows all that is wrong. */
static void report(const char *stage, const char *detail)
{
	current.failures++;
	fprintf(stderr, "%s (%s), %s: %s\n", current.kind->name, stage,
		sampling_name(&current.options), detail);
}

static bool succeeds(const char *stage, int err)
{
	if (err)
		report(stage, pinstage_last_error());
	return !err;
}

static enum fetch_type fetch_type(void)
{
	if (!model_gives_integers(current.options.format, current.options.flags))
		return FETCH_FLOAT;
	return model_is_signed(current.options.format) ? FETCH_SIGNED : FETCH_UNSIGNED;
}

static double number_in(union fetched fetched)
{
	if (fetch_type() == FETCH_FLOAT)
		return fetched.as_float;
	return fetch_type() == FETCH_SIGNED ? (double)fetched.as_signed
					    : (double)fetched.as_unsigned;
}

static void compare(const char *stage, const struct picture *picture, const struct point *points,
		    const union fetched *results)
{
	uint64_t channels = channels_of(current.options.format);
	char first[192], detail[256];
	unsigned wrong = 0;

	for (uint64_t i = 0; i < SAMPLER_POINTS * channels; i++) {
		const struct point *point = &points[i / channels];
		double wanted = model_fetch(picture, &current.options, point, i % channels);
		double got = number_in(results[i / channels * 4 + i % channels]);

		if (!model_accepts(current.options.format, &current.options, got, wanted) &&
		    !wrong++)
			snprintf(first, sizeof(first),
				 "channel %d at (%g, %g, %g) of %d x %d x %d is %.10g, not %.10g",
				 (int)(i % channels), point->at[0], point->at[1], point->at[2],
				 (int)picture->shape.width, (int)picture->shape.height,
				 (int)picture->shape.depth, got, wanted);
	}
	if (!wrong)
		return;
	snprintf(detail, sizeof(detail), "%u wrong; %s", wrong, first);
	report(stage, detail);
}

static void check_fetches(const char *stage, struct pinstage_texture *texture,
			  const struct source *source)
{
	bool normalized = current.options.flags & PINSTAGE_TEXTURE_NORMALIZED;
	CUtexObject object = texture_object(texture);

	current.runs++;
	compare(stage, &source->picture, source->points[normalized],
		run_sampler(current.module, current.kind->type, fetch_type(),
			    current.by_reference ? NULL : &object,
			    source->device_points[normalized], current.results));
}

static void try_sampling(const struct source *first, const struct source *second)
{
	const char *name = reference_name(current.kind->type, fetch_type());
	struct pinstage_texture *texture;

	note_case("%s, %s", current.kind->name, sampling_name(&current.options));
	if (!succeeds("making", pinstage_texture_create(first->buffer, &current.options, &texture)))
		return;
	own_texture(texture);
	if (current.by_reference &&
	    !succeeds("binding", pinstage_texture_bind_cuda(texture, current.module, name)))
		return;
	check_fetches("as made", texture, first);
	if (succeeds("rebinding", pinstage_texture_rebind(texture, second->buffer)))
		check_fetches("rebound", texture, second);
}

static void try_format(const struct setup *setup, struct pinstage_format format)
{
	const struct kind *kind = current.kind;
	struct source first = load_source(setup, kind->first, SAMPLED_SHAPE(kind->type, format));
	struct source second =
		load_source(setup, kind->second, shape_of_image(kind->type, format, 8, 4, 16));

	for (size_t i = 0; i < SAMPLINGS; i++) {
		size_t scope = scope_open();

		current.options = sampling(i, format);
		if (model_allows(format, &current.options))
			try_sampling(&first, &second);
		scope_close(scope);
	}
}

static void try_everything(bool by_reference)
{
	struct setup setup;

	require_kernels();
	setup = make_setup(ONE_LANE);
	current.module = load_kernels();
	current.results = cuda_make_memory(cuda_context_of(the_device()),
					   sizeof(union fetched) * 4 * SAMPLER_POINTS);
	current.by_reference = by_reference;
	for (current.kind = kinds; current.kind < kinds + COUNT(kinds); current.kind++) {
		for (size_t i = 0; i < CUDA_FORMATS; i++) {
			size_t scope = scope_open();

			note_case("%s, %s", current.kind->name, cuda_format_name(cuda_format(i)));
			try_format(&setup, cuda_format(i));
			scope_close(scope);
		}
	}
	note_case("all of them, in %u runs of a kernel", current.runs);
	CHECK_EQ(current.failures, 0);
	CHECK(current.runs > 0);
}

TEST(cuda_sampling, kernels_match_the_cpu_in_every_mode_and_format_and_follow_a_rebind)
{
	try_everything(false);
}

TEST(cuda_sampling, a_named_reference_samples_the_same_and_follows_a_rebind)
{
	try_everything(true);
}
