/* SPDX-License-Identifier: MIT */
#include "loader/order/order.h"

#include "base/arith.h"
#include "base/error.h"
#include "loader/order/shuffle.h"

#include <stdlib.h>

static int check_options(const struct pinstage_loader_options *options, uint64_t world)
{
	const uint64_t both = PINSTAGE_LOADER_DROP_REMAINDER | PINSTAGE_LOADER_PAD_REMAINDER;

	if (options->rank >= world)
		return ps_fail(EINVAL,
			       "rank %u is outside a world of %" PRIu64 "; ranks count from 0",
			       options->rank, world);
	if ((options->flags & both) == both)
		return ps_fail(EINVAL,
			       "the remainder cannot be both dropped and padded; choose one");
	if (options->order_count && !options->order)
		return ps_fail(EINVAL, "the order must not be NULL, as it has a count");
	return 0;
}

int ps_order_import(struct ps_order *order, const struct pinstage_loader_options *options)
{
	uint64_t world = ps_max(options->world, 1);
	int err = check_options(options, world);

	if (err)
		return err;
	if (order->mixture && options->order)
		return ps_fail(EINVAL, "a mix makes its own order; leave the order out");
	order->seed = options->seed;
	order->rank = options->rank;
	order->world = world;
	order->batch_size = ps_max(options->batch_size, 1);
	order->shuffled = options->flags & PINSTAGE_LOADER_SHUFFLE;
	if (order->mixture) {
		order->mixture->seed = order->seed;
		order->mixture->shuffled = order->shuffled;
	}
	order->endless = options->flags & PINSTAGE_LOADER_ENDLESS;
	if (options->flags & PINSTAGE_LOADER_PAD_REMAINDER)
		order->remainder = PS_REMAINDER_PADDED;
	else if (options->flags & PINSTAGE_LOADER_DROP_REMAINDER)
		order->remainder = PS_REMAINDER_DROPPED;
	if (!ps_multiply(order->batch_size, world, &order->step) || order->step > PS_MAX_RECORDS)
		return ps_fail(EOVERFLOW,
			       "%" PRIu64 " batches of %" PRIu64
			       " records overflow; check the numbers",
			       world, order->batch_size);
	return 0;
}

static int copy_own(struct ps_order *order, const uint64_t *theirs, uint64_t records,
		    const char *name)
{
	order->own = calloc(ps_max(order->length, 1), sizeof(*order->own));
	if (!order->own)
		return ps_fail_memory();
	for (uint64_t i = 0; i < order->length; i++) {
		order->own[i] = theirs[i];
		if (order->own[i] >= records)
			return ps_fail(ERANGE,
				       "entry %" PRIu64 " of the order is record %" PRIu64
				       ", but the data set of %s has %" PRIu64
				       "; they count from 0",
				       i, order->own[i], name, records);
	}
	return 0;
}

int ps_order_settle(struct ps_order *order, const struct pinstage_loader_options *options,
		    uint64_t records, const char *name)
{
	int err;

	order->length = options->order ? options->order_count : records;
	if (order->mixture)
		order->length = order->mixture->length;
	err = ps_order_check_rest(order, 0, name);
	if (err)
		return err;
	if (order->endless && !records && !order->length)
		return ps_fail(EINVAL,
			       "the data set of %s has no records; check its files, and the size "
			       "of a record",
			       name);
	if (order->endless && !ps_order_batches_left(order, 0))
		return ps_fail(EINVAL,
			       "an epoch of %" PRIu64 " records of %s has no step of %" PRIu64
			       "; use %s, or pad the remainder",
			       order->length, name, order->step,
			       order->length < order->world ? "fewer ranks" : "smaller batches");
	return options->order ? copy_own(order, options->order, records, name) : 0;
}

void ps_order_free(struct ps_order *order)
{
	free(order->own);
	free(order->mixture);
}

/* Returns whether so many records make equally many batches for all ranks, none of them empty. */
static bool can_spread(const struct ps_order *order, uint64_t records)
{
	return ps_divide_up(records, order->step) <= records / order->world;
}

