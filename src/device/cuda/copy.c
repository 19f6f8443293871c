/* SPDX-License-Identifier: MIT */
#include "device/cuda/copy.h"

#include "device/cuda/green.h"

/* One end of a CUDA_MEMCPY3D. */
struct end {
	CUmemorytype type;
	CUarray array;
	uintptr_t address;
	size_t pitch, height;
	struct ps_corner corner; /* with x in bytes */
};

bool ps_cuda_takes(const struct pinstage_device *device, const struct ps_copy *copy)
{
	uint64_t limit = ps_cuda_of(device)->max_pitch;

	return copy->to.at.row_stride <= limit && copy->from.at.row_stride <= limit;
}

/* With layers, each of our rows is a plane to the driver. */
static struct end end_of(const struct ps_end *ours, bool layers)
{
	struct end end = { .type = ours->memory ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST };

	if (!ps_end_is_image(ours)) {
		end.address = ps_end_address(ours);
		end.pitch = ours->at.row_stride;
		end.height = layers ? 1 : ours->at.plane_stride / ours->at.row_stride;
		return end;
	}
	end.type = CU_MEMORYTYPE_ARRAY;
	end.array = (CUarray)ours->memory->native;
	end.corner = ps_end_corner(ours);
	end.corner.x *= ours->memory->shape.element_bytes;
	if (ps_end_is_1d_array(ours))
		end.corner = (struct ps_corner){ end.corner.x, 0, end.corner.y };
	return end;
}

static CUDA_MEMCPY3D describe(const struct ps_copy *copy)
{
	bool layers = ps_end_is_1d_array(&copy->to) || ps_end_is_1d_array(&copy->from);
	struct end to = end_of(&copy->to, layers), from = end_of(&copy->from, layers);

	return (CUDA_MEMCPY3D){
		.srcXInBytes = from.corner.x,
		.srcY = from.corner.y,
		.srcZ = from.corner.z,
		.srcMemoryType = from.type,
		.srcHost = (void *)from.address,
		.srcDevice = from.address,
		.srcArray = from.array,
		.srcPitch = from.pitch,
		.srcHeight = from.height,
		.dstXInBytes = to.corner.x,
		.dstY = to.corner.y,
		.dstZ = to.corner.z,
		.dstMemoryType = to.type,
		.dstHost = (void *)to.address,
		.dstDevice = to.address,
		.dstArray = to.array,
		.dstPitch = to.pitch,
		.dstHeight = to.height,
		.WidthInBytes = copy->length,
		.Height = layers ? 1 : copy->rows,
		.Depth = layers ? copy->rows : copy->planes,
	};
}

/* Copies to the device can return before they have landed, unless the source is pinned. */
int ps_cuda_copy_now(struct pinstage_device *device, const struct ps_copy *copy)
{
	uintptr_t to = ps_end_address(&copy->to), from = ps_end_address(&copy->from);
	CUDA_MEMCPY3D box;
	int err;

	if (!ps_copy_linear(copy)) {
		box = describe(copy);
		err = PS_CUDA(device, Memcpy3D, &box);
	} else if (!copy->to.memory) {
		err = PS_CUDA(device, MemcpyDtoH, (void *)to, from, copy->length);
	} else if (!copy->from.memory) {
		err = PS_CUDA(device, MemcpyHtoD, to, (void *)from, copy->length);
	} else {
		err = PS_CUDA(device, MemcpyDtoD, to, from, copy->length);
	}
	return err || !copy->to.memory ? err : PS_CUDA(device, StreamSynchronize, NULL);
}

int ps_cuda_copy_queue(struct pinstage_device *device, const struct ps_copy *copy, void *stream)
{
	uintptr_t to = ps_end_address(&copy->to), from = ps_end_address(&copy->from);
	CUcontext context = ps_cuda_stream_context(device, stream);

	if (!ps_copy_linear(copy)) {
		CUDA_MEMCPY3D box = describe(copy);

		return PS_CUDA_IN(device, context, Memcpy3DAsync, &box, stream);
	}
	if (!copy->to.memory)
		return PS_CUDA_IN(device, context, MemcpyDtoHAsync, (void *)to, from, copy->length,
				  stream);
	if (!copy->from.memory)
		return PS_CUDA_IN(device, context, MemcpyHtoDAsync, to, (void *)from, copy->length,
				  stream);
	return PS_CUDA_IN(device, context, MemcpyDtoDAsync, to, from, copy->length, stream);
}
