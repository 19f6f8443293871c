/* SPDX-License-Identifier: MIT */
/*
 * PoCL 3.1 loses a few bytes with each 1D_BUFFER image, and a reference to its context. It has no
 * symbols to suppress those by, and suppressing all of it would hide any cl_mem that we lose.
 */
#ifndef TESTS_SUPPORT_HARNESS_LEAKS_H
#define TESTS_SUPPORT_HARNESS_LEAKS_H

#include <pinstage.h>
#include <pinstage/opencl.h>
#include <stddef.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#else
#define __lsan_ignore_object(object) (void)(object)
#define __lsan_disable() (void)0
#define __lsan_enable() (void)0
#endif

/* What the thread allocates between these two may leak, if it is making such an image. */
static inline void begin_making_image(const struct pinstage_device *device, uint32_t type)
{
	struct _cl_context *context;

	if (type != PINSTAGE_IMAGE_1D_BUFFER)
		return;
	if (pinstage_device_get_opencl(device, &context, NULL) == 0)
		__lsan_ignore_object(context);
	__lsan_disable();
}

static inline void end_making_image(uint32_t type)
{
	if (type == PINSTAGE_IMAGE_1D_BUFFER)
		__lsan_enable();
}

#endif
