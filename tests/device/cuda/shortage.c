/* SPDX-License-Identifier: MIT */
/* Shaped memory on a driver that is short of it, or fails. */
#include "support/cuda/shaped.h"
#include "support/device/standin.h"

#define VOLUME SHAPE(.element_bytes = 4, .width = 256, .height = 256, .depth = 12)
#define VOLUME_BYTES (3 * MIB)

enum kind {
	LINEAR,
	PITCHED,
	ARRAY,
	KINDS,
};

static int try_to_make(enum kind kind)
{
	struct pinstage_image_shape shape = shape_of_image(PINSTAGE_IMAGE_3D, RGBA8, 256, 256, 12);
	struct pinstage_buffer *buffer = NULL;
	struct pinstage_image *image = NULL;
	int err;

	if (kind == LINEAR)
		err = pinstage_buffer_alloc(the_device(), VOLUME_BYTES, &buffer);
	else if (kind == PITCHED)
		err = pinstage_buffer_create(the_device(), &VOLUME, NULL, &buffer);
	else
		err = pinstage_image_create(the_device(), &shape, NULL, &image);
	own_buffer(buffer);
	own_image(image);
	return err;
}

/* Images of 1 MiB that fill the device. */
struct cache {
	struct pinstage_image *entries[8];
	unsigned evicted, may_evict, calls;
};

static int evict(void *context, uint64_t bytes)
{
	struct cache *cache = context;
	CUcontext current;

	CU(CtxGetCurrent(&current));
	CHECK(!current);
	CHECK_EQ(bytes, VOLUME_BYTES);
	cache->calls++;
	if (cache->evicted == cache->may_evict)
		return 0;
	drop(cache->entries[cache->evicted++]);
	return 1;
}

TEST(cuda_shortage, the_callback_runs_until_there_is_room_or_it_gives_up)
{
	require_standin()->set_memory(8 * MIB);
	require_cuda();
	for (int kind = 0; kind < KINDS; kind++) {
		size_t scope = scope_open();
		struct cache cache = { .may_evict = 1 };

		note_case("kind %d", kind);
		for (size_t i = 0; i < COUNT(cache.entries); i++)
			cache.entries[i] = create_image(
				shape_of_image(PINSTAGE_IMAGE_2D, RGBA8, 512, 512, 1), NO_OPTIONS);
		OK(pinstage_device_on_low_memory(the_device(), evict, &cache));
		FAILS(try_to_make(kind), ENOMEM);
		MENTIONS_NUMBER(VOLUME_BYTES);
		CHECK_EQ(cache.calls, 2);
		cache.may_evict = COUNT(cache.entries);
		OK(try_to_make(kind));
		CHECK_EQ(cache.evicted, 3);
		CHECK_EQ(cache.calls, 4);
		OK(pinstage_device_on_low_memory(the_device(), NULL, NULL));
		FAILS(try_to_make(kind), ENOMEM);
		CHECK_EQ(cache.calls, 4);
		scope_close(scope);
	}
}

#define ROWS SHAPE(.element_bytes = 4, .width = 9, .height = 5)
#define ROWS_BYTES (UINT64_C(4) * 9 * 5)
#define WITH_DATA(more, bytes) MEMORY(.flags = (more), .data = (bytes), .data_bytes = ROWS_BYTES)

/* The pixels go from the caller's data through every kind of memory, and back to the host. */
struct chain {
	struct pinstage_device *device;
	struct pinstage_buffer *used, *allocated, *pitched;
	struct pinstage_image *made, *wrapped;
	struct pinstage_texture *texture;
};

static int make_links(struct chain *chain, uint8_t *bytes)
{
	struct pinstage_image_shape shape = shape_of_image(PINSTAGE_IMAGE_2D, RGBA8, 9, 5, 1);
	int err = pinstage_buffer_create(chain->device, &ROWS,
					 &WITH_DATA(PINSTAGE_MEMORY_USE_HOST, bytes), &chain->used);

	if (!err)
		err = pinstage_buffer_create(chain->device, &ROWS,
					     &MEMORY(.flags = PINSTAGE_MEMORY_ALLOC_HOST),
					     &chain->allocated);
	if (!err)
		err = pinstage_buffer_create(
			chain->device, &ROWS,
			&WITH_DATA(PINSTAGE_MEMORY_COPY_HOST, make_random(ROWS_BYTES)),
			&chain->pitched);
	if (!err)
		err = pinstage_image_create(
			chain->device, &shape,
			&WITH_DATA(PINSTAGE_MEMORY_COPY_HOST, make_random(ROWS_BYTES)),
			&chain->made);
	if (!err)
		err = pinstage_image_wrap_cuda(chain->device, cuda_array_of(chain->made), NULL,
					       &chain->wrapped);
	if (!err)
		err = pinstage_texture_create(chain->pitched, &TEXTURE(.format = RGBA8),
					      &chain->texture);
	return err;
}

