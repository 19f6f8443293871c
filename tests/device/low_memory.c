/* SPDX-License-Identifier: MIT */
/* The caller's function for a device that has no room. */
#include "support/device/shaped.h"
#include "support/device/standin.h"
#include "support/fault/inject.h"
#include "support/files/sample.h"
#include "support/memory/mappings.h"

#include <stdlib.h>

#define LARGE 16 /* units in most of the buffers that fill the device */
#define WANTED 4 /* units in what is asked for then */

struct cache {
	uint64_t unit;
	struct pinstage_buffer *buffers[512];
	size_t count, freed;
	/* For make_room(). */
	unsigned calls, idle_calls; /* so many of the first free nothing, and say that they did */
	bool refuses, allocates;
	uint64_t bytes;
};

static int make_room(void *context, uint64_t bytes)
{
	struct cache *cache = context;
	struct pinstage_buffer *buffer;

	cache->calls++;
	cache->bytes = bytes;
	if (cache->allocates)
		FAILS(pinstage_buffer_alloc(the_device(), bytes, &buffer), ENOMEM);
	if (cache->calls <= cache->idle_calls)
		return 1;
	if (cache->refuses || cache->freed == cache->count)
		return 0;
	drop(cache->buffers[cache->freed++]);
	return 1;
}

static void fill_with(struct cache *cache, uint64_t size)
{
	struct pinstage_buffer *buffer;
	uint64_t added = 0;
	int err;

	while ((err = pinstage_buffer_alloc(the_device(), size, &buffer)) == 0) {
		CHECK(cache->count < COUNT(cache->buffers));
		cache->buffers[cache->count++] = own_buffer(buffer);
		/* A driver that promises more than it has would run the host out of memory. */
		CHECK_LE(added += size, device_info(the_device()).memory_bytes);
	}
	FAILS(err, ENOMEM);
	MENTIONS_NUMBER(size);
}

/* Leaves no room for what is wanted, and make_room() in place. */
static void fill_the_device(struct cache *cache)
{
	OK(pinstage_device_on_low_memory(the_device(), NULL, NULL));
	fill_with(cache, LARGE * cache->unit);
	fill_with(cache, cache->unit);
	OK(pinstage_device_on_low_memory(the_device(), make_room, cache));
	cache->calls = 0;
}

static void check_rescued(const struct cache *cache, struct pinstage_buffer *buffer)
{
	uint64_t size = WANTED * cache->unit;
	const uint8_t *bytes = make_random(MIB);

	CHECK_LE(1, cache->calls);
	CHECK_EQ(cache->bytes, size);
	OK(pinstage_buffer_write(buffer, size - MIB, bytes, MIB, NULL));
	CHECK_BUFFER(buffer, size - MIB, bytes, MIB);
}

static void rescue_every_kind(struct cache *cache)
{
	uint64_t size = WANTED * cache->unit, width = 8192, height = size / width / 4;
	void *data = map_private(size);

	note_case("a linear buffer");
	fill_the_device(cache);
	check_rescued(cache, alloc_buffer(the_device(), size));
	note_case("a buffer that starts from data");
	fill_the_device(cache);
	check_rescued(cache, create_buffer(SHAPE(.width = size),
					   MEMORY(.flags = PINSTAGE_MEMORY_COPY_HOST, .data = data,
						  .data_bytes = size)));
	note_case("a pitched buffer");
	fill_the_device(cache);
	check_rescued(cache,
		      create_buffer(SHAPE(.element_bytes = 4, .width = width, .height = height),
				    NO_OPTIONS));
	if (!has_image_type(PINSTAGE_IMAGE_2D))
		return;
	note_case("an image");
	fill_the_device(cache);
	check_rescued(cache,
		      create_pixels(shape_of_image(PINSTAGE_IMAGE_2D, RGBA8, width, height, 1),
				    NO_OPTIONS));
}

static void require_a_small_device(uint64_t bytes)
{
	if (standin())
		standin()->set_memory(bytes);
	else if (on_backend(PINSTAGE_BACKEND_HOST))
		limit_mappings(bytes);
	else
		skip("needs a device whose memory the test can limit");
}

TEST(low_memory, an_allocation_succeeds_once_the_function_has_made_room)
{
	struct cache cache = { .unit = MIB };

	require_a_small_device(72 * MIB);
	rescue_every_kind(&cache);
}

TEST(low_memory, the_function_is_called_until_it_gives_up_and_never_from_within_itself)
{
	struct cache cache = { .unit = MIB, .idle_calls = 3, .refuses = true, .allocates = true };
	struct cache earlier = { 0 };
	struct pinstage_buffer *buffer = NULL;

	require_a_small_device(40 * MIB);
	OK(pinstage_device_on_low_memory(the_device(), make_room, &earlier));
	fill_the_device(&cache);
	FAILS(pinstage_buffer_alloc(the_device(), WANTED * MIB, &buffer), ENOMEM);
	MENTIONS_NUMBER(WANTED * MIB);
	CHECK(!buffer);
	CHECK_EQ(cache.calls, 4);

	cache.calls = 0;
	cache.refuses = false;
	check_rescued(&cache, alloc_buffer(the_device(), WANTED * MIB));
	CHECK_EQ(cache.calls, 4);
	CHECK_EQ(earlier.calls, 0);
}

TEST(low_memory, the_function_is_not_called_where_there_is_room_or_never_could_be)
{
	uint64_t most = device_info(the_device()).max_buffer_bytes;
	struct pinstage_buffer *buffer;
	struct cache cache = { 0 };

	OK(pinstage_device_on_low_memory(the_device(), make_room, &cache));
	alloc_buffer(the_device(), MIB);
	FAILS(pinstage_buffer_alloc(the_device(), most + 1, &buffer), ENOMEM);
	FAILS(pinstage_buffer_create(the_device(), &SHAPE(.width = MIB, .height = most / MIB + 1),
				     NULL, &buffer),
	      ENOMEM);
	CHECK_EQ(cache.calls, 0);
}

TEST(low_memory, the_function_rescues_buffers_and_images_on_a_gpu_that_is_full)
{
	struct cache cache = { .unit = 64 * MIB };

	if (!on_real_gpu())
		skip("needs a real GPU");
	if (!getenv("PINSTAGE_TEST_FILL_GPU"))
		skip("fills the GPU; run it alone, with PINSTAGE_TEST_FILL_GPU=1");
	rescue_every_kind(&cache);
}
