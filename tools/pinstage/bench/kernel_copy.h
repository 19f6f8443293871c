/* SPDX-License-Identifier: MIT */
/* A kernel that copies bytes. */
#ifndef KERNEL_COPY_H
#define KERNEL_COPY_H

#include "bench/kernel.h"

/* What a thread moves. Both addresses must be aligned to it; the length can be any. */
#define COPY_THREAD_BYTES 16

/* Its arguments: to, from, the number of bytes. */
extern const struct kernel_source copy_source;

#endif
