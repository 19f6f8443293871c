/* SPDX-License-Identifier: MIT */
/* The stand-in for the CUDA driver, where that is what the test runs on. */
#ifndef TESTS_SUPPORT_DEVICE_STANDIN_H
#define TESTS_SUPPORT_DEVICE_STANDIN_H

#include "libcuda/hooks.h"

/* NULL on any other device or driver. Does not initialise CUDA. */
const struct standin_hooks *standin(void);

/* Skips the test where standin() is NULL. */
const struct standin_hooks *require_standin(void);

#endif
