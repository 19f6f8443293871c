/* SPDX-License-Identifier: MIT */
/* An order says which records a rank gets, and when. It makes no system call. */
#ifndef PS_LOADER_ORDER_ORDER_H
#define PS_LOADER_ORDER_ORDER_H

#include "loader/order/mixture.h"

#include <pinstage/batch.h>
#include <pinstage/loader.h>
#include <stdbool.h>

/* This bounds the records, the entries in an order, and a step, so sums of two never overflow. */
#define PS_MAX_RECORDS (UINT64_C(1) << 62)

enum ps_remainder {
	PS_REMAINDER_SPREAD, /* The remainder goes into the last step, or the last two. */
	PS_REMAINDER_DROPPED,
	PS_REMAINDER_PADDED,
};

struct ps_order {
	uint64_t length;	    /* An epoch has so many entries, for all ranks together. */
	uint64_t *own;		    /* These are the caller's record numbers, or NULL. */
	struct ps_mixture *mixture; /* owned, or NULL */
	uint64_t seed;
	uint64_t batch_size;
	uint64_t step; /* The ranks take so many entries together, in full batches. */
	uint64_t rank;
	uint64_t world;
	enum ps_remainder remainder;
	bool shuffled;
	bool endless;
};

/*
 * A cursor says how much of an epoch's order the ranks have taken between them. It knows nothing of
 * ranks.
 */
struct ps_cursor {
	uint64_t epoch;
	uint64_t position;
};

/* Checks the options that concern the order, which need no data set. */
int ps_order_import(struct ps_order *order, const struct pinstage_loader_options *options);

/* Completes the order for so many records. The name is that of their first file. */
int ps_order_settle(struct ps_order *order, const struct pinstage_loader_options *options,
		    uint64_t records, const char *name);

void ps_order_free(struct ps_order *order);

/*
 * Gives -EINVAL if going on from this position would leave out records that no flag or shuffle
 * allows.
 */
int ps_order_check_rest(const struct ps_order *order, uint64_t position, const char *name);

/*
 * Returns where the batch of this index starts. The index is at most the number of batches in an
 * epoch.
 */
uint64_t ps_order_position(const struct ps_order *order, uint64_t index);

uint64_t ps_order_batches_left(const struct ps_order *order, uint64_t position);

static inline bool ps_order_ended(const struct ps_order *order, struct ps_cursor cursor)
{
	return !order->endless && !ps_order_batches_left(order, cursor.position);
}

/* Returns the most records that a batch can have. */
uint64_t ps_order_largest_batch(const struct ps_order *order);

/*
 * Describes the next batch of an order that has not ended, moves the cursor on, and returns the
 * batch's position.
 */
uint64_t ps_order_deal(const struct ps_order *order, struct ps_cursor *cursor,
		       struct pinstage_batch_info *batch);

/* Only a mix has sources. */
void ps_order_list(const struct ps_order *order, uint64_t epoch, uint64_t first, uint64_t count,
		   uint32_t *sources, uint64_t *records);

#endif
