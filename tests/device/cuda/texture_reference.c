/* SPDX-License-Identifier: MIT */
/* Named texture references follow their texture, or stay as they were. No kernel runs. */
#include "support/cuda/kernels.h"
#include "support/cuda/shaped.h"
#include "support/device/native.h"
#include "support/device/standin.h"

#define REFERENCES 2

static struct {
	CUmodule module;
	struct pinstage_image *image;
	struct pinstage_buffer *rows;
	struct pinstage_texture *texture;
} fixture;

static const char *name_of(int reference)
{
	return reference_name(PINSTAGE_IMAGE_2D, (enum fetch_type)reference);
}

static void set_up_fixture(void)
{
	require_standin();
	require_cuda();
	fixture.module = load_kernels();
	fixture.image = create_image(shape_of_image(PINSTAGE_IMAGE_2D, RGBA8, 9, 5, 1), NO_OPTIONS);
	fixture.rows =
		create_buffer(SHAPE(.element_bytes = 4, .width = 7, .height = 3), NO_OPTIONS);
	fixture.texture = make_texture(pinstage_image_pixels(fixture.image), TEXTURE(.flags = 0));
}

static void bind_all(void)
{
	for (int i = 0; i < REFERENCES; i++)
		OK(pinstage_texture_bind_cuda(fixture.texture, fixture.module, name_of(i)));
}

static void check_all_view(const struct pinstage_buffer *source)
{
	size_t scope = scope_open();
	CUDA_RESOURCE_DESC resource;

	CU_HERE(TexObjectGetResourceDesc(&resource, texture_object(fixture.texture)));
	CHECK_EQ(resource.resType,
		 source == fixture.rows ? CU_RESOURCE_TYPE_PITCH2D : CU_RESOURCE_TYPE_ARRAY);
	for (int i = 0; i < REFERENCES; i++) {
		CUdeviceptr pointer;
		CUarray_format format;
		CUtexref reference;
		CUarray array;
		int channels;

		CU_HERE(ModuleGetTexRef(&reference, fixture.module, name_of(i)));
		CU_HERE(TexRefGetFormat(&format, &channels, reference));
		CHECK(format == CU_AD_FORMAT_UNSIGNED_INT8 && channels == 4);
		if (source == fixture.rows) {
			CU_HERE(TexRefGetAddress(&pointer, reference));
			CHECK_EQ(pointer, cuda_pointer_of(fixture.rows));
		} else {
			CU_HERE(TexRefGetArray(&array, reference));
			CHECK(array == cuda_array_of(fixture.image));
		}
	}
	scope_close(scope);
}

/* Each attempt fails one call later, until the rebind succeeds. */
static unsigned rebind_while_failing(const char *function, struct pinstage_buffer *from,
				     struct pinstage_buffer *to)
{
	CUtexObject before = texture_object(fixture.texture);

	for (unsigned nth = 1;; nth++) {
		int err;

		note_case("call %u of %s", nth, function);
		standin()->fail(function, nth, STANDIN_FAIL_ONCE);
		err = pinstage_texture_rebind(fixture.texture, to);
		CHECK_EQ(standin()->recover(), err != 0);
		check_all_view(err ? from : to);
		if (!err)
			return nth - 1;
		MENTIONS("CUDA_ERROR_UNKNOWN");
		CHECK_EQ(texture_object(fixture.texture), before);
	}
}

TEST(cuda_reference, all_references_follow_a_rebind_and_none_follows_one_that_fails)
{
	static const char *const functions[] = { "cuCtxSynchronize", "cuTexObjectCreate",
						 "cuTexRefSetArray", "cuTexRefSetAddress2D" };
	struct pinstage_buffer *pixels;

	set_up_fixture();
	pixels = pinstage_image_pixels(fixture.image);
	bind_all();
	check_all_view(pixels);
	for (size_t i = 0; i < COUNT(functions); i++) {
		unsigned failures = rebind_while_failing(functions[i], pixels, fixture.rows);

		CHECK(failures + rebind_while_failing(functions[i], fixture.rows, pixels) > 0);
	}
}

TEST(cuda_reference, a_name_that_the_module_lacks_is_refused_and_forgotten)
{
	set_up_fixture();
	FAILS(pinstage_texture_bind_cuda(fixture.texture, fixture.module, "no_such_picture"),
	      ENOENT);
	MENTIONS("no_such_picture");
	FAILS(pinstage_texture_bind_cuda(fixture.texture, NULL, name_of(0)), EINVAL);
	bind_all();
	bind_all();
	OK(pinstage_texture_rebind(fixture.texture, fixture.rows));
	check_all_view(fixture.rows);
	/* The stand-in aborts if the release still touches them. */
	drop(fixture.module);
}

TEST(cuda_reference, a_rebind_leaves_the_references_of_a_module_that_was_let_go)
{
	set_up_fixture();
	bind_all();
	OK(pinstage_texture_bind_cuda(fixture.texture, load_kernels(), NULL));
	OK(pinstage_texture_rebind(fixture.texture, fixture.rows));
	check_all_view(fixture.rows);
	OK(pinstage_texture_bind_cuda(fixture.texture, fixture.module, NULL));
	/* The stand-in aborts if the rebind still touches them. */
	drop(fixture.module);
	OK(pinstage_texture_rebind(fixture.texture, pinstage_image_pixels(fixture.image)));
}

TEST(cuda_reference, a_driver_without_references_still_has_texture_objects)
{
	struct pinstage_texture *texture;
	struct pinstage_buffer *pixels;

	require_standin();
	require_cuda();
	standin()->hide_references();
	pixels = create_pixels(shape_of_image(PINSTAGE_IMAGE_1D, RGBA8, 9, 1, 1), NO_OPTIONS);
	texture = make_texture(pixels, TEXTURE(.flags = 0));
	FAILS(pinstage_texture_bind_cuda(texture, load_kernels(), name_of(0)), ENOTSUP);
	OK(pinstage_texture_rebind(texture, pixels));
}

TEST(cuda_reference, a_rebind_waits_for_running_work)
{
	struct side_stream side;

	set_up_fixture();
	side = native()->make_stream(the_device());
	native()->fill(&side, fixture.rows, 1);
	OK(pinstage_texture_rebind(fixture.texture, fixture.rows));
	CU_HERE(StreamQuery(side.native));
}
