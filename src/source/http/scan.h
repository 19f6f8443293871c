/* SPDX-License-Identifier: MIT */
/*
 * A parser that walks through an archive makes a short read for each member. A scan reads ahead of
 * such a walk, which would otherwise take a round trip for each step.
 */
#ifndef PS_SOURCE_HTTP_SCAN_H
#define PS_SOURCE_HTTP_SCAN_H

#include "source/http/file.h"

/* This is the source's read operation. */
int ps_scan_read(struct pinstage_file *file, char *data, uint64_t offset, uint64_t length);

void ps_scan_forget(struct ps_http_file *file);

#endif
