/* SPDX-License-Identifier: MIT */
#include "device/copy_workaround.h"

#include "device/buffer.h"
#include "device/copy_split.h"

static bool is_linear_memory(const struct ps_memory *memory)
{
	return !memory->image || memory->image == PINSTAGE_IMAGE_1D_BUFFER;
}

/* Within one 2D array NVIDIA's drivers read the layer that they write, and report success. */
bool ps_copy_needs_workaround(const struct pinstage_device *device, const struct ps_copy *copy)
{
	const struct ps_memory *to = copy->to.memory, *from = copy->from.memory;

	if (!to || !from || !copy->length)
		return false;
	if (to->image == PINSTAGE_IMAGE_2D_ARRAY && to->whole == from->whole)
		return true;
	return device->backend->miscopies_1d_arrays &&
	       ((ps_end_is_1d_array(&copy->to) && is_linear_memory(from)) ||
		(ps_end_is_1d_array(&copy->from) && is_linear_memory(to)));
}

/* The image must outlive the copies, and they must run in order on any stream. */
int ps_copy_workaround(struct pinstage_device *device, struct ps_copy copy,
		       const struct pinstage_stream *stream)
{
	const struct ps_memory *like =
		(is_linear_memory(copy.to.memory) ? &copy.from : &copy.to)->memory;
	struct pinstage_image_shape shape = { .struct_size = sizeof(shape),
					      .type = PINSTAGE_IMAGE_2D,
					      .format = like->format,
					      .width = copy.length / like->shape.element_bytes,
					      .height = copy.rows };
	struct pinstage_memory_options options = { .struct_size = sizeof(options),
						   .flags = like->flags & PS_DEVICE_ACCESS };
	struct pinstage_image *image = NULL;
	int err = stream ? ps_stream_check(stream, device) : 0;

	if (!err)
		err = pinstage_image_create(device, &shape, &options, &image);
	if (!err && stream)
		device->backend->stream_drain(device, stream->native);
	for (uint64_t plane = 0; !err && plane < copy.planes; plane++) {
		struct ps_end middle = { &pinstage_image_pixels(image)->memory,
					 { .row_stride = copy.length } };

		err = ps_copy_now(
			device, &(struct ps_copy){ middle, copy.from, copy.length, copy.rows, 1 });
		if (!err)
			err = ps_copy_now(device, &(struct ps_copy){ copy.to, middle, copy.length,
								     copy.rows, 1 });
		copy.to.at.offset += copy.to.at.plane_stride;
		copy.from.at.offset += copy.from.at.plane_stride;
	}
	pinstage_image_release(image);
	return err;
}
