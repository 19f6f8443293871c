/* SPDX-License-Identifier: MIT */
#include "loader/patches/lookahead.h"

#include "codec/chunks/cache.h"

#include <pthread.h>
#include <stdlib.h>

/* Beyond so many chunks, several share a note, which only keeps some that are not needed. */
#define MOST_NOTES (UINT64_C(1) << 20)

#define FURTHEST_PATCHES 65536

/* A batch looks through at most so many others, so that the first is not held up. */
#define BATCHES_AT_A_TIME 16

/* The rest of the budget is left to the chunks that are being read and decoded. */
#define KEPT_SHARE 0.8

struct ps_lookahead {
	const struct pinstage_patches *patches;
	double chunks;	     /* The patches can touch so many. */
	double patch_chunks; /* One touches so many on average. */
	double own_bytes, all_bytes;

	/* This lock guards the next three members. No other is taken under it. */
	pthread_mutex_t lock;
	uint64_t budget;
	uint64_t lead; /* The cursor is to be so much time ahead of the batches. */
	struct ps_cursor ahead;

	/*
	 * A time that is past, or further ahead than this, is left from before the loader moved.
	 * With 0 every chunk is kept.
	 */
	_Atomic uint64_t horizon;
	uint64_t note_count;
	/* Each note is the latest time at which a chunk is known to be needed. */
	_Atomic uint64_t notes[];
};

/* Returns how many chunks a run of the axis's elements touches, on average over where it starts. */
static double count_chunks(const struct ps_patch_array *array, uint32_t axis, uint64_t elements)
{
	uint64_t size = array->chunks->layout.chunk_shape[axis];
	double mean = 1 + (double)(elements - 1) * (double)ps_min(array->axes[axis].step, size) /
				  (double)size;

	return mean < (double)array->chunks->grid[axis] ? mean : (double)array->chunks->grid[axis];
}

static void add_array(struct ps_lookahead *lookahead, const struct ps_patch_array *array)
{
	const struct pinstage_patches *patches = lookahead->patches;
	double chunks = 1, patch_chunks = 1, share = 1 / (double)patches->corners;

	for (uint32_t axis = 0; axis < patches->rank; axis++) {
		uint64_t places = array->axes[axis].places;

		chunks *= count_chunks(array, axis, places - 1 + patches->shape[axis]);
		patch_chunks *= count_chunks(array, axis, patches->shape[axis]);
		share *= (double)places;
	}
	lookahead->chunks += chunks;
	lookahead->patch_chunks += share * patch_chunks;
	lookahead->own_bytes += chunks * (double)(array->chunks->chunk_bytes + PS_BLOCK_OVERHEAD);
}

int ps_lookahead_new(const struct pinstage_patches *patches, struct ps_lookahead **lookahead)
{
	uint64_t count = ps_min(patches->chunk_count, MOST_NOTES);
	struct ps_lookahead *made;

	if (!count)
		return 0;
	made = calloc(1, sizeof(*made) + count * sizeof(made->notes[0]));
	if (!made)
		return ps_fail_memory();
	made->patches = patches;
	made->note_count = count;
	pthread_mutex_init(&made->lock, NULL);
	for (uint64_t i = 0; i < patches->array_count; i++)
		if (patches->arrays[i].chunks)
			add_array(made, &patches->arrays[i]);
	made->all_bytes = made->own_bytes;
	*lookahead = made;
	return 0;
}

void ps_lookahead_free(struct ps_lookahead *lookahead)
{
	if (lookahead)
		pthread_mutex_destroy(&lookahead->lock);
	free(lookahead);
}

void ps_lookahead_share(struct ps_lookahead *a, struct ps_lookahead *b)
{
	if (!a || !b || a->patches == b->patches)
		return;
	a->all_bytes += b->own_bytes;
	b->all_bytes += a->own_bytes;
}

/*
 * Returns how many patches to look ahead. A chunk is kept if it is needed again within so many, and
 * the count rises until the chunks that wait like that fill the budget.
 */
static uint64_t choose_distance(const struct ps_lookahead *lookahead)
{
	double room = (double)lookahead->budget / lookahead->all_bytes;
	double chance = lookahead->patch_chunks / lookahead->chunks, unneeded = 1, waiting = 0;
	uint64_t distance = 0;

	while (room < 1 && waiting < KEPT_SHARE * room && distance < FURTHEST_PATCHES) {
		waiting += (double)++distance * chance * chance * unneeded;
		unneeded *= 1 - chance;
	}
	return distance;
}

static _Atomic uint64_t *note_of(const struct ps_lookahead *lookahead,
				 const struct ps_patch_array *array, const struct ps_box *box)
{
	uint64_t chunk = ps_file_chunk_at(&array->chunks->keeping.base, box->file.offset);

	return ps_mutable(&lookahead->notes[(array->first_chunk + chunk) % lookahead->note_count]);
}

/* A patch that cannot be listed now has its error when its batch is filled. */
static void note_patch(struct ps_lookahead *lookahead, const struct ps_order *order,
		       struct ps_cursor at)
{
	struct ps_patch_boxes boxes;
	uint64_t record, number;

	ps_order_list(order, at.epoch, at.position, 1, NULL, &record);
	number = ps_patches_draw(lookahead->patches, order->seed, at.epoch, record);
	if (!ps_patches_list(lookahead->patches, number, &boxes) && boxes.array->chunks)
		for (uint64_t i = 0; i < boxes.count; i++)
			atomic_store_explicit(note_of(lookahead, boxes.array, &boxes.all[i]),
					      ps_lookahead_time(order, at), memory_order_relaxed);
	free(boxes.own);
}

static void note_batch_locked(struct ps_lookahead *lookahead, const struct ps_order *order)
{
	struct pinstage_batch_info batch;
	uint64_t first = ps_order_deal(order, &lookahead->ahead, &batch);

	for (uint64_t i = 0; i < batch.count; i++)
		note_patch(lookahead, order, (struct ps_cursor){ batch.epoch, first + i });
}

/* The lead counts from the end of a batch, and grows by whole batches, so it is one batch short. */
static void fit_budget_locked(struct ps_lookahead *lookahead, const struct ps_order *order,
			      uint64_t budget)
{
	uint64_t time;

	lookahead->budget = budget;
	time = choose_distance(lookahead) * order->world;
	lookahead->lead = time ? ps_max(time, order->step + 1) - order->step : 0;
	lookahead->horizon = time ? 2 * time + BATCHES_AT_A_TIME * order->step : 0;
}

void ps_lookahead_advance(struct ps_lookahead *lookahead, const struct ps_order *order,
			  struct ps_cursor end)
{
	uint64_t now = ps_lookahead_time(order, end), budget = ps_chunk_cache_budget();

	pthread_mutex_lock(&lookahead->lock);
	if (budget != lookahead->budget)
		fit_budget_locked(lookahead, order, budget);
	if (ps_lookahead_time(order, lookahead->ahead) - now > lookahead->horizon)
		lookahead->ahead = end;
	for (unsigned int i = 0; i < BATCHES_AT_A_TIME &&
				 ps_lookahead_time(order, lookahead->ahead) - now < lookahead->lead;
	     i++)
		note_batch_locked(lookahead, order);
	pthread_mutex_unlock(&lookahead->lock);
}

bool ps_lookahead_keeps(const struct ps_lookahead *lookahead, const struct ps_patch_array *array,
			const struct ps_box *box, uint64_t time)
{
	uint64_t horizon = lookahead->horizon;
	uint64_t needed =
		atomic_load_explicit(note_of(lookahead, array, box), memory_order_relaxed);

	return !horizon || needed - time - 1 < horizon;
}
