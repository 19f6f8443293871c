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

/* These names are indexed by enum into, and end with NULL. */
extern const char *const into_names[];

/* The layout that pitched memory or an image was given. It is all 0 for linear memory. */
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

/* The shape, the box and the cast that an extent of elements points to. */
struct geometry {
	struct pinstage_shape file_shape;
	struct pinstage_box box;
	struct pinstage_cast cast;
};

/* Allocates memory for a box that is not empty. Returns the library's result. */
int destination_make(struct destination *destination, struct pinstage_device *device,
		     const struct array *array, enum into into);

/* A zeroed destination may be released too. */
void destination_release(struct destination *destination);

/*
 * These two functions rewrite a straight extent that is as long as the box in memory. A load's
 * extent starts at the array's offset in the file, and a save's where the packed box is to be
 * written. Only linear memory can have a buffer offset.
 */
void extent_for_load(struct pinstage_extent *extent, struct geometry *geometry,
		     const struct array *array, const struct destination *destination);
void extent_for_save(struct pinstage_extent *extent, struct geometry *geometry,
		     const struct destination *destination);

#endif
