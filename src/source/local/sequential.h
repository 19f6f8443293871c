/* SPDX-License-Identifier: MIT */
/* Pipes and their kind, used without blocking and without changing a descriptor's flags. */
#ifndef PS_SOURCE_LOCAL_SEQUENTIAL_H
#define PS_SOURCE_LOCAL_SEQUENTIAL_H

#include "source/local/channel.h"

struct pollfd ps_sequential_pollfd(const struct ps_request *request);

/* Moves what the file is ready for. True if the request is over. */
bool ps_sequential_step(struct ps_request *request);

#endif
