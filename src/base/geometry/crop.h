/* SPDX-License-Identifier: MIT */
/* From a caller's box of elements between two shapes to a box of bytes. */
#ifndef PS_BASE_GEOMETRY_CROP_H
#define PS_BASE_GEOMETRY_CROP_H

#include "base/geometry/box.h"
#include "base/geometry/shape.h"

/* Memory outside any buffer, as a caller describes it. */
struct ps_array {
	struct pinstage_shape shape; /* settled */
	bool linear;
};

struct ps_side {
	const char *name;		    /* for errors */
	const struct pinstage_shape *shape; /* settled; or NULL for linear bytes without end */
	bool linear;
	struct ps_layout *layout; /* one of the box's two */
};

/* Fills in the box, with offsets from the start of each shape. It has yet to be normalised. */
int ps_crop(struct ps_box *box, const struct pinstage_box *theirs, struct ps_side source,
	    struct ps_side target);

#endif
