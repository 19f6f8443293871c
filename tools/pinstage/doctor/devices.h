/* SPDX-License-Identifier: MIT */
/* Facts about devices, found by opening them. */
#ifndef DOCTOR_DEVICES_H
#define DOCTOR_DEVICES_H

#include "doctor/facts.h"

/* Lists the named device, or with NULL all. Fails only for a name that no device can have. */
int list_devices(const char *name, const struct kernel_facts *kernel, struct inventory *inventory);

#endif
