/* SPDX-License-Identifier: MIT */
/* A call that may take long, and has no timeout, asks here whether it should give up. */
#ifndef PS_BASE_INTERRUPT_H
#define PS_BASE_INTERRUPT_H

#include "base/thread.h"

#include <stdatomic.h>

#define PS_INTERRUPT_INTERVAL (PS_SECOND / 20)

/* Asks the flag that this thread follows, or else the function of pinstage_set_interrupt(). */
bool ps_interrupted(void);

/* A thread that works for another follows a flag of that one's. NULL ends that.
 * Returns the flag that it has followed so far. */
const atomic_bool *ps_interrupt_follow(const atomic_bool *flag);

/* Waits for a thread that follows the flag, and sets that if this thread is interrupted. */
void ps_interruptible_join(pthread_t thread, atomic_bool *flag);

#endif
