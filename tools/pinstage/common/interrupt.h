/* SPDX-License-Identifier: MIT */
/* Ctrl-C and its kin: noted when they come, obeyed once everything has been put away. */
#ifndef COMMON_INTERRUPT_H
#define COMMON_INTERRUPT_H

#include <stdbool.h>

/* A second signal of the same kind ends the process at once. */
void interrupt_watch(void);

bool interrupted(void);

/* Dies of the signal, if one came, so that a calling shell stops too. */
void interrupt_deliver(void);

#endif
