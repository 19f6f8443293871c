/* SPDX-License-Identifier: MIT */
/*
 * A reference locks a caller's memory in a way that can be undone. mlock() does not count, so a
 * reference notes which pages the caller had not locked, and shares those at its ends with other
 * references.
 */
#ifndef PS_OS_MLOCK_REF_H
#define PS_OS_MLOCK_REF_H

#include "os/pages.h"

struct ps_mlock_ref;

/* Adds pages of one mapping to a reference, which starts as NULL. The caller then locks them. */
int ps_mlock_ref_add(struct ps_mlock_ref **mlock_ref, struct ps_pages pages);

/* Unlocks the pages that nobody else wants locked. The reference may be NULL. */
void ps_mlock_ref_release(struct ps_mlock_ref *mlock_ref);

#endif
