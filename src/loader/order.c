/* SPDX-License-Identifier: MIT */
#include "loader/order.h"

#include "base/arith.h"
#include "base/error.h"
#include "loader/shuffle.h"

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
	if (options->seed && !(options->flags & PINSTAGE_LOADER_SHUFFLE))
		return ps_fail(EINVAL,
			       "a seed does nothing without PINSTAGE_LOADER_SHUFFLE; add that");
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
	order->seed = options->seed;
	order->rank = options->rank;
	order->batch_size = ps_max(options->batch_size, 1);
	order->shuffled = options->flags & PINSTAGE_LOADER_SHUFFLE;
	order->endless = options->flags & PINSTAGE_LOADER_ENDLESS;
	if (options->flags & PINSTAGE_LOADER_PAD_REMAINDER)
		order->remainder = PS_REMAINDER_PADDED;
	else if (world > 1 || (options->flags & PINSTAGE_LOADER_DROP_REMAINDER))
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
	order->length = options->order ? options->order_count : records;
	if (order->endless && !ps_order_batches_left(order, 0))
		return ps_fail(EINVAL,
			       "an epoch of %" PRIu64 " records of %s has no step of %" PRIu64
			       "; use smaller batches, or pad the remainder",
			       order->length, name, order->step);
	return options->order ? copy_own(order, options->order, records, name) : 0;
}

void ps_order_free(struct ps_order *order)
{
	free(order->own);
}

uint64_t ps_order_batches_left(const struct ps_order *order, uint64_t position)
{
	uint64_t left = order->length - position;

	return order->remainder == PS_REMAINDER_DROPPED ? left / order->step
							: ps_divide_up(left, order->step);
}

uint64_t ps_order_largest_batch(const struct ps_order *order)
{
	if (!ps_order_batches_left(order, 0))
		return 0;
	return order->remainder == PS_REMAINDER_KEPT ? ps_min(order->batch_size, order->length)
						     : order->batch_size;
}

void ps_order_list(const struct ps_order *order, uint64_t epoch, uint64_t first, uint64_t count,
		   uint64_t *records)
{
	uint64_t position = first % order->length;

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
	uint64_t first, real;

	if (!ps_order_batches_left(order, cursor->position))
		*cursor = (struct ps_cursor){ cursor->epoch + 1, 0 };
	first = cursor->position + order->rank * order->batch_size;
	real = ps_min(order->length - ps_min(first, order->length), order->batch_size);
	batch->epoch = cursor->epoch;
	batch->index = cursor->position / order->step;
	batch->count = order->remainder == PS_REMAINDER_KEPT ? real : order->batch_size;
	batch->padding = batch->count - real;
	cursor->position = ps_min(cursor->position + order->step, order->length);
	return first;
}
