/* SPDX-License-Identifier: MIT */
/* Derives findings from facts, without asking the system anything. */
#ifndef DOCTOR_DIAGNOSE_H
#define DOCTOR_DIAGNOSE_H

#include "doctor/findings.h"

/* The findings borrow from the facts. */
void diagnose(const struct facts *facts, struct findings *findings);

#endif
