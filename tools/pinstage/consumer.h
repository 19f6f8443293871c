/* SPDX-License-Identifier: MIT */
/* Takes a loader's batches, and does with each what the options ask. */
#ifndef CONSUMER_H
#define CONSUMER_H

#include "meter.h"
#include "progress.h"
#include "records.h"

struct consumer {
	struct pinstage_loader *loader;
	struct pinstage_queue *queue;
	bool ids;		   /* print each batch's record numbers */
	struct records *reference; /* to verify it with, or NULL */
	struct pinstage_file *out; /* to append it to, or NULL */
	struct progress progress;

	uint64_t records, bytes; /* so far */
	struct meter cost;	 /* until the last batch had arrived */
};

/* Takes the batches of an epoch that have an index from first up to, but without, end. */
int consume(struct consumer *consumer, uint64_t epoch, uint64_t first, uint64_t end);

#endif
