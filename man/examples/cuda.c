/* SPDX-License-Identifier: MIT */
#include <cuda.h>
#include <err.h>
#include <pinstage.h>
#include <pinstage/cuda.h>
#include <stdio.h>

#define BLOCK 4096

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

/* Puts a load between the stream's earlier and later work. */
static struct pinstage_transfer *load(struct pinstage_device *device,
				      struct pinstage_file *file,
				      uint64_t length, CUdeviceptr memory,
				      CUstream stream)
{
	struct pinstage_extent extent = {
		.struct_size = sizeof(extent),
		.file = file,
		.length = length,
	};
	struct pinstage_transfer_options options = {
		.struct_size = sizeof(options),
	};
	struct pinstage_queue *queue;
	struct pinstage_transfer *transfer;

	check(pinstage_buffer_wrap_cuda(device, memory, length,
					&extent.buffer));
	check(pinstage_stream_wrap_cuda(device, stream, &options.after));
	check(pinstage_queue_create(device, NULL, &queue));
	check(pinstage_transfer_load(queue, &extent, 1, &options,
				     &transfer));
	check(pinstage_transfer_precede(transfer, options.after,
					PINSTAGE_FOREVER));

	/* The transfer holds what it still needs. */
	pinstage_queue_release(queue);
	pinstage_stream_release(options.after);
	pinstage_buffer_release(extent.buffer);
	return transfer;
}

int main(int argc, char **argv)
{
	struct pinstage_file_info info = { .struct_size = sizeof(info) };
	struct pinstage_region_options options = {
		.struct_size = sizeof(options),
	};
	struct pinstage_file *file;
	struct pinstage_device *device;
	struct pinstage_region *region;
	struct pinstage_transfer *transfer;
	CUdevice gpu;
	CUcontext context;
	CUstream stream;
	CUdeviceptr memory;
	size_t size;
	char *host;

	if (argc != 2)
		errx(2, "usage: cuda FILE >OUTPUT");
	check(pinstage_file_open(argv[1], NULL, &file));
	check(pinstage_file_query(file, &info));
	size = (info.bytes / BLOCK + 1) * BLOCK;

	check_cuda(cuInit(0));
	check_cuda(cuDeviceGet(&gpu, 0));
	check_cuda(cuDevicePrimaryCtxRetain(&context, gpu));
	check_cuda(cuCtxSetCurrent(context));
	check_cuda(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	check_cuda(cuMemAlloc(&memory, size));

	check(pinstage_device_wrap_cuda(context, &device));
	options.device = device;
	check(pinstage_region_alloc(size, &options, &region));
	host = pinstage_region_data(region);

	/* Kernels would go where the fill and the copy are. */
	check_cuda(cuMemsetD8Async(memory, 0, size, stream));
	transfer = load(device, file, info.bytes, memory, stream);
	check_cuda(cuMemcpyDtoHAsync(host, memory, size, stream));

	check_cuda(cuStreamSynchronize(stream));
	check(pinstage_transfer_wait(transfer, PINSTAGE_FOREVER));
	if (fwrite(host, 1, size, stdout) != size || fflush(stdout))
		err(1, "standard output");

	pinstage_transfer_release(transfer);
	pinstage_region_release(region);
	pinstage_device_release(device);
	pinstage_file_release(file);
	cuMemFree(memory);
	cuStreamDestroy(stream);
	cuDevicePrimaryCtxRelease(gpu);
	return 0;
}
