/* SPDX-License-Identifier: MIT */
/* Random places for the box of a case. */
#include "support/engine/box_case.h"
#include "support/files/sample.h"
#include "support/memory/mappings.h"

#include <inttypes.h>

#define MOST_X_MARGIN 100

static const char *const kind_names[STORE_KINDS] = {
	"array",	  "just the box", "linear",	    "default pitch",
	"odd pitch",	  "view",	  "sub-buffer",	    "USE_HOST",
	"ALLOC_HOST",	  "of the host",  "1D image",	    "buffer image",
	"1D image array", "2D image",	  "2D image array", "3D image",
};

uint32_t store_image_type(enum store_kind kind)
{
	return kind < STORE_IMAGE ? 0 : FIRST_IMAGE_TYPE + kind - STORE_IMAGE;
}

/* The least that OpenCL promises, with room for a margin and for a whole number of swaps. */
uint64_t store_max_width(enum store_kind kind)
{
	if (!store_image_type(kind))
		return UINT64_MAX;
	return (store_image_type(kind) == PINSTAGE_IMAGE_3D ? 2048 : 8192) - MOST_X_MARGIN - 8;
}

bool store_is_linear(const struct store *store)
{
	return !store->shape.height;
}

/* Gives the size of a dimension that holds so many elements at the corner. */
static uint64_t surround(struct box_case *box_case, uint64_t count, uint64_t most, uint64_t *corner)
{
	uint64_t margin = 0;

	if (!box_case->entire && below(&box_case->random, 3))
		margin = below(&box_case->random, most + 1);
	*corner = below(&box_case->random, margin + 1);
	return count + margin;
}

static void choose_line(struct box_case *box_case, struct store *store, bool as_bytes)
{
	struct pinstage_grid *grid = &store->grid;

	grid->element_bytes = as_bytes ? 1 : box_case->element_bytes;
	grid->width = surround(box_case, box_case_bytes(box_case) / grid->element_bytes,
			       store->kind == STORE_JUST_THE_BOX ? 0 : MOST_X_MARGIN, &store->x);
	grid->height = grid->depth = 1;
	store->shape = SHAPE(.element_bytes = grid->element_bytes, .width = grid->width);
}

static void choose_dimensions(struct box_case *box_case, struct store *store)
{
	uint32_t type = store_image_type(store->kind);
	struct pinstage_grid *grid = &store->grid;

	grid->element_bytes = box_case->element_bytes;
	grid->width = surround(box_case, box_case->width,
			       below(&box_case->random, 2) ? 3 : MOST_X_MARGIN, &store->x);
	grid->height = surround(box_case, box_case->height, !type || image_has_rows(type) ? 3 : 0,
				&store->y);
	grid->depth = surround(box_case, box_case->depth, !type || image_has_planes(type) ? 2 : 0,
			       &store->z);
	store->shape = SHAPE(.element_bytes = grid->element_bytes, .width = grid->width,
			     .height = grid->height, .depth = grid->depth);
}

/* Also on either side of the widest gaps that a load reads through. */
static uint64_t random_gap(uint64_t *random, uint64_t row, uint64_t count)
{
	uint64_t gaps[] = { 0, 1, 254, row / 4 > 2 ? row / 4 - 2 : 0, MIB / (count + 100) };
	uint64_t least = gaps[below(random, COUNT(gaps))];

	return least ? least + below(random, 5) : 0;
}

static void choose_pitches(struct box_case *box_case, struct store *store, bool padded)
{
	struct pinstage_grid *grid = &store->grid;
	uint64_t row = grid->width * grid->element_bytes;
	uint64_t row_gap =
		padded ? random_gap(&box_case->random, row, grid->height * grid->depth) : 0;
	uint64_t plane_gap = padded ? random_gap(&box_case->random, row, grid->depth) : 0;

	grid->row_pitch = row + row_gap;
	grid->plane_pitch = grid->height * grid->row_pitch + plane_gap;
	if (row_gap || store->kind == STORE_ODD_PITCH || store->kind == STORE_ALLOC_HOST)
		store->shape.row_pitch = grid->row_pitch;
	if (plane_gap)
		store->shape.plane_pitch = grid->plane_pitch;
	store->size =
		(grid->depth - 1) * grid->plane_pitch + (grid->height - 1) * grid->row_pitch + row;
}

static void allocate(struct store *store, uint64_t flags)
{
	struct pinstage_grid *grid = &store->grid;

	store->buffer = create_buffer(store->shape, MEMORY(.flags = flags));
	if (store->kind == STORE_DEFAULT_PITCH) {
		CHECK_LE(grid->row_pitch, buffer_info(store->buffer).grid.row_pitch);
		grid->row_pitch = buffer_info(store->buffer).grid.row_pitch;
		grid->plane_pitch = grid->height * grid->row_pitch;
	}
	store->size = grid->depth * grid->plane_pitch;
}

