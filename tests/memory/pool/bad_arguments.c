/* SPDX-License-Identifier: MIT */
/* Arguments that a pool refuses. */
#include "support/device/native.h"
#include "support/memory/pool.h"

#include <pinstage/cuda.h>
#include <pinstage/opencl.h>
#include <string.h>

#define UNKNOWN_FLAG (1u << 30)

static void refuse_options(void)
{
	const struct pinstage_pool_options invalid[] = {
		{ .struct_size = 0 },
		SIZED(pinstage_pool_options, .flags = UNKNOWN_FLAG),
		SIZED(pinstage_pool_options, .max_bytes = PAGE - 1),
		SIZED(pinstage_pool_options, .max_bytes = MIB, .reserve_bytes = MIB + 1),
		SIZED(pinstage_pool_options, .max_bytes = MIB, .reserve_bytes = UINT64_MAX),
		SIZED(pinstage_pool_options,
		      .regions = &SIZED(pinstage_region_options, .flags = UNKNOWN_FLAG)),
		SIZED(pinstage_pool_options,
		      .regions = &SIZED(pinstage_region_options,
					.flags = PINSTAGE_REGION_FROM_DRIVER)),
	};
	struct pinstage_region_options nowhere =
		SIZED(pinstage_region_options, .placement = PINSTAGE_PLACEMENT_BIND,
		      .node = PINSTAGE_MAX_NODES - 1);
	struct {
		struct pinstage_pool_options known;
		uint64_t unknown;
	} newer = { { .struct_size = sizeof(newer) }, 1 };
	struct pinstage_pool *pool = (void *)&newer;

	for (size_t i = 0; i < COUNT(invalid); i++) {
		note_case("options %zu", i);
		FAILS(try_pool(&invalid[i], &pool), EINVAL);
	}
	FAILS(try_pool(&SIZED(pinstage_pool_options, .regions = &nowhere), &pool), ENODEV);
	FAILS(try_pool(&newer.known, &pool), E2BIG);
	CHECK(pool == (void *)&newer);
	newer.unknown = 0;
	OK(try_pool(&newer.known, &pool));
}

static void refuse_null(struct pinstage_pool *pool, void *block)
{
	FAILS(pinstage_pool_create(NULL, NULL), EINVAL);
	FAILS(try_get_block(NULL, 1, 0), EINVAL);
	FAILS(pinstage_pool_get(pool, 1, 0, NULL), EINVAL);
	FAILS(pinstage_pool_put(NULL, block, NULL), EINVAL);
	FAILS(pinstage_pool_trim(NULL, 0), EINVAL);
	FAILS(pinstage_pool_query(NULL, &SIZED(pinstage_pool_info, .gets = 0)), EINVAL);
	FAILS(pinstage_pool_query(pool, NULL), EINVAL);
	FAILS(pinstage_pool_query(pool, &(struct pinstage_pool_info){ 0 }), EINVAL);
	FAILS(pinstage_pool_put_opencl(NULL, block, NULL), EINVAL);
	OK(pinstage_pool_put(pool, NULL, NULL));
	pinstage_pool_release(NULL);
}

/* The events are never looked at. */
static void refuse_other_back_ends(struct pinstage_pool *pool, void *block)
{
	if (!on_backend(PINSTAGE_BACKEND_OPENCL))
		FAILS(pinstage_pool_put_opencl(pool, block, own_memory(PAGE)), EINVAL);
#ifdef PS_HAVE_CUDA
	if (!on_backend(PINSTAGE_BACKEND_CUDA))
		FAILS(pinstage_pool_put_cuda(pool, block, own_memory(PAGE)), EINVAL);
	FAILS(pinstage_pool_put_cuda(NULL, block, NULL), EINVAL);
#endif
}

TEST(pool_misuse, bad_options_null_arguments_and_events_of_other_back_ends_are_refused)
{
	struct pinstage_pool *pool = make_pool(MIB, 0);
	uint8_t *block = get_block(pool, MIB);

	refuse_null(pool, block);
	refuse_other_back_ends(pool, block);
	CHECK_EQ(pool_info(pool).used_bytes, MIB);
	put_block(pool, block);
	refuse_options();
}

static void refuse_put(struct pinstage_pool *pool, void *block, struct pinstage_stream *stream)
{
	uint64_t used = pool_info(pool).used_bytes;

	FAILS(pinstage_pool_put(pool, block, NULL), EINVAL);
	FAILS(pinstage_pool_put(pool, block, stream), EINVAL);
	CHECK_EQ(pool_info(pool).used_bytes, used);
	CHECK_EQ(pool_info(pool).pending_bytes, 0);
}

static void refuse_strangers(uint64_t reserve_bytes, struct pinstage_stream *stream)
{
	const uint64_t size = 4 * PAGE;
	struct pinstage_pool *pool = make_pool(MIB, reserve_bytes), *other = make_pool(MIB, 0);
	uint8_t *kept = get_block(pool, size), *returned = get_block(pool, size);
	uint8_t *foreign = get_block(other, size);
	void *strangers[] = { foreign,	own_memory(size), make_pinned(size), (void *)UINTPTR_MAX,
			      kept + 1, kept + PAGE,	  kept + size - 1,   returned };

	memset(kept, GUARD, size);
	put_block(pool, returned);
	for (size_t i = 0; i < COUNT(strangers); i++) {
		note_case("reserve of %zu bytes, stranger %zu", (size_t)reserve_bytes, i);
		refuse_put(pool, strangers[i], stream);
	}
	CHECK_BYTES(kept, make_filled(GUARD, size), size);
	put_block(other, foreign);
	put_block(pool, kept);
	refuse_put(pool, kept, stream);
	OK(pinstage_pool_trim(pool, 0));
	refuse_put(pool, kept, stream);
	CHECK_EQ(pool_info(pool).held_bytes, 0);
}

TEST(pool_misuse, foreign_interior_and_twice_released_blocks_are_refused_and_change_nothing)
{
	struct pinstage_stream *stream = NULL;

	if (!on_backend(PINSTAGE_BACKEND_HOST))
		stream = native()->make_stream(the_device()).stream;
	refuse_strangers(0, stream);
	refuse_strangers(MIB, stream);
}
