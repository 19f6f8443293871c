/* SPDX-License-Identifier: MIT */
/* A random box, the two stores that it moves between, and a reference loop that moves it. */
#ifndef TESTS_SUPPORT_ENGINE_BOX_CASE_H
#define TESTS_SUPPORT_ENGINE_BOX_CASE_H

#include "support/device/shaped.h"

enum store_kind {
	/* Bytes that the test puts in a file, or hands over as data. */
	STORE_ARRAY,
	STORE_JUST_THE_BOX,
	/* Buffers. */
	STORE_LINEAR,
	STORE_DEFAULT_PITCH,
	STORE_ODD_PITCH,
	STORE_VIEW,
	STORE_SUB_BUFFER,
	STORE_USE_HOST,
	STORE_ALLOC_HOST,
	STORE_OF_THE_HOST,
	/* One for each type of image, in their order. */
	STORE_IMAGE,
	STORE_KINDS = STORE_IMAGE + LAST_IMAGE_TYPE - FIRST_IMAGE_TYPE + 1,
};

struct store {
	enum store_kind kind;
	struct pinstage_shape shape; /* as the library is told it, with defaults left 0 */
	struct pinstage_grid grid;   /* in full; the address counts from the start of bytes */
	uint64_t x, y, z;	     /* the corner of the box */
	struct pinstage_buffer *buffer;
	struct pinstage_buffer *whole; /* the parent of a view, else the buffer */
	uint8_t *bytes;		       /* what all of that should hold. Random at first */
	uint64_t size;
};

struct box_case {
	uint64_t random;
	uint64_t element_bytes, width, height, depth;
	struct pinstage_format format;
	uint32_t conversion;
	bool entire; /* the box is all of both stores */
	struct store source, target;
};

/* Runs the function, in a scope of its own, for each kind of buffer that the device has. */
void for_each_store_kind(void (*run)(enum store_kind kind, const void *context),
			 const void *context);

/* Takes the next seed, and notes the case. What is made is owned by the scope. */
struct box_case make_box_case(enum store_kind source, enum store_kind target, bool may_swap);

/* Fills in a store of the kind that it names, with the case's box somewhere inside. */
void make_store(struct box_case *box_case, struct store *store, bool may_be_bytes);

/* 0 unless it is an image. */
uint32_t store_image_type(enum store_kind kind);
uint64_t store_max_width(enum store_kind kind);

/* Whether it has no rows of its own. */
bool store_is_linear(const struct store *store);

struct pinstage_box box_of_case(const struct box_case *box_case);

/* Where a row of the box starts in a store's bytes. */
uint64_t box_row_offset(const struct box_case *box_case, const struct store *store, uint64_t y,
			uint64_t z);
uint64_t box_case_bytes(const struct box_case *box_case);

/* Moves the box from the source's bytes to the target's. */
void reference_copy_box(const struct box_case *box_case);

#define CHECK_STORE(store) CHECK_BUFFER((store).whole, 0, (store).bytes, (store).size)

#endif
