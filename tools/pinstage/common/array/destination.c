/* SPDX-License-Identifier: MIT */
#include "common/array/destination.h"

#include <errno.h>
#include <stddef.h>

const char *const into_names[] = { "linear", "pitched", "image", NULL };

static int make_pitched(struct destination *destination, struct pinstage_device *device,
			const struct array *array)
{
	struct dimensions box = array_box_dimensions(array);
	struct pinstage_shape shape = { .struct_size = sizeof(shape),
					.element_bytes = array_element_bytes(array),
					.width = box.sizes[2],
					.height = box.sizes[1],
					.depth = box.sizes[0] };

	return pinstage_buffer_create(device, &shape, NULL, &destination->buffer);
}

static int make_image(struct destination *destination, struct pinstage_device *device,
		      const struct array *array)
{
	static const uint32_t by_rank[] = { PINSTAGE_IMAGE_1D, PINSTAGE_IMAGE_1D, PINSTAGE_IMAGE_2D,
					    PINSTAGE_IMAGE_3D };
	struct dimensions box = array_box_dimensions(array);
	struct pinstage_image_shape shape = { .struct_size = sizeof(shape),
					      .type = by_rank[box.rank],
					      .format = array->dtype->format,
					      .width = box.sizes[2],
					      .height = box.sizes[1],
					      .depth = box.sizes[0] };
	int err = pinstage_image_create(device, &shape, NULL, &destination->image);

	/*
	 * OpenCL promises only images of four channels, and RGBA UINT16 has the same eight bytes.
	 */
	if (err == -ENOTSUP && shape.format.order == PINSTAGE_ORDER_RG) {
		shape.format =
			(struct pinstage_format){ PINSTAGE_ORDER_RGBA, PINSTAGE_CHANNEL_UINT16 };
		err = pinstage_image_create(device, &shape, NULL, &destination->image);
	}
	destination->layout.format = shape.format;
	destination->buffer = pinstage_image_pixels(destination->image);
	return err;
}

int destination_make(struct destination *destination, struct pinstage_device *device,
		     const struct array *array, enum into into)
{
	struct pinstage_buffer_info info = { .struct_size = sizeof(info) };
	const struct array delivered = array_delivered(array);
	int err;

	*destination = (struct destination){ .into = into };
	if (into == INTO_LINEAR)
		return pinstage_buffer_alloc(device, array_box_bytes(&delivered),
					     &destination->buffer);
	err = into == INTO_PITCHED ? make_pitched(destination, device, &delivered)
				   : make_image(destination, device, &delivered);
	if (!err)
		err = pinstage_buffer_query(destination->buffer, &info);
	destination->layout.grid = info.grid;
	return err;
}

void destination_release(struct destination *destination)
{
	if (destination->image)
		pinstage_image_release(destination->image);
	else
		pinstage_buffer_release(destination->buffer);
}

/* A dropped axis is folded into the next faster one, so that the box has only the others. */
static struct geometry geometry_of(const struct array *array)
{
	const struct axis none = { .size = 1, .count = 1 };
	struct axis xyz[MAX_RANK] = { array->axes[MAX_RANK - 1], none, none };
	struct axis *last = xyz;

	for (int i = MAX_RANK - 2; i >= 0; i--) {
		const struct axis *axis = &array->axes[i];

		if (axis->dropped) {
			last->start += axis->start * last->size;
			last->size *= axis->size;
		} else {
			*++last = *axis;
		}
	}
	return (struct geometry){
		.file_shape = { .struct_size = sizeof(struct pinstage_shape),
				.element_bytes = array_element_bytes(array),
				.width = xyz[0].size,
				.height = xyz[1].size,
				.depth = xyz[2].size },
		.box = { .struct_size = sizeof(struct pinstage_box),
			 .width = xyz[0].count,
			 .height = xyz[1].count,
			 .depth = xyz[2].count,
			 .source_x = xyz[0].start,
			 .source_y = xyz[1].start,
			 .source_z = xyz[2].start },
	};
}

/* With the fastest axis dropped, columns of the file become rows, which only strides can say. */
static void extent_for_columns(struct pinstage_extent *extent, const struct geometry *geometry,
			       const struct pinstage_grid *grid)
{
	const struct pinstage_shape *shape = &geometry->file_shape;
	const struct pinstage_box *box = &geometry->box;

	extent->length = shape->element_bytes;
	extent->rows = box->height;
	extent->planes = box->depth;
	extent->file_row_stride = shape->width * shape->element_bytes;
	extent->file_plane_stride = shape->height * extent->file_row_stride;
	extent->file_offset += box->source_z * extent->file_plane_stride +
			       box->source_y * extent->file_row_stride +
			       box->source_x * shape->element_bytes;
	extent->buffer_row_stride = grid->element_bytes;
	extent->buffer_plane_stride = grid->row_pitch;
}

void extent_for_load(struct pinstage_extent *extent, struct geometry *geometry,
		     const struct array *array, const struct destination *destination)
{
	if (!extent->length)
		return;
	*geometry = geometry_of(array);
	extent->conversion = array->swap ? dtype_swap(array->dtype) : PINSTAGE_CONVERT_NONE;
	if (array->cast.to) {
		geometry->cast = (struct pinstage_cast){ .struct_size = sizeof(geometry->cast),
							 .from = array->cast.from->name,
							 .to = array->cast.to->name };
		extent->cast = &geometry->cast;
	}
	if (destination->into != INTO_LINEAR && array->axes[MAX_RANK - 1].dropped) {
		extent_for_columns(extent, geometry, &destination->layout.grid);
		return;
	}
	geometry->box.target_x = extent->buffer_offset;
	extent->buffer_offset = extent->length = 0;
	extent->file_shape = &geometry->file_shape;
	extent->box = &geometry->box;
}

void extent_for_save(struct pinstage_extent *extent, struct geometry *geometry,
		     const struct destination *destination)
{
	if (destination->into == INTO_LINEAR)
		return;
	geometry->box = (struct pinstage_box){ .struct_size = sizeof(geometry->box),
					       .width = destination->layout.grid.width,
					       .height = destination->layout.grid.height,
					       .depth = destination->layout.grid.depth };
	extent->length = 0;
	extent->box = &geometry->box;
}
