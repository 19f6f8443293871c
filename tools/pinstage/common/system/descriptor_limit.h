/* SPDX-License-Identifier: MIT */
#ifndef COMMON_SYSTEM_DESCRIPTOR_LIMIT_H
#define COMMON_SYSTEM_DESCRIPTOR_LIMIT_H

/* Raises the soft limit on descriptors to the hard one. The usual 1,024 is only for select(2). */
void raise_descriptor_limit(void);

#endif
