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
} rig;

static const char *name_of(int reference)
{
	return reference_name(PINSTAGE_IMAGE_2D, (enum fetch_type)reference);
}

static void build_rig(void)
{
	require_standin();
	require_cuda();
	rig.module = load_kernels();
	rig.image = create_image(shape_of_image(PINSTAGE_IMAGE_2D, RGBA8, 9, 5, 1), NO_OPTIONS);
	rig.rows = create_buffer(SHAPE(.element_bytes = 4, .width = 7, .height = 3), NO_OPTIONS);
	rig.texture = make_texture(pinstage_image_pixels(rig.image), TEXTURE(.flags = 0));
}

static void bind_all(void)
{
	for (int i = 0; i < REFERENCES; i++)
		OK(pinstage_texture_bind_cuda(rig.texture, rig.module, name_of(i)));
}

static void check_all_view(const struct pinstage_buffer *source)
{
	size_t scope = scope_open();
	CUDA_RESOURCE_DESC resource;

	CU_HERE(TexObjectGetResourceDesc(&resource, texture_object(rig.texture)));
	CHECK_EQ(resource.resType,
		 source == rig.rows ? CU_RESOURCE_TYPE_PITCH2D : CU_RESOURCE_TYPE_ARRAY);
	for (int i = 0; i < REFERENCES; i++) {
		CUdeviceptr pointer;
		CUarray_format format;
		CUtexref reference;
		CUarray array;
		int channels;

		CU_HERE(ModuleGetTexRef(&reference, rig.module, name_of(i)));
		CU_HERE(TexRefGetFormat(&format, &channels, reference));
		CHECK(format == CU_AD_FORMAT_UNSIGNED_INT8 && channels == 4);
		if (source == rig.rows) {
			CU_HERE(TexRefGetAddress(&pointer, reference));
			CHECK_EQ(pointer, cuda_pointer_of(rig.rows));
		} else {
			CU_HERE(TexRefGetArray(&array, reference));
			CHECK(array == cuda_array_of(rig.image));
		}
	}
	scope_close(scope);
}

/* Each attempt fails one call later, until the rebind succeeds. */
static unsigned rebind_while_failing(const char *function, struct pinstage_buffer *from,
				     struct pinstage_buffer *to)
{
	CUtexObject before = texture_object(rig.texture);

	for (unsigned nth = 1;; nth++) {
		int err;

		note_case("call %u of %s", nth, function);
		standin()->fail(function, nth, STANDIN_FAIL_ONCE);
		err = pinstage_texture_rebind(rig.texture, to);
		CHECK_EQ(standin()->recover(), err != 0);
		check_all_view(err ? from : to);
		if (!err)
			return nth - 1;
		MENTIONS("CUDA_ERROR_UNKNOWN");
		CHECK_EQ(texture_object(rig.texture), before);
	}
}

TEST(cuda_reference, all_references_follow_a_rebind_and_none_follows_one_that_fails)
{
	static const char *const functions[] = { "cuCtxSynchronize", "cuTexObjectCreate",
						 "cuTexRefSetArray", "cuTexRefSetAddress2D" };
	struct pinstage_buffer *pixels;

	build_rig();
	pixels = pinstage_image_pixels(rig.image);
	bind_all();
	check_all_view(pixels);
	for (size_t i = 0; i < COUNT(functions); i++) {
		unsigned failures = rebind_while_failing(functions[i], pixels, rig.rows);

		CHECK(failures + rebind_while_failing(functions[i], rig.rows, pixels) > 0);
	}
}

TEST(cuda_reference, a_name_that_the_module_lacks_is_refused_and_forgotten)
{
	build_rig();
	FAILS(pinstage_texture_bind_cuda(rig.texture, rig.module, "no_such_picture"), ENOENT);
	MENTIONS("no_such_picture");
	FAILS(pinstage_texture_bind_cuda(rig.texture, NULL, name_of(0)), EINVAL);
	bind_all();
	bind_all();
	OK(pinstage_texture_rebind(rig.texture, rig.rows));
	check_all_view(rig.rows);
	/* The stand-in aborts if the release still touches them. */
	drop(rig.module);
}

TEST(cuda_reference, a_rebind_leaves_the_references_of_a_module_that_was_let_go)
{
	build_rig();
	bind_all();
	OK(pinstage_texture_bind_cuda(rig.texture, load_kernels(), NULL));
	OK(pinstage_texture_rebind(rig.texture, rig.rows));
	check_all_view(rig.rows);
	OK(pinstage_texture_bind_cuda(rig.texture, rig.module, NULL));
	/* The stand-in aborts if the rebind still touches them. */
	drop(rig.module);
	OK(pinstage_texture_rebind(rig.texture, pinstage_image_pixels(rig.image)));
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

	build_rig();
	side = native()->make_stream(the_device());
	native()->fill(&side, rig.rows, 1);
	OK(pinstage_texture_rebind(rig.texture, rig.rows));
	CU_HERE(StreamQuery(side.native));
}