int ps_order_check_rest(const struct ps_order *order, uint64_t position, const char *name)
{
	uint64_t left = order->length - position;

	if (order->remainder != PS_REMAINDER_SPREAD || order->shuffled || can_spread(order, left))
		return 0;
	return ps_fail(EINVAL,
		       "the %" PRIu64 " records %s an epoch of %s cannot give %" PRIu64
		       " ranks equally many batches of up to %" PRIu64
		       "; ask for drop_last (PINSTAGE_LOADER_DROP_REMAINDER) or padding "
		       "(PINSTAGE_LOADER_PAD_REMAINDER)",
		       left, position ? "left in" : "in", name, order->world, order->batch_size);
}

uint64_t ps_order_batches_left(const struct ps_order *order, uint64_t position)
{
	uint64_t left = order->length - position;
	bool drops = order->remainder == PS_REMAINDER_DROPPED ||
		     (order->remainder == PS_REMAINDER_SPREAD && !can_spread(order, left));

	return drops ? left / order->step : ps_divide_up(left, order->step);
}

uint64_t ps_order_largest_batch(const struct ps_order *order)
{
	if (!ps_order_batches_left(order, 0))
		return 0;
	if (order->remainder != PS_REMAINDER_SPREAD)
		return order->batch_size;
	return ps_min(order->batch_size, ps_divide_up(order->length, order->world));
}

/*
 * Returns how many entries the step at this position has, with any padding. A remainder too small
 * to give each rank a record is joined to the step before it, and the sum is halved. Only the
 * entries that are left count, so a position is all that a state needs.
 */
static uint64_t measure_step(const struct ps_order *order, uint64_t position)
{
	uint64_t left = order->length - position;

	if (order->remainder != PS_REMAINDER_SPREAD || !can_spread(order, left))
		return order->step;
	if (left <= order->step)
		return left;
	return left - order->step < order->world ? ps_divide_up(left, 2) : order->step;
}

uint64_t ps_order_position(const struct ps_order *order, uint64_t index)
{
	uint64_t before = (index - 1) * order->step;

	if (index && index < ps_order_batches_left(order, 0))
		return before + measure_step(order, before);
	return ps_min(index * order->step, order->length);
}

/* The last of the spread steps can start before the place that its index has among full ones. */
static uint64_t find_index(const struct ps_order *order, uint64_t position)
{
	if (order->remainder == PS_REMAINDER_SPREAD && order->world > 1 &&
	    ps_order_batches_left(order, position) == 1)
		return ps_order_batches_left(order, 0) - 1;
	return position / order->step;
}

void ps_order_list(const struct ps_order *order, uint64_t epoch, uint64_t first, uint64_t count,
		   uint32_t *sources, uint64_t *records)
{
	uint64_t position = first % order->length;

	if (order->mixture) {
		ps_mixture_list(order->mixture, epoch, first, count, sources, records);
		return;
	}
	for (uint64_t i = 0; i < count; i++) {
		records[i] = position++;
		if (position == order->length)
			position = 0;
	}
	if (order->shuffled) {
		struct ps_shuffle shuffle = ps_shuffle_make(order->length, order->seed, epoch);

		ps_shuffle_apply(&shuffle, records, count);
	}
	for (uint64_t i = 0; order->own && i < count; i++)
		records[i] = order->own[records[i]];
}

uint64_t ps_order_deal(const struct ps_order *order, struct ps_cursor *cursor,
		       struct pinstage_batch_info *batch)
{
	uint64_t entries, share, extra, first;

	if (!ps_order_batches_left(order, cursor->position))
		*cursor = (struct ps_cursor){ cursor->epoch + 1, 0 };
	entries = measure_step(order, cursor->position);
	share = entries / order->world;
	extra = entries % order->world;
	first = cursor->position + order->rank * share + ps_min(order->rank, extra);
	batch->epoch = cursor->epoch;
	batch->index = find_index(order, cursor->position);
	batch->count = share + (order->rank < extra);
	batch->padding =
		batch->count - ps_min(order->length - ps_min(first, order->length), batch->count);
	cursor->position = ps_min(cursor->position + entries, order->length);
	return first;
}
