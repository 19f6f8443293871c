/* SPDX-License-Identifier: MIT */
/* A pin is a file's page cache, kept mapped and registered so that a device can gather records. */
#ifndef PS_MEMORY_REGION_PIN_H
#define PS_MEMORY_REGION_PIN_H

#include <stdint.h>

/* These are the addresses at which the host and a kernel find the whole file. */
struct ps_pin {
	char *data;
	uintptr_t address;
};

#endif
