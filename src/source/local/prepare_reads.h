/* SPDX-License-Identifier: MIT */
/* This step comes before each batch of local reads. */
#ifndef PS_SOURCE_LOCAL_PREPARE_READS_H
#define PS_SOURCE_LOCAL_PREPARE_READS_H

#include "source/source.h"

/*
 * Chooses the reads that are copied from a mapping, and advises the kernel where its read-ahead
 * would be wrong.
 */
void ps_prepare_reads(struct ps_request *requests, unsigned int count);

#endif
