/* SPDX-License-Identifier: MIT */
#include "device/cuda/texture.h"

#include "base/arith.h"
#include "device/cuda/array.h"

static size_t axes_of(const struct ps_memory *source)
{
	if (source->image == PINSTAGE_IMAGE_3D)
		return 3;
	return source->image && source->image < PINSTAGE_IMAGE_2D ? 1 : 2;
}

/* An axis that is not there is clamped, lest a filter blend in the border along it. */
static CUDA_TEXTURE_DESC sampling_of(const struct ps_memory *source,
				     const struct pinstage_texture_options *options)
{
	static const CUaddress_mode modes[] = {
		[PINSTAGE_ADDRESS_CLAMP] = CU_TR_ADDRESS_MODE_CLAMP,
		[PINSTAGE_ADDRESS_BORDER] = CU_TR_ADDRESS_MODE_BORDER,
		[PINSTAGE_ADDRESS_WRAP] = CU_TR_ADDRESS_MODE_WRAP,
		[PINSTAGE_ADDRESS_MIRROR] = CU_TR_ADDRESS_MODE_MIRROR,
	};
	CUDA_TEXTURE_DESC sampling = { .filterMode = options->filter == PINSTAGE_FILTER_LINEAR
							     ? CU_TR_FILTER_MODE_LINEAR
							     : CU_TR_FILTER_MODE_POINT };

	for (size_t i = 0; i < PS_COUNT(options->address); i++)
		sampling.addressMode[i] =
			modes[i < axes_of(source) ? options->address[i] : PINSTAGE_ADDRESS_CLAMP];
	if (options->flags & PINSTAGE_TEXTURE_NORMALIZED)
		sampling.flags |= CU_TRSF_NORMALIZED_COORDINATES;
	if (options->flags & PINSTAGE_TEXTURE_READ_INTEGER)
		sampling.flags |= CU_TRSF_READ_AS_INTEGER;
	return sampling;
}

/* A single row has no use for its pitch, and gets one that the driver likes. */
static CUDA_RESOURCE_DESC resource_of(const struct pinstage_device *device,
				      const struct ps_memory *source,
				      const struct pinstage_texture_options *options)
{
	struct ps_cuda_format format = ps_cuda_format(options->format);
	const struct pinstage_shape *shape = &source->shape;
	CUDA_RESOURCE_DESC resource = { 0 };

	if (source->image) {
		resource.resType = CU_RESOURCE_TYPE_ARRAY;
		resource.res.array.hArray = (CUarray)source->native;
		return resource;
	}
	resource.resType = CU_RESOURCE_TYPE_PITCH2D;
	resource.res.pitch2D.devPtr = ps_memory_address(source);
	resource.res.pitch2D.format = format.type;
	resource.res.pitch2D.numChannels = format.channels;
	resource.res.pitch2D.width = shape->width;
	resource.res.pitch2D.height = shape->height;
	resource.res.pitch2D.pitchInBytes =
		shape->height > 1 ? shape->row_pitch
				  : ps_round_up(ps_shape_row_bytes(shape), device->info.alignment);
	return resource;
}

static int check_limit(struct pinstage_device *device, const char *what, uint64_t value,
		       CUdevice_attribute name)
{
	uint64_t limit;
	int err = ps_cuda_attribute(device, name, &limit);

	if (!err && value > limit)
		return ps_fail(ERANGE,
			       "a %s of %" PRIu64 " is above the %" PRIu64
			       " that %s allows a texture over a buffer; use a view of part of it",
			       what, value, limit, device->info.name);
	return err;
}

static int check_pitched(struct pinstage_device *device, const CUDA_RESOURCE_DESC *resource)
{
	const __typeof__(resource->res.pitch2D) *plane = &resource->res.pitch2D;
	uint64_t unit;
	int err = ps_cuda_attribute(device, CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT, &unit);

	if (!err && plane->devPtr % device->info.alignment)
		return ps_fail(EINVAL,
			       "a texture cannot start at 0x%llx, as %s aligns them to %" PRIu64
			       " bytes; move the view",
			       plane->devPtr, device->info.name, device->info.alignment);
	if (!err && plane->pitchInBytes % unit)
		return ps_fail(EINVAL,
			       "a texture cannot have a row pitch of %zu bytes, as %s needs a "
			       "multiple of %" PRIu64 "; leave the pitch to the device",
			       plane->pitchInBytes, device->info.name, unit);
	if (!err)
		err = check_limit(device, "width", plane->width,
				  CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_WIDTH);
	if (!err)
		err = check_limit(device, "height", plane->height,
				  CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_HEIGHT);
	if (!err)
		err = check_limit(device, "row pitch", plane->pitchInBytes,
				  CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_PITCH);
	return err;
}

