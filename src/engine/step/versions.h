/* SPDX-License-Identifier: MIT */
/* This step keeps two versions of a file from being mixed. */
#ifndef PS_ENGINE_STEP_VERSIONS_H
#define PS_ENGINE_STEP_VERSIONS_H

#include "engine/plan/piece.h"

/*
 * Fails unless the files that a piece has read still have the versions that they had at this time.
 */
int ps_step_check_versions(const struct ps_piece *piece, uint64_t launched_at);

#endif
