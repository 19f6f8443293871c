/* SPDX-License-Identifier: MIT */
/* The two forms in which inspect lists a catalogue on standard output. */
#ifndef INSPECT_H
#define INSPECT_H

#include "totals.h"

/* If quiet, only the tensors' rows. */
int inspect_as_table(const struct catalogue *catalogue, const struct totals *totals, bool quiet);

int inspect_as_json(const struct catalogue *catalogue, const struct totals *totals);

#endif
