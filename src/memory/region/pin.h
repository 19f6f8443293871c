/* SPDX-License-Identifier: MIT */
/* A file's page cache, kept mapped and registered so that a device can gather records out of it. */
#ifndef PS_MEMORY_REGION_PIN_H
#define PS_MEMORY_REGION_PIN_H

#include <stdint.h>

/* All of a file that stays registered, as the host and a kernel find it. */
struct ps_pin {
	char *data;
	uintptr_t address;
};

#endif
