/* SPDX-License-Identifier: MIT */
#include <cuda.h>
#include <err.h>
#include <inttypes.h>
#include <pinstage.h>
#include <pinstage/cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MIB ((size_t)1 << 20)
#define BATCH (2 * MIB)
#define BUDGET (4 * BATCH)
#define TOTAL (32 * BATCH)

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", pinstage_last_error());
}

static void check_cuda(CUresult result)
{
	if (result != CUDA_SUCCESS)
		errx(1, "CUDA error %d", result);
}

/* A get waits while the copies are a whole budget behind. */
static void feed(struct pinstage_pool *pool, CUdeviceptr memory,
		 CUstream stream, struct pinstage_stream *wrap)
{
	for (size_t at = 0; at < TOTAL; at += BATCH) {
		void *block;

		check(pinstage_pool_get(pool, BATCH, PINSTAGE_FOREVER,
					&block));
		memset(block, (int)(at / BATCH), BATCH);
		check_cuda(cuMemcpyHtoDAsync(memory + at, block, BATCH,
					     stream));
		check(pinstage_pool_put(pool, block, wrap));
	}
}

static void verify(CUdeviceptr memory)
{
	unsigned char *bytes = malloc(TOTAL);

	if (!bytes)
		err(1, "malloc");
	check_cuda(cuMemcpyDtoH(bytes, memory, TOTAL));
	for (size_t at = 0; at < TOTAL; at++)
		if (bytes[at] != at / BATCH)
			errx(1, "byte %zu is wrong", at);
	free(bytes);
}

int main(void)
{
	struct pinstage_region_options regions = {
		.struct_size = sizeof(regions),
		.label = "batches",
	};
	struct pinstage_pool_options options = {
		.struct_size = sizeof(options),
		.max_bytes = BUDGET,
		.regions = &regions,
	};
	struct pinstage_pool_info info = { .struct_size = sizeof(info) };
	struct pinstage_pool *pool;
	struct pinstage_stream *wrap;
	CUcontext context;
	CUstream stream;
	CUdeviceptr memory;

	check(pinstage_device_open("cuda", &regions.device));
	check(pinstage_device_get_cuda(regions.device, &context));
	check_cuda(cuCtxSetCurrent(context));
	check_cuda(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	check_cuda(cuMemAlloc(&memory, TOTAL));
	check(pinstage_stream_wrap_cuda(regions.device, stream, &wrap));
	check(pinstage_pool_create(&options, &pool));

	feed(pool, memory, stream, wrap);
	check_cuda(cuStreamSynchronize(stream));
	verify(memory);
	check(pinstage_pool_query(pool, &info));
	printf("%zu MiB went through %" PRIu64 " MiB\n", TOTAL / MIB,
	       info.peak_held_bytes / MIB);

	pinstage_pool_release(pool);
	pinstage_stream_release(wrap);
	cuMemFree(memory);
	cuStreamDestroy(stream);
	pinstage_device_release(regions.device);
	return 0;
}
