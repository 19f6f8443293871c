/* SPDX-License-Identifier: MIT */
/*
 * What lets one source compile as CUDA, as OpenCL C and as plain C for the host. OpenCL gets the
 * files one after another, so it skips every #include.
 */
#ifndef PS_DEVICE_KERNELS_DIALECT_H
#define PS_DEVICE_KERNELS_DIALECT_H

#if defined(__OPENCL_VERSION__)

typedef uchar uint8_t;
typedef ushort uint16_t;
typedef uint uint32_t;
typedef ulong uint64_t;
typedef int int32_t;
typedef long int64_t;
typedef uint4 ps_vector;

#define PS_GLOBAL __global
#define PS_FUNCTION static inline __attribute__((always_inline))
#define PS_UNROLL _Pragma("unroll")
#define PS_NO_UNROLL _Pragma("unroll 1")

#else

#include <stdbool.h>
#include <stdint.h>

#ifdef __CUDA__
typedef uint32_t ps_vector __attribute__((vector_size(16)));

#define PS_GLOBAL __attribute__((address_space(1)))
#define PS_FUNCTION static inline __attribute__((device, always_inline))
#define PS_UNROLL _Pragma("unroll")
#define PS_NO_UNROLL _Pragma("unroll 1")
#else
typedef uint32_t ps_vector __attribute__((vector_size(16), may_alias));

#define PS_GLOBAL
#define PS_FUNCTION static inline __attribute__((always_inline))
#define PS_UNROLL
#define PS_NO_UNROLL
#endif

#endif

/* A chunk is the most that a thread can load or store at once. It is aligned to its size. */
#define PS_CHUNK_BYTES 16

union ps_chunk {
	ps_vector vector;
	uint8_t bytes[PS_CHUNK_BYTES];
	uint32_t words[4];
};

PS_FUNCTION void ps_load_chunk(union ps_chunk *chunk, PS_GLOBAL const uint8_t *from)
{
	chunk->vector = *(PS_GLOBAL const ps_vector *)from;
}

PS_FUNCTION void ps_store_chunk(PS_GLOBAL uint8_t *to, const union ps_chunk *chunk)
{
	*(PS_GLOBAL ps_vector *)to = chunk->vector;
}

/* How far an address lies beyond a multiple of a power of two. */
PS_FUNCTION uint32_t ps_misalignment(PS_GLOBAL const uint8_t *address, uint32_t unit)
{
	return (uint32_t)(uintptr_t)address & (unit - 1);
}

#endif
