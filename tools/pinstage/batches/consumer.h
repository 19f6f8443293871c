/* SPDX-License-Identifier: MIT */
/* Takes a loader's batches, and does with each what the options ask. */
#ifndef BATCHES_CONSUMER_H
#define BATCHES_CONSUMER_H

#include "batches/patches.h"
#include "common/output.h"
#include "common/progress.h"
#include "common/system/resource_usage.h"
#include "common/verify/record_verify.h"

struct consumer {
	struct pinstage_loader *loader;
	struct pinstage_queue *queue;
	bool ids;		   /* print each batch's record numbers */
	struct records *reference; /* what each batch is verified with, or NULL */
	struct patches *patches;   /* or these */
	const struct output *out;  /* where each batch is appended, or NULL */
	struct progress progress;

	uint64_t records, bytes;    /* so far */
	struct resource_usage cost; /* until the last batch had arrived */
};

/* Counts the records that consume_batches() will take from first to end, and seeks to the first. */
int count_records(struct consumer *consumer, const struct pinstage_loader_options *options,
		  uint64_t first, uint64_t end, uint64_t *count);

/* Takes the batches of an epoch that have an index from first up to, but without, end. */
int consume_batches(struct consumer *consumer, uint64_t epoch, uint64_t first, uint64_t end);

#endif
