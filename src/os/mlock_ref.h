/* SPDX-License-Identifier: MIT */
/*
 * A lock on a caller's memory that can be taken back. mlock() does not count, so a reference notes
 * which pages the caller had not locked, and shares those at its ends with other references.
 */
#ifndef PS_OS_MLOCK_REF_H
#define PS_OS_MLOCK_REF_H

#include "os/pages.h"

struct ps_mlock_ref;

/* Adds pages of one mapping to a reference, which starts as NULL. Lock them afterwards. */
int ps_mlock_ref_add(struct ps_mlock_ref **mlock_ref, struct ps_pages pages);

/* Unlocks what nobody else wants locked. NULL does nothing. */
void ps_mlock_ref_release(struct ps_mlock_ref *mlock_ref);

#endif
