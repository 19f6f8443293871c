/* SPDX-License-Identifier: MIT */
#include "base/geometry/shape.h"

#include "base/arith.h"
#include "base/error.h"
#include "base/sized.h"

static int fail_overflow(const struct pinstage_shape *shape)
{
	return ps_fail(EOVERFLOW,
		       "the size of %" PRIu64 " x %" PRIu64 " x %" PRIu64 " elements of %" PRIu64
		       " bytes, with their pitches, overflows; check the shape",
		       shape->width, shape->height, shape->depth, shape->element_bytes);
}

static int settle_pitch(const struct pinstage_shape *shape, uint64_t *pitch, const char *part,
			uint64_t count, uint64_t each, uint64_t unit)
{
	uint64_t bytes;

	if (!ps_multiply(count, each, &bytes) || bytes > INT64_MAX)
		return fail_overflow(shape);
	if (!*pitch)
		*pitch = ps_round_up(bytes, unit);
	if (*pitch < bytes)
		return ps_fail(EINVAL,
			       "a %s pitch of %" PRIu64 " bytes is narrower than a %s of %" PRIu64
			       "; widen it or leave it 0",
			       part, *pitch, part, bytes);
	return 0;
}

int ps_shape_import(struct pinstage_shape *ours, const struct pinstage_shape *theirs, bool *linear)
{
	int err = ps_sized_import(ours, theirs, PS_SIZED(shape));

	*linear = !ours->height && !ours->depth;
	ours->struct_size = sizeof(*ours);
	ours->element_bytes = ps_max(ours->element_bytes, 1);
	ours->height = ps_max(ours->height, 1);
	ours->depth = ps_max(ours->depth, 1);
	if (!err && !ours->width && (!*linear || ours->row_pitch || ours->plane_pitch))
		return ps_fail(EINVAL, "a shape with rows or pitches cannot be empty; give it a "
				       "width of at least 1");
	return err;
}

int ps_shape_settle(struct pinstage_shape *shape, uint64_t unit)
{
	uint64_t bytes;
	int err = settle_pitch(shape, &shape->row_pitch, "row", shape->width, shape->element_bytes,
			       unit);

	if (!err)
		err = settle_pitch(shape, &shape->plane_pitch, "plane", shape->height,
				   shape->row_pitch, PS_PACKED);
	if (!err && (!ps_multiply(shape->depth, shape->plane_pitch, &bytes) || bytes > INT64_MAX))
		return fail_overflow(shape);
	return err;
}

int ps_shape_import_packed(struct pinstage_shape *ours, const struct pinstage_shape *theirs,
			   bool *linear)
{
	int err = ps_shape_import(ours, theirs, linear);

	return err ? err : ps_shape_settle(ours, PS_PACKED);
}
