/* SPDX-License-Identifier: MIT */
/*
 * What lets one source compile as CUDA, as OpenCL C and as plain C for the host. OpenCL gets the
 * files one after another, so it skips every #include.
 */
#ifndef PS_DEVICE_KERNELS_DIALECT_H
#define PS_DEVICE_KERNELS_DIALECT_H

#if defined(__OPENCL_VERSION__)

/* A fused multiplication and addition would round once where PyTorch rounds twice. */
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define uint8_t uchar
#define uint16_t ushort
#define uint32_t uint
#define uint64_t ulong
#define int8_t char
#define int16_t short
#define int32_t int
#define int64_t long
typedef uint4 ps_vector;

#define PS_ON_DEVICE
#define PS_GLOBAL __global
#define PS_FUNCTION static inline __attribute__((always_inline))
#define PS_UNROLL _Pragma("unroll")
#define PS_NO_UNROLL _Pragma("unroll 1")

PS_FUNCTION float ps_half_to_float(uint16_t bits)
{
	return vload_half(0, (const __private half *)&bits);
}

PS_FUNCTION uint16_t ps_half_from_float(float value)
{
	uint16_t bits;

	vstore_half_rte(value, 0, (__private half *)&bits);
	return bits;
}

#else

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __CUDA__
typedef uint32_t ps_vector __attribute__((vector_size(16)));

#define PS_ON_DEVICE
#define PS_GLOBAL __attribute__((address_space(1)))
#define PS_FUNCTION static inline __attribute__((device, always_inline, unused))
#define PS_UNROLL _Pragma("unroll")
#define PS_NO_UNROLL _Pragma("unroll 1")

PS_FUNCTION float ps_half_to_float(uint16_t bits)
{
	float value;

	__asm__("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
	return value;
}

PS_FUNCTION uint16_t ps_half_from_float(float value)
{
	uint16_t bits;

	__asm__("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
	return bits;
}
#else
typedef uint32_t ps_vector __attribute__((vector_size(16), may_alias));

#define PS_GLOBAL
#define PS_FUNCTION static inline __attribute__((always_inline))
#define PS_UNROLL
#define PS_NO_UNROLL
#endif

#endif

/* The upper half of a 128-bit product. */
PS_FUNCTION uint64_t ps_multiply_high(uint64_t a, uint64_t b)
{
#ifdef __OPENCL_VERSION__
	return mul_hi(a, b);
#else
	uint64_t a_low = (uint32_t)a, b_low = (uint32_t)b;
	uint64_t middle = (a >> 32) * b_low + (a_low * b_low >> 32);

	return (a >> 32) * (b >> 32) + (middle >> 32) +
	       ((a_low * (b >> 32) + (uint32_t)middle) >> 32);
#endif
}

/* A chunk is the most that a thread can load or store at once. It is aligned to its size. */
#define PS_CHUNK_BYTES 16

union ps_chunk {
	ps_vector vector;
	uint8_t bytes[PS_CHUNK_BYTES];
	uint32_t words[4];
	uint64_t halves[2];
};

/* On CUDA the load is spelled out, because clang would split it where branches share a part. */
PS_FUNCTION void ps_load_chunk(union ps_chunk *chunk, PS_GLOBAL const uint8_t *from)
{
#ifdef __CUDA__
	__asm__ volatile("ld.global.v2.u64 {%0, %1}, [%2];"
			 : "=l"(chunk->halves[0]), "=l"(chunk->halves[1])
			 : "l"(from));
#else
	chunk->vector = *(PS_GLOBAL const ps_vector *)from;
#endif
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
