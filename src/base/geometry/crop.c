/* SPDX-License-Identifier: MIT */
#include "base/geometry/crop.h"

#include "base/arith.h"
#include "base/error.h"
#include "base/sized.h"

static const struct pinstage_shape endless = {
	.element_bytes = 1, .width = INT64_MAX, .height = 1, .depth = 1
};

static bool is_bytes(const struct ps_side *side)
{
	return side->linear && side->shape->element_bytes == 1;
}

static int agree_on_element(const struct ps_side *source, const struct ps_side *target,
			    uint64_t *element)
{
	*element = (is_bytes(source) ? target : source)->shape->element_bytes;
	if (*element == target->shape->element_bytes || is_bytes(target))
		return 0;
	return ps_fail(EINVAL,
		       "the elements of %s have %" PRIu64 " bytes, and those of %s %" PRIu64
		       "; give both the same size",
		       source->name, *element, target->name, target->shape->element_bytes);
}

static int take_all(struct pinstage_box *box, const struct ps_side *source,
		    const struct ps_side *target, uint64_t element)
{
	bool fills = source->shape == &endless || (source->linear && !target->linear);
	const struct pinstage_shape *all = fills ? target->shape : source->shape;
	uint64_t row = ps_shape_row_bytes(all), bytes = row * all->height * all->depth;

	*box = (struct pinstage_box){ .width = row / element,
				      .height = all->height,
				      .depth = all->depth };
	if (fills && source->shape != &endless && ps_shape_row_bytes(source->shape) != bytes)
		return ps_fail(ERANGE,
			       "%s has %" PRIu64 " bytes, and the elements of %s come to %" PRIu64
			       "; give a box",
			       source->name, ps_shape_row_bytes(source->shape), target->name,
			       bytes);
	if (row % element)
		return ps_fail(EINVAL,
			       "the %" PRIu64 " bytes of %s are not a whole number of %" PRIu64
			       "-byte elements; give a box",
			       row, source->name, element);
	return 0;
}

static int check_axis(const struct ps_side *side, const char *axis, uint64_t start, uint64_t count,
		      uint64_t limit)
{
	if (ps_range_within(start, count, limit))
		return 0;
	return ps_fail(ERANGE,
		       "the box leaves %s, whose %s is %" PRIu64 ": it takes %" PRIu64
		       " from %" PRIu64 " on; move it or shrink it",
		       side->name, axis, limit, count, start);
}

static int place(const struct ps_side *side, const struct pinstage_box *box, uint64_t element,
		 uint64_t x, uint64_t y, uint64_t z)
{
	const struct pinstage_shape *shape = side->shape;
	bool packed = side->linear;
	uint64_t all = box->width * box->height * box->depth * (element / shape->element_bytes);
	int err = check_axis(side, "width", x, packed ? all : box->width, shape->width);

	if (!err)
		err = check_axis(side, "height", y, packed ? 1 : box->height, shape->height);
	if (!err)
		err = check_axis(side, "depth", z, packed ? 1 : box->depth, shape->depth);
	if (err)
		return err;
	*side->layout = (struct ps_layout){
		.offset = z * shape->plane_pitch + y * shape->row_pitch + x * shape->element_bytes,
		.row_stride = packed ? box->width * element : shape->row_pitch,
		.plane_stride = packed ? box->width * element * box->height : shape->plane_pitch,
	};
	return 0;
}

static int measure(struct ps_box *box, struct pinstage_box *elements, uint64_t element)
{
	uint64_t bytes;

	box->rows = elements->height = ps_max(elements->height, 1);
	box->planes = elements->depth = ps_max(elements->depth, 1);
	if (ps_multiply(elements->width, element, &box->length) &&
	    ps_multiply(box->length, box->rows, &bytes) && ps_multiply(bytes, box->planes, &bytes))
		return 0;
	return ps_fail(EOVERFLOW,
		       "the size of a box of %" PRIu64 " x %" PRIu64 " x %" PRIu64
		       " elements overflows; check its numbers",
		       elements->width, elements->height, elements->depth);
}

int ps_crop(struct ps_box *box, const struct pinstage_box *theirs, struct ps_side source,
	    struct ps_side target)
{
	struct pinstage_box ours;
	uint64_t element;
	int err;

	source.shape = source.shape ? source.shape : &endless;
	target.shape = target.shape ? target.shape : &endless;
	err = agree_on_element(&source, &target, &element);
	if (!err)
		err = theirs ? ps_sized_import(&ours, theirs, PS_SIZED(box))
			     : take_all(&ours, &source, &target, element);
	if (!err)
		err = measure(box, &ours, element);
	if (!err)
		err = place(&source, &ours, element, ours.source_x, ours.source_y, ours.source_z);
	if (!err)
		err = place(&target, &ours, element, ours.target_x, ours.target_y, ours.target_z);
	return err;
}
