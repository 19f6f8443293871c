/* SPDX-License-Identifier: MIT */
/* Pipes and their kind, used without blocking and without changing a descriptor's flags. */
#ifndef PS_IO_SEQUENTIAL_H
#define PS_IO_SEQUENTIAL_H

#include "io/engine.h"

struct pollfd ps_sequential_pollfd(const struct ps_request *request);

/* Moves what the file is ready for. True if the request is over. */
bool ps_sequential_step(struct ps_request *request);

#endif
