/* SPDX-License-Identifier: MIT */
#ifndef COMMON_DESCRIPTOR_LIMIT_H
#define COMMON_DESCRIPTOR_LIMIT_H

/* Lifts the soft limit on descriptors. The usual 1,024 is only there for select(2). */
void raise_descriptor_limit(void);

#endif
