/* SPDX-License-Identifier: MIT */
/* Boxes. Their stores are made in store.c. */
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

static void choose_element(struct trial *trial)
{
	static const uint64_t sizes[] = { 1, 1, 2, 3, 4, 4, 5, 8, 12, 16, 24, 129 };
	uint32_t first = store_image_type(trial->source.kind);
	uint32_t second = store_image_type(trial->target.kind);
	struct formats formats, others;

	trial->element_bytes = PICK(&trial->random, sizes);
	if (!first && !second)
		return;
	formats = formats_of(first ? first : second, 0);
	others = formats_of(second ? second : first, 0);
	CHECK(formats_hold(formats, RGBA8) && formats_hold(others, RGBA8));
	do
		trial->format = formats.list[below(&trial->random, formats.count)];
	while (!formats_hold(others, trial->format));
	trial->element_bytes = pixel_bytes(trial->format);
}

static void fit_box(struct trial *trial, enum store_kind kind)
{
	uint32_t type = store_image_type(kind);

	if (trial->width > store_max_width(kind))
		trial->width = store_max_width(kind) - below(&trial->random, 100);
	if (type && !image_has_rows(type))
		trial->height = 1;
	if (type && !image_has_planes(type))
		trial->depth = 1;
}

static void choose_box(struct trial *trial)
{
	/* The last is longer than the smallest slots. */
	static const uint64_t row_bytes[] = { 9, 300, 3000, 20000, 150000 };
	static const uint64_t heights[] = { 2, 40, 700 }, depths[] = { 1, 4, 12 };
	uint64_t *random = &trial->random;

	trial->width = 1 + below(random, PICK(random, row_bytes)) / trial->element_bytes;
	trial->height = 1 + below(random, PICK(random, heights));
	trial->depth = 1 + below(random, PICK(random, depths));
	fit_box(trial, trial->source.kind);
	fit_box(trial, trial->target.kind);
	while (trial->width * trial->element_bytes % swap_bytes[trial->conversion])
		trial->width++;
	while (trial_bytes(trial) > MOST_BYTES || trial->height * trial->depth > MOST_ROWS) {
		if (trial->height > trial->depth)
			trial->height /= 2;
		else
			trial->depth /= 2;
	}
}

struct trial make_trial(enum store_kind source, enum store_kind target, bool may_swap)
{
	struct trial trial = { .random = next_seed(),
			       .source.kind = source,
			       .target.kind = target };

	if (may_swap && below(&trial.random, 2))
		trial.conversion = 1 + (uint32_t)below(&trial.random, 3);
	trial.entire = below(&trial.random, 8) == 0;
	choose_element(&trial);
	choose_box(&trial);
	note_more(", %s%" PRIu64 " x %" PRIu64 " x %" PRIu64 " of %" PRIu64
		  " bytes, format %#x %#x, swap %" PRIu64,
		  trial.entire ? "all " : "", trial.width, trial.height, trial.depth,
		  trial.element_bytes, trial.format.order, trial.format.type,
		  swap_bytes[trial.conversion]);
	/* One side at least must tell the library the size of an element. */
	make_store(&trial, &trial.source, target != STORE_JUST_THE_BOX);
	make_store(&trial, &trial.target, trial.source.grid.element_bytes == trial.element_bytes);
	return trial;
}

struct pinstage_box trial_box(const struct trial *trial)
{
	const struct store *from = &trial->source, *to = &trial->target;

	return BOX(.width = trial->width, .height = trial->height > 1 ? trial->height : 0,
		   .depth = trial->depth > 1 ? trial->depth : 0, .source_x = from->x,
		   .source_y = from->y, .source_z = from->z, .target_x = to->x, .target_y = to->y,
		   .target_z = to->z);
}

uint64_t trial_row(const struct trial *trial, const struct store *store, uint64_t y, uint64_t z)
{
	const struct pinstage_grid *grid = &store->grid;
	uint64_t start = grid->address + store->x * grid->element_bytes;

	if (store_is_linear(store))
		return start + (z * trial->height + y) * trial->width * trial->element_bytes;
	return start + (store->z + z) * grid->plane_pitch + (store->y + y) * grid->row_pitch;
}

uint64_t trial_bytes(const struct trial *trial)
{
	return trial->element_bytes * trial->width * trial->height * trial->depth;
}

void trial_move_plainly(const struct trial *trial)
{
	uint64_t length = trial->width * trial->element_bytes;
	uint64_t mirror = swap_bytes[trial->conversion] - 1;

	for (uint64_t z = 0; z < trial->depth; z++) {
		for (uint64_t y = 0; y < trial->height; y++) {
			const uint8_t *from =
				trial->source.bytes + trial_row(trial, &trial->source, y, z);
			uint8_t *to = trial->target.bytes + trial_row(trial, &trial->target, y, z);

			for (uint64_t i = 0; i < length; i++)
				to[i] = from[i ^ mirror];
		}
	}
}
