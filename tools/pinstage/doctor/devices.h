/* SPDX-License-Identifier: MIT */
/* Facts about devices, found by opening them. */
#ifndef DOCTOR_DEVICES_H
#define DOCTOR_DEVICES_H

#include "doctor/facts.h"

/* Of the device named, or with NULL of all. Fails only for what is not a device's name. */
int list_devices(const char *name, const struct kernel_facts *kernel, struct inventory *inventory);

#endif
