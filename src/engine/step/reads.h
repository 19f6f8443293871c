/* SPDX-License-Identifier: MIT */
/* What comes before and after the reads of a piece. */
#ifndef PS_ENGINE_STEP_READS_H
#define PS_ENGINE_STEP_READS_H

#include "engine/plan/plan.h"

/* Chooses which are copied from a mapping, and tells the kernel of those that it would misjudge. */
void ps_io_ops_prepare(struct ps_piece *piece);

/* Whether its files had, once they had been read, the versions that they had at this time. */
int ps_io_ops_check_versions(const struct ps_piece *piece, uint64_t launched_at);

#endif
