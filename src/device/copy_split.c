/* SPDX-License-Identifier: MIT */
#include "device/copy_split.h"

static uint64_t bytes_of(const struct ps_copy *copy)
{
	return copy->length * copy->rows * copy->planes;
}

/* What is left of the row, of the plane or of all that holds the nth byte. */
static struct ps_copy rest_from(const struct ps_copy *whole, uint64_t nth)
{
	uint64_t column = nth % whole->length;
	uint64_t row = nth / whole->length % whole->rows;
	uint64_t plane = nth / whole->length / whole->rows;
	struct ps_copy part = *whole;

	part.to.at.offset = ps_layout_at(&whole->to.at, column, row, plane);
	part.from.at.offset = ps_layout_at(&whole->from.at, column, row, plane);
	part.length -= column;
	part.rows = column ? 1 : whole->rows - row;
	part.planes = column || row ? 1 : whole->planes - plane;
	return part;
}

/*
 * Keeps as much of the front of a part as is a box of the image at one end. A row that runs over
 * the image's edge becomes several, and so does a plane.
 */
static void fit_image(struct ps_copy *part, const struct ps_end *end)
{
	const struct pinstage_shape *shape = &end->memory->shape;
	struct ps_corner corner = ps_end_corner(end);
	uint64_t room = (shape->width - corner.x) * shape->element_bytes;

	if (part->length > room) {
		part->planes = 1;
		part->rows = corner.x ? 1 : part->length / room;
		part->length = part->to.at.row_stride = part->from.at.row_stride = room;
	}
	if (part->rows > 1 && end->at.row_stride != shape->row_pitch)
		part->rows = part->planes = 1;
	if (part->rows > shape->height - corner.y) {
		part->planes = corner.y ? 1 : part->rows / shape->height;
		part->rows = shape->height - corner.y;
		part->to.at.plane_stride = part->rows * part->to.at.row_stride;
		part->from.at.plane_stride = part->rows * part->from.at.row_stride;
	}
	if (end->at.plane_stride != shape->plane_pitch)
		part->planes = 1;
}

/* Drivers want rows that do not overlap, and planes that are a whole number of them apart. */
static void fit_pitches(struct ps_copy *part, const struct ps_layout *at)
{
	if (at->row_stride < part->length)
		part->rows = part->planes = 1;
	else if (at->plane_stride % at->row_stride ||
		 at->plane_stride / at->row_stride < part->rows)
		part->planes = 1;
}

/* They also check a stride that is never taken. */
static void pack_unused(const struct ps_copy *part, struct ps_layout *at)
{
	if (ps_copy_straight(part))
		at->row_stride = part->length;
	if (part->planes == 1)
		at->plane_stride = part->rows * at->row_stride;
}

static bool is_taken(const struct pinstage_device *device, struct ps_copy *part)
{
	pack_unused(part, &part->to.at);
	pack_unused(part, &part->from.at);
	return ps_copy_straight(part) || !device->backend->takes ||
	       device->backend->takes(device, part);
}

/* Offers all of a part's planes or rows, then all but the last, then the first alone. */
static bool shrink(const struct pinstage_device *device, struct ps_copy *part, uint64_t *count)
{
	if (is_taken(device, part))
		return true;
	if (*count == 1)
		return false;
	--*count;
	if (is_taken(device, part))
		return true;
	*count = 1;
	return is_taken(device, part);
}

static struct ps_copy part_at(const struct pinstage_device *device, const struct ps_copy *whole,
			      uint64_t nth)
{
	struct ps_copy part = rest_from(whole, nth);

	if (ps_end_is_image(&part.to))
		fit_image(&part, &part.to);
	if (ps_end_is_image(&part.from))
		fit_image(&part, &part.from);
	/* Drivers do not take the layers of one image for the rows of another. */
	if (ps_end_is_image(&part.to) && ps_end_is_image(&part.from) &&
	    ps_end_is_1d_array(&part.to) != ps_end_is_1d_array(&part.from))
		part.rows = 1;
	fit_pitches(&part, &part.to.at);
	fit_pitches(&part, &part.from.at);
	if (!shrink(device, &part, &part.planes))
		shrink(device, &part, &part.rows);
	return part;
}

int ps_copy_now(struct pinstage_device *device, const struct ps_copy *copy)
{
	int err = 0;

	for (uint64_t done = 0; !err && done < bytes_of(copy);) {
		struct ps_copy part = part_at(device, copy, done);

		done += bytes_of(&part);
		err = device->backend->copy_now(device, &part);
	}
	return err;
}

int ps_copy_queue(struct pinstage_device *device, const struct ps_copy *copy, void *stream,
		  void **event)
{
	int err = 0;

	for (uint64_t done = 0; !err && done < bytes_of(copy);) {
		struct ps_copy part = part_at(device, copy, done);

		done += bytes_of(&part);
		err = device->backend->copy(device, &part, stream,
					    done == bytes_of(copy) ? event : NULL);
	}
	return err;
}
