/* SPDX-License-Identifier: MIT */
/* Boxes. Their stores are made in box_store.c. */
#include "support/engine/box_case.h"

#include "support/files/sample.h"

#include <inttypes.h>

#define MOST_BYTES (1280 * KIB)
#define MOST_ROWS 1500
#define PICK(random, array) (array)[below(random, COUNT(array))]

static const uint64_t swap_bytes[] = {
	[PINSTAGE_CONVERT_NONE] = 1,
	[PINSTAGE_CONVERT_SWAP16] = 2,
	[PINSTAGE_CONVERT_SWAP32] = 4,
	[PINSTAGE_CONVERT_SWAP64] = 8,
};

void for_each_store_kind(void (*run)(enum store_kind kind, const void *context),
			 const void *context)
{
	for (enum store_kind kind = STORE_LINEAR; kind < STORE_KINDS; kind++) {
		size_t scope = scope_open();

		if (!store_image_type(kind) || has_image_type(store_image_type(kind)))
			run(kind, context);
		scope_close(scope);
	}
}

static void choose_element(struct box_case *box_case)
{
	static const uint64_t sizes[] = { 1, 1, 2, 3, 4, 4, 5, 8, 12, 16, 24, 129 };
	uint32_t first = store_image_type(box_case->source.kind);
	uint32_t second = store_image_type(box_case->target.kind);
	struct formats formats, others;

	box_case->element_bytes = PICK(&box_case->random, sizes);
	if (!first && !second)
		return;
	formats = formats_of(first ? first : second, 0);
	others = formats_of(second ? second : first, 0);
	CHECK(formats_hold(formats, RGBA8) && formats_hold(others, RGBA8));
	do
		box_case->format = formats.list[below(&box_case->random, formats.count)];
	while (!formats_hold(others, box_case->format));
	box_case->element_bytes = pixel_bytes(box_case->format);
}

static void fit_box(struct box_case *box_case, enum store_kind kind)
{
	uint32_t type = store_image_type(kind);

	if (box_case->width > store_max_width(kind))
		box_case->width = store_max_width(kind) - below(&box_case->random, 100);
	if (type && !image_has_rows(type))
		box_case->height = 1;
	if (type && !image_has_planes(type))
		box_case->depth = 1;
}

static void choose_box(struct box_case *box_case)
{
	/* The last is longer than the smallest slots. */
	static const uint64_t row_bytes[] = { 9, 300, 3000, 20000, 150000 };
	static const uint64_t heights[] = { 2, 40, 700 }, depths[] = { 1, 4, 12 };
	uint64_t *random = &box_case->random;

	box_case->width = 1 + below(random, PICK(random, row_bytes)) / box_case->element_bytes;
	box_case->height = 1 + below(random, PICK(random, heights));
	box_case->depth = 1 + below(random, PICK(random, depths));
	fit_box(box_case, box_case->source.kind);
	fit_box(box_case, box_case->target.kind);
	while (box_case->width * box_case->element_bytes % swap_bytes[box_case->conversion])
		box_case->width++;
	while (box_case_bytes(box_case) > MOST_BYTES ||
	       box_case->height * box_case->depth > MOST_ROWS) {
		if (box_case->height > box_case->depth)
			box_case->height /= 2;
		else
			box_case->depth /= 2;
	}
}

struct box_case make_box_case(enum store_kind source, enum store_kind target, bool may_swap)
{
	struct box_case box_case = { .random = next_seed(),
				     .source.kind = source,
				     .target.kind = target };

	if (may_swap && below(&box_case.random, 2))
		box_case.conversion = 1 + (uint32_t)below(&box_case.random, 3);
	box_case.entire = below(&box_case.random, 8) == 0;
	choose_element(&box_case);
	choose_box(&box_case);
	note_more(", %s%" PRIu64 " x %" PRIu64 " x %" PRIu64 " of %" PRIu64
		  " bytes, format %#x %#x, swap %" PRIu64,
		  box_case.entire ? "all " : "", box_case.width, box_case.height, box_case.depth,
		  box_case.element_bytes, box_case.format.order, box_case.format.type,
		  swap_bytes[box_case.conversion]);
	/* One side at least must tell the library the size of an element. */
	make_store(&box_case, &box_case.source, target != STORE_JUST_THE_BOX);
	make_store(&box_case, &box_case.target,
		   box_case.source.grid.element_bytes == box_case.element_bytes);
	return box_case;
}

struct pinstage_box box_of_case(const struct box_case *box_case)
{
	const struct store *from = &box_case->source, *to = &box_case->target;

	return BOX(.width = box_case->width, .height = box_case->height > 1 ? box_case->height : 0,
		   .depth = box_case->depth > 1 ? box_case->depth : 0, .source_x = from->x,
		   .source_y = from->y, .source_z = from->z, .target_x = to->x, .target_y = to->y,
		   .target_z = to->z);
}

uint64_t box_row_offset(const struct box_case *box_case, const struct store *store, uint64_t y,
			uint64_t z)
{
	const struct pinstage_grid *grid = &store->grid;
	uint64_t start = grid->address + store->x * grid->element_bytes;

	if (store_is_linear(store))
		return start +
		       (z * box_case->height + y) * box_case->width * box_case->element_bytes;
	return start + (store->z + z) * grid->plane_pitch + (store->y + y) * grid->row_pitch;
}

uint64_t box_case_bytes(const struct box_case *box_case)
{
	return box_case->element_bytes * box_case->width * box_case->height * box_case->depth;
}

void reference_copy_box(const struct box_case *box_case)
{
	uint64_t length = box_case->width * box_case->element_bytes;
	uint64_t mirror = swap_bytes[box_case->conversion] - 1;

	for (uint64_t z = 0; z < box_case->depth; z++) {
		for (uint64_t y = 0; y < box_case->height; y++) {
			const uint8_t *from = box_case->source.bytes +
					      box_row_offset(box_case, &box_case->source, y, z);
			uint8_t *to = box_case->target.bytes +
				      box_row_offset(box_case, &box_case->target, y, z);

			for (uint64_t i = 0; i < length; i++)
				to[i] = from[i ^ mirror];
		}
	}
}