static int create(struct pinstage_device *device, const struct ps_memory *source,
		  const struct pinstage_texture_options *options, uint64_t *texture)
{
	CUDA_RESOURCE_DESC resource = resource_of(device, source, options);
	CUDA_TEXTURE_DESC sampling = sampling_of(source, options);
	CUtexObject made = 0;
	int err = source->image ? 0 : check_pitched(device, &resource);

	if (!err)
		err = PS_CUDA(device, TexObjectCreate, &made, &resource, &sampling, NULL);
	*texture = made;
	return err;
}

static void destroy(struct pinstage_device *device, uint64_t texture)
{
	PS_CUDA_TRY(device, TexObjectDestroy, texture);
}

static int wait_for_kernels(struct pinstage_device *device)
{
	return PS_CUDA(device, CtxSynchronize);
}

static int find_reference(struct pinstage_device *device, void *module, const char *name,
			  void **reference)
{
	CUtexref found = NULL;
	CUresult result;

	if (!ps_cu.has_references)
		return ps_fail(ENOTSUP, "the NVIDIA driver no longer has texture references; pass "
					"the texture object to the kernel");
	result = PS_CUDA_TRY(device, ModuleGetTexRef, &found, module, name);
	if (result == CUDA_ERROR_NOT_FOUND)
		return ps_fail(
			ENOENT,
			"the module has no texture reference '%.256s'; check the name, which "
			"C++ may have mangled",
			name);
	*reference = found;
	return ps_cuda_check(result, device->info.name, "cuModuleGetTexRef");
}

static int bind_memory(struct pinstage_device *device, CUtexref reference,
		       const CUDA_RESOURCE_DESC *resource)
{
	const __typeof__(resource->res.pitch2D) *plane = &resource->res.pitch2D;
	CUDA_ARRAY_DESCRIPTOR descriptor = { .Width = plane->width,
					     .Height = plane->height,
					     .Format = plane->format,
					     .NumChannels = plane->numChannels };

	if (resource->resType == CU_RESOURCE_TYPE_ARRAY)
		return PS_CUDA(device, TexRefSetArray, reference, resource->res.array.hArray,
			       CU_TRSA_OVERRIDE_FORMAT);
	return PS_CUDA(device, TexRefSetAddress2D, reference, &descriptor, plane->devPtr,
		       plane->pitchInBytes);
}

/* The format goes first: setting it afterwards would undo a binding to a buffer. */
static int bind_reference(struct pinstage_device *device, void *reference,
			  const struct ps_memory *source,
			  const struct pinstage_texture_options *options)
{
	CUDA_RESOURCE_DESC resource = resource_of(device, source, options);
	struct ps_cuda_format format = ps_cuda_format(options->format);
	CUDA_TEXTURE_DESC sampling = sampling_of(source, options);
	int err = PS_CUDA(device, TexRefSetFormat, reference, format.type, (int)format.channels);

	if (!err)
		err = bind_memory(device, reference, &resource);
	for (int i = 0; !err && i < (int)PS_COUNT(sampling.addressMode); i++)
		err = PS_CUDA(device, TexRefSetAddressMode, reference, i, sampling.addressMode[i]);
	if (!err)
		err = PS_CUDA(device, TexRefSetFilterMode, reference, sampling.filterMode);
	return err ? err : PS_CUDA(device, TexRefSetFlags, reference, sampling.flags);
}

const struct ps_texture_ops ps_cuda_textures = {
	.create = create,
	.destroy = destroy,
	.wait_for_kernels = wait_for_kernels,
	.find = find_reference,
	.bind = bind_reference,
};
