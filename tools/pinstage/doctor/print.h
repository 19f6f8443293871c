/* SPDX-License-Identifier: MIT */
/* The doctor's report, for people and as JSON. */
#ifndef DOCTOR_PRINT_H
#define DOCTOR_PRINT_H

#include "doctor/findings.h"

#include <jansson.h>

/* These functions print on standard output. */
void print_facts(const struct facts *facts);
void print_findings(const struct findings *findings);
void print_finding_counts(const struct findings *findings);

/* Returns NULL if memory ran out. */
json_t *doctor_json(const struct facts *facts, const struct findings *findings);

#endif
