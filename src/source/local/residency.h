/* SPDX-License-Identifier: MIT */
/* These functions say whether a file's bytes are in the page cache. */
#ifndef PS_SOURCE_LOCAL_RESIDENCY_H
#define PS_SOURCE_LOCAL_RESIDENCY_H

#include "source/local/file.h"

bool ps_local_cold_at(struct pinstage_file *base, uint64_t offset);

/* To a process that may not write the file, mincore claims every page. */
bool ps_local_hides_residency(struct ps_local_file *file);

/* This works where mincore does not. A miss starts read-ahead, so it is the second choice. */
bool ps_local_read_would_wait(struct ps_local_file *file, uint64_t offset);

/*
 * Starts bringing just this range into the page cache. Reads of it then set off no read-ahead,
 * which would run on past its end.
 */
void ps_local_prefetch(struct ps_local_file *file, uint64_t offset, uint64_t end);

/*
 * Comes before the first read of a long run. Left to itself, read-ahead starts with small pages and
 * takes tens of megabytes to reach huge ones, which doubles the CPU time of a load in short runs.
 * A fault in a mapping that wants huge pages has it start with those.
 */
void ps_local_start_run(struct ps_local_file *file, uint64_t offset, uint64_t length);

#endif
