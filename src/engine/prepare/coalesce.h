/* SPDX-License-Identifier: MIT */
/* Coalescing makes a job's many small items share their reads, writes and copies. */
#ifndef PS_ENGINE_PREPARE_COALESCE_H
#define PS_ENGINE_PREPARE_COALESCE_H

#include "engine/prepare/items.h"

/*
 * Puts the items in the order of their files where that lets them share reads or writes, and
 * readies the scatter kernel if they are then scattered. A save that is written in order is always
 * sorted. Whatever fails here costs time, or leaves a write for the filesystem to refuse.
 */
void ps_job_coalesce(struct ps_job *job);

/* Returns false only if no two items have a byte of a file between their ends in common. */
bool ps_job_may_overlap(const struct ps_job *job);

#endif
