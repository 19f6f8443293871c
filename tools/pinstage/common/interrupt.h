/* SPDX-License-Identifier: MIT */
/* SIGINT, SIGTERM and SIGHUP are recorded when they come, and end the process after clean-up. */
#ifndef COMMON_INTERRUPT_H
#define COMMON_INTERRUPT_H

#include <stdbool.h>

/* Installs the handlers. A second signal of the same kind ends the process at once. */
void interrupt_watch(void);

bool interrupted(void);

/* Ends the process by the signal, if one came, so that a calling shell stops too. */
void interrupt_deliver(void);

#endif
