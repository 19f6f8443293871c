/* SPDX-License-Identifier: MIT */
/* What comes before a batch of local reads. */
#ifndef PS_SOURCE_LOCAL_PREPARE_READS_H
#define PS_SOURCE_LOCAL_PREPARE_READS_H

#include "source/source.h"

/* Chooses which are copied from a mapping, and tells the kernel of those that it would misjudge. */
void ps_prepare_reads(struct ps_request *requests, unsigned int count);

#endif
