/* SPDX-License-Identifier: MIT */
/*
 * The stand-in for the CUDA driver runs no PTX, so this file plays the kernel of the example
 * cuda_projection.c. Both are compiled with the two functions below renamed.
 */
#include <cuda.h>
#include <err.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>

static void check(CUresult result)
{
	if (result != CUDA_SUCCESS)
		errx(1, "the played kernel has CUDA error %d", result);
}

static float *allocate_floats(size_t count)
{
	float *floats = calloc(count, sizeof(*floats));

	if (!floats)
		err(1, "calloc");
	return floats;
}

static float *read_texture(CUtexObject texture, size_t width, size_t height, size_t depth)
{
	CUDA_MEMCPY3D copy = { .srcMemoryType = CU_MEMORYTYPE_ARRAY,
			       .dstMemoryType = CU_MEMORYTYPE_HOST,
			       .dstHost = allocate_floats(width * height * depth),
			       .dstPitch = width * sizeof(float),
			       .dstHeight = height,
			       .WidthInBytes = width * sizeof(float),
			       .Height = height,
			       .Depth = depth };
	CUDA_RESOURCE_DESC resource;

	check(cuTexObjectGetResourceDesc(&resource, texture));
	copy.srcArray = resource.res.array.hArray;
	check(cuMemcpy3D(&copy));
	return copy.dstHost;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
	*hfunc = NULL;
	return hmod && name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLaunchKernel(CUfunction f, unsigned int gridDimX, unsigned int gridDimY,
			unsigned int gridDimZ, unsigned int blockDimX, unsigned int blockDimY,
			unsigned int blockDimZ, unsigned int sharedMemBytes, CUstream hStream,
			void **kernelParams, void **extra)
{
	CUdeviceptr picture = *(CUdeviceptr *)kernelParams[1];
	size_t width = *(uint32_t *)kernelParams[2], planes = *(uint32_t *)kernelParams[3];
	size_t count = width * gridDimX;
	float *voxels, *pixels;

	if (f || gridDimY * gridDimZ * blockDimY * blockDimZ != 1 || blockDimX != 256 ||
	    sharedMemBytes || extra)
		return CUDA_ERROR_INVALID_VALUE;
	check(cuStreamSynchronize(hStream));
	voxels = read_texture(*(CUtexObject *)kernelParams[0], width, gridDimX, planes);
	pixels = allocate_floats(count);
	check(cuMemcpyDtoH(pixels, picture, count * sizeof(float)));
	for (size_t z = 0; z < planes; z++)
		for (size_t i = 0; i < count; i++)
			pixels[i] = MAX(pixels[i], voxels[z * count + i]);
	check(cuMemcpyHtoD(picture, pixels, count * sizeof(float)));
	check(cuCtxSynchronize());
	free(voxels);
	free(pixels);
	return CUDA_SUCCESS;
}
