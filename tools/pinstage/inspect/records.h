/* SPDX-License-Identifier: MIT */
#ifndef INSPECT_RECORDS_H
#define INSPECT_RECORDS_H

#include "common/records/record_index.h"

/* Describes records whose format has been chosen. For shards with no member it lists extensions. */
int inspect_records(struct record_index *index, const struct common_options *common);

#endif
