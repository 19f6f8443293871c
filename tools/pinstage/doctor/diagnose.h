/* SPDX-License-Identifier: MIT */
/* From facts to findings. Asks the system nothing. */
#ifndef DOCTOR_DIAGNOSE_H
#define DOCTOR_DIAGNOSE_H

#include "doctor/findings.h"

/* The findings borrow from the facts. */
void diagnose(const struct facts *facts, struct findings *findings);

#endif
