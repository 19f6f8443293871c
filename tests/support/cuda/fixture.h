/* SPDX-License-Identifier: MIT */
/* For the tests of the stand-in itself, which call it without the library. */
#ifndef TESTS_SUPPORT_CUDA_FIXTURE_H
#define TESTS_SUPPORT_CUDA_FIXTURE_H

#include "support/cuda/driver.h"

#define SIZE (64 * KIB)

/* A current context with SIZE bytes on the device, and SIZE of twice that registered on the host.
 */
extern struct cuda_fixture {
	CUcontext context;
	CUdeviceptr device;
	uint8_t *host;
} fixture;

void set_up_fixture(void);
void tear_down_fixture(void);

/* Makes the mistake on a fixture in a child process. */
void check_aborts(void (*mistake)(void), const char *message);

#endif
