/* SPDX-License-Identifier: MIT */
/* Device memory for the box of an array, and the extents that fill and empty it. */
#ifndef COMMON_ARRAY_DESTINATION_H
#define COMMON_ARRAY_DESTINATION_H

#include "common/array/array.h"

enum into {
	INTO_LINEAR,
	INTO_PITCHED,
	INTO_IMAGE,
};

/* Indexed by that, and ends with NULL. */
extern const char *const into_names[];

/* How pitched memory or an image came out. All 0 for linear memory. */
struct layout {
	struct pinstage_grid grid;
	struct pinstage_format format; /* of an image */
};

struct destination {
	enum into into;
	struct pinstage_buffer *buffer; /* borrowed from the image, if there is one */
	struct pinstage_image *image;
	struct layout layout;
};

/* What an extent of elements points to. */
struct geometry {
	struct pinstage_shape file_shape;
	struct pinstage_box box;
};

/* For a box that is not empty. Gives the library's result. */
int destination_make(struct destination *destination, struct pinstage_device *device,
		     const struct array *array, enum into into);

/* Safe on a zeroed one. */
void destination_release(struct destination *destination);

/*
 * Both rewrite a straight extent as long as the box. A load's starts where the array does in the
 * file, and a save's where the packed box is to. Only linear memory can have a buffer offset.
 */
void extent_for_load(struct pinstage_extent *extent, struct geometry *geometry,
		     const struct array *array, const struct destination *destination);
void extent_for_save(struct pinstage_extent *extent, struct geometry *geometry,
		     const struct destination *destination);

#endif
