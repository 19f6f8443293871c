/* SPDX-License-Identifier: MIT */
/* The step that keeps two versions of a file from being mixed. */
#ifndef PS_ENGINE_STEP_VERSIONS_H
#define PS_ENGINE_STEP_VERSIONS_H

#include "engine/plan/piece.h"

/* Whether a piece's files had, once they had been read, the versions that they had at this time. */
int ps_step_check_versions(const struct ps_piece *piece, uint64_t launched_at);

#endif
