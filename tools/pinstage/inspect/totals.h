/* SPDX-License-Identifier: MIT */
/* The totals of a catalogue's tensors, in all and by type. */
#ifndef INSPECT_TOTALS_H
#define INSPECT_TOTALS_H

#include "common/catalogue.h"

#include <stddef.h>

struct total {
	const char *dtype; /* borrowed from the catalogue */
	uint64_t tensors, parameters, bytes;
};

struct totals {
	struct total all;
	struct total *by_dtype; /* the most bytes first */
	size_t dtype_count;
};

/* The totals must be released even if adding them up fails. */
int totals_add_up(struct totals *totals, const struct catalogue *catalogue);

void totals_release(struct totals *totals);

#endif
