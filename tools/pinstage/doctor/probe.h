/* SPDX-License-Identifier: MIT */
/* Facts that are found by trying system calls. */
#ifndef DOCTOR_PROBE_H
#define DOCTOR_PROBE_H

#include "doctor/facts.h"

/* Forks, so it must come before any driver has been loaded. */
struct probe_facts probe_system(const struct kernel_facts *kernel, uint64_t bytes_to_lock);

/* Words the result of a probe that failed. */
const char *probe_error(int result);

#endif
