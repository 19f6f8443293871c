/* SPDX-License-Identifier: MIT */
/*
 * A program may make its threads flush subnormal numbers, as torch.set_flush_denormal() does, or
 * round another way, or trap. New threads inherit that mode, and casts must not depend on it.
 */
#ifndef PS_DEVICE_CAST_FLOAT_MODE_H
#define PS_DEVICE_CAST_FLOAT_MODE_H

#include <stdint.h>

/* Sets the thread's mode and gives the old one. The clobber keeps loads and stores on their side.
 */
#if defined(__x86_64__)

#define PS_IEEE_FLOAT_MODE 0x1f80

static inline uint64_t ps_exchange_float_mode(uint64_t mode)
{
	uint32_t old, wanted = (uint32_t)mode;

	__asm__ volatile("stmxcsr %0\n\tldmxcsr %1" : "=m"(old) : "m"(wanted) : "memory");
	return old;
}

#elif defined(__aarch64__)

#define PS_IEEE_FLOAT_MODE 0

static inline uint64_t ps_exchange_float_mode(uint64_t mode)
{
	uint64_t old;

	__asm__ volatile("mrs %0, fpcr\n\tmsr fpcr, %1" : "=&r"(old) : "r"(mode) : "memory");
	return old;
}

#else

/* On other CPUs, casts rely on the default mode. */
#define PS_IEEE_FLOAT_MODE 0

static inline uint64_t ps_exchange_float_mode(uint64_t mode)
{
	return mode;
}

#endif

#endif
