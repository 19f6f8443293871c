/* SPDX-License-Identifier: MIT */
#include <cuda.h>
#include <err.h>
#include <inttypes.h>
#include <pinstage.h>
#include <pinstage/cuda.h>
#include <stdio.h>

#define CONTEXT 1024 /* tokens in a window, and threads in a block */
#define TOKEN sizeof(uint16_t)

/*
 * __global__ void correlate(uint64_t *inputs, uint64_t *targets,
 *                           unsigned long long *sums)
 * {
 *         unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
 *
 *         atomicAdd(&sums[threadIdx.x], inputs[i] * targets[i]);
 * }
 */
static const char ptx[] =
	".version 7.0\n"
	".target sm_52\n"
	".address_size 64\n"
	".visible .entry correlate(.param .u64 inputs,\n"
	"    .param .u64 targets, .param .u64 sums) {\n"
	"  .reg .b32 block, width, thread, i;\n"
	"  .reg .b64 at, input, target, product;\n"
	"  mov.u32 block, %ctaid.x;\n"
	"  mov.u32 width, %ntid.x;\n"
	"  mov.u32 thread, %tid.x;\n"
	"  mad.lo.u32 i, block, width, thread;\n"
	"  ld.param.u64 at, [inputs];\n"
	"  mad.wide.u32 at, i, 8, at;\n"
	"  ld.u64 input, [at];\n"
	"  ld.param.u64 at, [targets];\n"
	"  mad.wide.u32 at, i, 8, at;\n"
	"  ld.u64 target, [at];\n"
	"  mul.lo.u64 product, input, target;\n"
	"  ld.param.u64 at, [sums];\n"
	"  mad.wide.u32 at, thread, 8, at;\n"
	"  red.add.u64 [at], product;\n"
	"  ret;\n"
	"}\n";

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

/* A record has one token more than a window. The inputs leave out its
 * last, and the targets its first. */
static struct pinstage_loader *open_loader(struct pinstage_device *device,
					   const char *path)
{
	struct pinstage_field inputs = {
		.struct_size = sizeof(inputs),
		.paths = &path,
		.path_count = 1,
		.record_bytes = (CONTEXT + 1) * TOKEN,
		.stride = CONTEXT * TOKEN,
		.part_bytes = CONTEXT * TOKEN,
		.conversion = PINSTAGE_CONVERT_U16_TO_64,
	};
	struct pinstage_field fields[] = { inputs, inputs };
	struct pinstage_loader_options options = {
		.struct_size = sizeof(options),
		.flags = PINSTAGE_LOADER_SHUFFLE,
		.batch_size = 32,
		.seed = 1,
	};
	struct pinstage_queue *queue;
	struct pinstage_loader *loader;

	fields[1].part_offset = TOKEN;
	check(pinstage_queue_create(device, NULL, &queue));
	check(pinstage_loader_create(queue, fields, 2, &options,
				     &loader));
	pinstage_queue_release(queue);
	return loader;
}

static void launch(CUfunction kernel, struct pinstage_batch *batch,
		   CUdeviceptr sums, CUstream stream)
{
	struct pinstage_batch_info info = {
		.struct_size = sizeof(info),
	};
	struct pinstage_batch_field_info part = {
		.struct_size = sizeof(part),
	};
	CUdeviceptr tokens[2];
	void *arguments[] = { &tokens[0], &tokens[1], &sums };

	check(pinstage_batch_query(batch, &info));
	for (int i = 0; i < 2; i++) {
		check(pinstage_batch_query_field(batch, i, &part));
		check(pinstage_buffer_get_cuda(part.buffer, &tokens[i]));
	}
	check_cuda(cuLaunchKernel(kernel, info.count, 1, 1, CONTEXT, 1, 1,
				  0, stream, arguments, NULL));
}

/* The same sums by the CPU, with the windows in the file's order. */
static void verify(const char *path, const uint64_t *sums)
{
	uint64_t expected[CONTEXT] = { 0 };
	uint16_t tokens[CONTEXT + 1];
	FILE *file = fopen(path, "rb");

	if (!file)
		err(1, "%s", path);
	while (fread(tokens, sizeof(tokens), 1, file)) {
		for (int i = 0; i < CONTEXT; i++)
			expected[i] +=
				(uint64_t)tokens[i] * tokens[i + 1];
		fseek(file, -(long)TOKEN, SEEK_CUR);
	}
	fclose(file);
	for (int i = 0; i < CONTEXT; i++)
		if (sums[i] != expected[i])
			errx(1, "sum %d is %" PRIu64 ", not %" PRIu64, i,
			     sums[i], expected[i]);
}

int main(int argc, char **argv)
{
	struct pinstage_loader_info info = {
		.struct_size = sizeof(info),
	};
	struct pinstage_device *device;
	struct pinstage_loader *loader;
	struct pinstage_stream *wrap;
	struct pinstage_batch *batch;
	uint64_t result[CONTEXT];
	CUcontext context;
	CUmodule module;
	CUfunction kernel;
	CUstream stream;
	CUdeviceptr sums;

	if (argc != 2)
		errx(2, "usage: cuda_batches FILE");
	check(pinstage_device_open("cuda", &device));
	check(pinstage_device_get_cuda(device, &context));
	check_cuda(cuCtxSetCurrent(context));
	check_cuda(cuModuleLoadData(&module, ptx));
	check_cuda(cuModuleGetFunction(&kernel, module, "correlate"));
	check_cuda(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	check_cuda(cuMemAlloc(&sums, sizeof(result)));
	check_cuda(cuMemsetD8Async(sums, 0, sizeof(result), stream));
	check(pinstage_stream_wrap_cuda(device, stream, &wrap));
	loader = open_loader(device, argv[1]);

	for (;;) {
		check(pinstage_loader_next(loader, PINSTAGE_FOREVER,
					   &batch));
		if (!batch)
			break;
		launch(kernel, batch, sums, stream);
		check(pinstage_batch_put(batch, wrap));
	}

	check_cuda(cuStreamSynchronize(stream));
	check_cuda(cuMemcpyDtoH(result, sums, sizeof(result)));
	verify(argv[1], result);
	check(pinstage_loader_query(loader, &info));
	printf("%" PRIu64 " windows in %" PRIu64 " batches match\n",
	       info.records, info.taken_batches);

	pinstage_loader_release(loader);
	pinstage_stream_release(wrap);
	cuMemFree(sums);
	cuStreamDestroy(stream);
	cuModuleUnload(module);
	pinstage_device_release(device);
	return 0;
}
