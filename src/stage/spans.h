/* SPDX-License-Identifier: MIT */
/* What comes before and after the reads of a piece. */
#ifndef PS_STAGE_SPANS_H
#define PS_STAGE_SPANS_H

#include "stage/plan.h"

/* Chooses which are copied from a view, and tells the kernel of those that it would misjudge. */
void ps_spans_prepare(struct ps_piece *piece);

/* Whether its files were still whole once they had been read. */
int ps_spans_check_intact(const struct ps_piece *piece);

#endif
