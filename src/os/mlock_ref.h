/* SPDX-License-Identifier: MIT */
/*
 * A lock on a caller's memory that can be taken back. mlock() does not count, so a lease notes
 * which pages the caller had not locked, and shares those at its ends with other leases.
 */
#ifndef PS_OS_MLOCK_REF_H
#define PS_OS_MLOCK_REF_H

#include "os/pages.h"

struct ps_lease;

/* Adds pages of one mapping to a lease, which starts as NULL. Lock them afterwards. */
int ps_lease_add(struct ps_lease **lease, struct ps_pages pages);

/* Unlocks what nobody else wants locked. NULL does nothing. */
void ps_lease_end(struct ps_lease *lease);

#endif