/* By way of another view, which starts anywhere before it. */
static void carve(struct box_case *box_case, struct store *store)
{
	bool aligned = store->kind == STORE_SUB_BUFFER;
	uint64_t offset =
		aligned ? below(&box_case->random, 4) * device_info(the_device()).alignment
			: below(&box_case->random, 3000);
	uint64_t first = below(&box_case->random, 2) * below(&box_case->random, offset + 1);
	struct pinstage_buffer *between;

	store->grid.address = offset;
	store->size += offset + below(&box_case->random, 2) * below(&box_case->random, 3000);
	store->whole = alloc_buffer(
		store->kind == STORE_OF_THE_HOST ? open_device("host") : the_device(), store->size);
	OK(pinstage_buffer_view(store->whole, first, NULL, NULL, &between));
	store->buffer = make_view(own_buffer(between), offset - first, store->shape,
				  MEMORY(.flags = aligned ? PINSTAGE_MEMORY_SUB_BUFFER : 0));
}

/* In pages of its own, because CUDA cannot register one twice. */
static void use_host_memory(struct box_case *box_case, struct store *store)
{
	uint64_t offset = below(&box_case->random, 2) * below(&box_case->random, 100);

	store->buffer = create_buffer(
		SHAPE(.element_bytes = store->grid.element_bytes, .width = store->grid.width,
		      .height = store->shape.height, .depth = store->shape.depth),
		MEMORY(.flags = PINSTAGE_MEMORY_USE_HOST,
		       .data = map_private(offset + store->size) + offset,
		       .data_bytes = store->size, .data_row_pitch = store->shape.row_pitch,
		       .data_plane_pitch = store->shape.plane_pitch));
}

static void make_buffer(struct box_case *box_case, struct store *store)
{
	switch (store->kind) {
	case STORE_ARRAY:
		store->grid.address = below(&box_case->random, 2) * below(&box_case->random, 9000);
		store->size += store->grid.address;
		break;
	case STORE_JUST_THE_BOX:
		break;
	case STORE_LINEAR:
	case STORE_DEFAULT_PITCH:
	case STORE_ODD_PITCH:
		allocate(store, 0);
		break;
	case STORE_ALLOC_HOST:
		allocate(store, PINSTAGE_MEMORY_ALLOC_HOST);
		break;
	case STORE_VIEW:
	case STORE_SUB_BUFFER:
	case STORE_OF_THE_HOST:
		carve(box_case, store);
		break;
	case STORE_USE_HOST:
		use_host_memory(box_case, store);
		break;
	default:
		store->buffer = create_pixels(shape_of_image(store_image_type(store->kind),
							     box_case->format, store->grid.width,
							     store->grid.height, store->grid.depth),
					      NO_OPTIONS);
	}
}

static void note_store(const struct store *store)
{
	const struct pinstage_grid *grid = &store->grid;

	note_more("\n  %s at (%" PRIu64 ", %" PRIu64 ", %" PRIu64 ") of %" PRIu64 " x %" PRIu64
		  " x %" PRIu64 " of %" PRIu64 " bytes, pitches %" PRIu64 " and %" PRIu64,
		  kind_names[store->kind], store->x, store->y, store->z, grid->width, grid->height,
		  grid->depth, grid->element_bytes, grid->row_pitch, grid->plane_pitch);
}

void make_store(struct box_case *box_case, struct store *store, bool may_be_bytes)
{
	enum store_kind kind = store->kind;
	bool packed = kind == STORE_JUST_THE_BOX || kind == STORE_LINEAR;
	bool may_pad = !packed && kind != STORE_DEFAULT_PITCH && kind < STORE_IMAGE;

	if (packed || (may_pad && below(&box_case->random, 8) == 0))
		choose_line(box_case, store,
			    kind == STORE_JUST_THE_BOX ||
				    (may_be_bytes && below(&box_case->random, 2)));
	else
		choose_dimensions(box_case, store);
	choose_pitches(box_case, store, may_pad);
	note_store(store);
	make_buffer(box_case, store);
	note_more(", from byte %" PRIu64 " of %" PRIu64, store->grid.address, store->size);
	store->bytes = make_random(store->size);
	if (!store->buffer)
		return;
	if (!store->whole)
		store->whole = store->buffer;
	CHECK_EQ(pinstage_buffer_size(store->whole), store->size);
	OK(pinstage_buffer_write(store->whole, 0, store->bytes, store->size, NULL));
}
