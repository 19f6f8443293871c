/* SPDX-License-Identifier: MIT */
/* Arrays: packed device memory that only a handle reaches. */
#include "libcuda/standin.h"

#include <stdlib.h>

#define LIMIT(name) device_attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_##name)
#define EITHER(name) (surface ? LIMIT(SURFACE##name) : LIMIT(TEXTURE##name))

static LIST_HEAD(, CUarray_st) arrays;

size_t format_bytes(CUarray_format format, unsigned channels)
{
	if (channels != 1 && channels != 2 && channels != 4)
		return 0;
	switch (format) {
	case CU_AD_FORMAT_UNSIGNED_INT8:
	case CU_AD_FORMAT_SIGNED_INT8:
		return channels;
	case CU_AD_FORMAT_UNSIGNED_INT16:
	case CU_AD_FORMAT_SIGNED_INT16:
	case CU_AD_FORMAT_HALF:
		return 2 * (size_t)channels;
	case CU_AD_FORMAT_UNSIGNED_INT32:
	case CU_AD_FORMAT_SIGNED_INT32:
	case CU_AD_FORMAT_FLOAT:
		return 4 * (size_t)channels;
	case CU_AD_FORMAT_SNORM_INT8X4: /* stands for the many that a caller may bring */
		return channels == 4 ? 4 : 0;
	default:
		return 0;
	}
}

CUarray array_require(CUarray array)
{
	for (CUarray a = LIST_FIRST(&arrays); a; a = LIST_NEXT(a, link)) {
		if (a != array)
			continue;
		context_require_memory(array->allocation->context, "array");
		return array;
	}
	die("%p is not a live array", (void *)array);
}

static bool within(const CUDA_ARRAY3D_DESCRIPTOR *d, size_t width, size_t height, size_t depth)
{
	return d->Width && d->Width <= width && d->Height <= height && d->Depth <= depth;
}

static bool within_limits(const CUDA_ARRAY3D_DESCRIPTOR *d)
{
	bool surface = d->Flags & CUDA_ARRAY3D_SURFACE_LDST;

	if (d->Flags & CUDA_ARRAY3D_CUBEMAP)
		return d->Width == d->Height && d->Depth == 6 &&
		       within(d, EITHER(2D_LAYERED_WIDTH), EITHER(2D_LAYERED_HEIGHT), 6);
	if (d->Flags & CUDA_ARRAY3D_LAYERED && !d->Height)
		return d->Depth &&
		       within(d, EITHER(1D_LAYERED_WIDTH), 0, EITHER(1D_LAYERED_LAYERS));
	if (d->Flags & CUDA_ARRAY3D_LAYERED)
		return d->Depth && within(d, EITHER(2D_LAYERED_WIDTH), EITHER(2D_LAYERED_HEIGHT),
					  EITHER(2D_LAYERED_LAYERS));
	if (!d->Height)
		return within(d, EITHER(1D_WIDTH), 0, 0);
	if (!d->Depth)
		return within(d, EITHER(2D_WIDTH), EITHER(2D_HEIGHT), 0);
	return within(d, EITHER(3D_WIDTH), EITHER(3D_HEIGHT), EITHER(3D_DEPTH)) ||
	       (!surface &&
		within(d, LIMIT(TEXTURE3D_WIDTH_ALTERNATE), LIMIT(TEXTURE3D_HEIGHT_ALTERNATE),
		       LIMIT(TEXTURE3D_DEPTH_ALTERNATE)));
}

CUresult cuArray3DCreate(CUarray *pHandle, const CUDA_ARRAY3D_DESCRIPTOR *pAllocateArray)
{
	const CUDA_ARRAY3D_DESCRIPTOR *d = pAllocateArray;
	size_t element_bytes = format_bytes(d->Format, d->NumChannels);
	struct box box = { d->Width * element_bytes, d->Height ? d->Height : 1,
			   d->Depth ? d->Depth : 1 };
	size_t size = box.width * box.height * box.depth;
	CUarray array;

	ENTER(Array3DCreate, CALL_IN_CONTEXT);
	if (d->Flags &
	    ~(unsigned)(CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_SURFACE_LDST | CUDA_ARRAY3D_CUBEMAP))
		die("flags %#x are not implemented", d->Flags);
	if (!element_bytes)
		die("there is no format %#x with %u channels", d->Format, d->NumChannels);
	if (!within_limits(d))
		die("%zu x %zu x %zu with flags %#x is outside the limits", d->Width, d->Height,
		    d->Depth, d->Flags);
	if (size > memory_free_bytes())
		return CUDA_ERROR_OUT_OF_MEMORY;
	array = allocate(sizeof(*array));
	array->descriptor = *d;
	array->element_bytes = element_bytes;
	array->box = box;
	array->allocation = memory_create(MEMORY_ARRAY, size);
	LIST_INSERT_HEAD(&arrays, array, link);
	*pHandle = array;
	return CUDA_SUCCESS;
}

CUresult cuArray3DGetDescriptor(CUDA_ARRAY3D_DESCRIPTOR *pArrayDescriptor, CUarray hArray)
{
	ENTER(Array3DGetDescriptor, CALL_IN_CONTEXT);
	*pArrayDescriptor = array_require(hArray)->descriptor;
	return CUDA_SUCCESS;
}

CUresult cuArrayDestroy(CUarray hArray)
{
	ENTER(ArrayDestroy, CALL_CLEAN_UP);
	CUarray array = array_require(hArray);

	LIST_REMOVE(array, link);
	memory_destroy(array->allocation);
	free(array);
	return CUDA_SUCCESS;
}