static int run_chain(struct chain *chain, uint8_t *bytes, uint8_t *back)
{
	int err = pinstage_device_open("cuda", &chain->device);

	if (!err)
		err = make_links(chain, bytes);
	if (!err)
		err = pinstage_buffer_copy(chain->allocated, chain->used, NULL, NULL);
	if (!err)
		err = pinstage_buffer_copy(chain->pitched, chain->allocated, NULL, NULL);
	if (!err)
		err = pinstage_buffer_copy(pinstage_image_pixels(chain->made), chain->pitched, NULL,
					   NULL);
	if (!err)
		err = pinstage_texture_rebind(chain->texture,
					      pinstage_image_pixels(chain->wrapped));
	if (!err)
		err = pinstage_buffer_read_box(pinstage_image_pixels(chain->wrapped), NULL, back,
					       NULL, NULL);
	return err;
}

/* True if the failing call was reached. */
static bool run_while_a_call_fails(const char *function, unsigned nth)
{
	size_t scope = scope_open();
	uint8_t *bytes = make_random(ROWS_BYTES), *back = own_memory(ROWS_BYTES);
	struct chain chain = { 0 };
	bool reached;
	int err;

	note_case("call %u of %s", nth, function);
	standin()->fail(function, nth, STANDIN_FAIL_ONCE);
	err = run_chain(&chain, bytes, back);
	reached = standin()->recover();
	if (err) {
		CHECK(reached);
		MENTIONS("CUDA_ERROR_UNKNOWN");
	} else {
		CHECK_BYTES(back, bytes, ROWS_BYTES);
	}
	pinstage_device_release(chain.device);
	pinstage_buffer_release(chain.used);
	pinstage_buffer_release(chain.allocated);
	pinstage_buffer_release(chain.pitched);
	pinstage_texture_release(chain.texture);
	pinstage_image_release(chain.wrapped);
	pinstage_image_release(chain.made);
	standin()->check_leaks();
	scope_close(scope);
	return reached;
}

TEST(cuda_shortage, whichever_call_fails_the_pixels_are_right_or_an_error_and_nothing_leaks)
{
	static const char *const functions[] = {
		"cuArray3DCreate",	  "cuArray3DGetDescriptor",    "cuCtxSynchronize",
		"cuDeviceGetAttribute",	  "cuMemAllocPitch",	       "cuMemHostAlloc",
		"cuMemHostRegister",	  "cuMemHostGetDevicePointer", "cuMemcpy3D",
		"cuPointerGetAttributes", "cuTexObjectCreate",
	};

	require_standin();
	for (size_t i = 0; i < COUNT(functions); i++) {
		unsigned nth = 1;

		while (run_while_a_call_fails(functions[i], nth))
			nth++;
		CHECK(nth > 1);
	}
}

TEST(cuda_shortage, a_copy_into_an_array_that_fails_ends_the_load_with_the_drivers_code)
{
	struct pinstage_extent extent;
	struct setup setup;

	require_standin();
	setup = make_setup(SMALL_QUEUE);
	extent = whole_array(
		open_file(make_sample(VOLUME_BYTES)->path, 0), 0,
		create_pixels(shape_of_image(PINSTAGE_IMAGE_3D, RGBA8, 256, 256, 12), NO_OPTIONS));
	for (int failure = STANDIN_FAIL_ONCE; failure <= STANDIN_FAIL_STICKY; failure++) {
		standin()->fail("cuMemcpy3DAsync", 2, failure);
		FAILS(try_load(&setup, &extent, 1), EIO);
		MENTIONS("CUDA_ERROR_");
		CHECK_EQ(standin()->copies_in_flight(), 0);
		CHECK(standin()->recover());
	}
}
