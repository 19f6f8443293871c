/* SPDX-License-Identifier: MIT */
/* Pools beside a graph capture, during which the driver forbids many calls on every thread. */
#include "support/cuda/driver.h"
#include "support/device/native.h"
#include "support/device/standin.h"
#include "support/loader/fixture.h"
#include "support/memory/pool.h"

#define LOOK_UP(name, version) ((PFN_cu##name##_v##version)cuda_look_up("cu" #name, version))

TEST(pool_capture, polling_and_growing_leave_a_capture_on_another_stream_whole)
{
	struct side_stream side, captured;
	struct pinstage_pool *pool;
	CUgraph graph = NULL;

	if (standin())
		skip("needs graphs, which the stand-in does not have");
	require_cuda();
	side = native()->make_stream(the_device());
	captured = native()->make_stream(the_device());
	pool = make_pool(2 * MIB, 0);
	OK(pinstage_pool_put(pool, get_block(pool, MIB), side.stream));
	native()->finish(&side);

	CU(CtxPushCurrent(cuda_context_of(the_device())));
	CHECK_EQ(LOOK_UP(StreamBeginCapture, 10010)(captured.native, CU_STREAM_CAPTURE_MODE_GLOBAL),
		 CUDA_SUCCESS);
	CHECK_EQ(pool_info(pool).pending_bytes, 0);
	uint8_t *blocks[] = { get_block(pool, MIB), get_block(pool, MIB) };
	CHECK_EQ(LOOK_UP(StreamEndCapture, 10000)(captured.native, &graph), CUDA_SUCCESS);
	CHECK_EQ(LOOK_UP(GraphDestroy, 10000)(graph), CUDA_SUCCESS);
	CU(CtxPopCurrent(&(CUcontext){ NULL }));
	put_block(pool, blocks[0]);
	put_block(pool, blocks[1]);
}

TEST(pool_capture, nothing_is_ordered_against_a_stream_that_is_being_captured)
{
	require_cuda();
	struct side_stream side = native()->make_stream(the_device());
	struct setup setup = make_setup(SMALL_QUEUE);
	struct job job = make_load(&setup, KIB);
	struct pinstage_field field = make_field(KIB, 32);
	struct loader_fixture fixture =
		make_loader_fixture(&setup, &field, 1, LOADER(.batch_size = 1));
	struct pinstage_batch *batch = take(&fixture);
	struct pinstage_pool *pool = make_pool(MIB, 0);
	uint8_t *block = get_block(pool, MIB);
	CUgraph graph = NULL;

	OK(try_load(&setup, &job.extent, 1));
	setup.options.after = side.stream;
	CU_HERE(StreamBeginCapture(side.native, CU_STREAM_CAPTURE_MODE_GLOBAL));
	FAILS(pinstage_pool_put(pool, block, side.stream), EBUSY);
	MENTIONS("captured");
	FAILS(pinstage_batch_put(batch, side.stream), EBUSY);
	FAILS(try_load(&setup, &job.extent, 1), EBUSY);
	CU_HERE(StreamEndCapture(side.native, &graph));
	CU(GraphDestroy(graph));
	OK(pinstage_pool_put(pool, block, side.stream));
	OK(pinstage_batch_put(batch, side.stream));
}
