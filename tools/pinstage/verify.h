/* SPDX-License-Identifier: MIT */
/* Device memory against a file, by a way that shares nothing with the queue. */
#ifndef VERIFY_H
#define VERIFY_H

#include "progress.h"

/* Reads a straight extent back and compares it with the same range of a descriptor. */
int verify(const struct pinstage_extent *extent, int fd, const char *name,
	   struct progress *progress);

#endif
