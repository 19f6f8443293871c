/* SPDX-License-Identifier: MIT */
/* This step turns a caller's extents into a job's items. */
#ifndef PS_ENGINE_PREPARE_EXTENTS_H
#define PS_ENGINE_PREPARE_EXTENTS_H

#include "engine/prepare/items.h"

/* Checks the extents, makes items and groups of them, and takes their sequential files. */
int ps_job_import(struct ps_job *job, const struct pinstage_extent *extents, uint64_t count);

#endif
