/* SPDX-License-Identifier: MIT */
/* The parameters of a cast, as the cast kernel and its twin on the host read them. */
#ifndef PS_DEVICE_KERNELS_CAST_H
#define PS_DEVICE_KERNELS_CAST_H

#ifndef __OPENCL_VERSION__
#include <stdint.h>
#endif

#define PS_CAST_MAX_CHANNELS 256

/* The status after a BOOL whose byte is neither 0 nor 1. */
#define PS_CAST_BAD_BOOL 1

/* The kinds of number, each with the name of its type and the base-2 logarithm of its size. */
#define PS_INTEGERS(X) \
	X(BOOL, 0) X(U8, 0) X(I8, 0) X(U16, 1) X(I16, 1) X(U32, 2) X(I32, 2) X(U64, 3) X(I64, 3)
#define PS_NARROW_FLOATS(X) \
	X(F8_E4M3, 0)       \
	X(F8_E4M3FNUZ, 0)   \
	X(F8_E5M2, 0) X(F8_E5M2FNUZ, 0) X(F8_E8M0, 0) X(F16, 1) X(BF16, 1) X(F32, 2)
#define PS_NUMBERS(X) PS_INTEGERS(X) PS_NARROW_FLOATS(X) X(F64, 3)

enum ps_number {
#define X(name, shift) PS_NUMBER_##name,
	PS_NUMBERS(X)
#undef X
};

/* A channel's scale and then its bias: doubles if the target is F64, and otherwise floats. */
union ps_cast_terms {
	float floats[2];
	double doubles[2];
};

/*
 * An element's channel is its index in the caller's buffer / channel_elements % channels. Only the
 * terms of the channels in use need to reach the device.
 */
struct ps_cast_parameters {
	uint32_t source, target;   /* enum ps_number */
	uint32_t swapped;	   /* nonzero if the source has the other byte order */
	uint32_t channels;	   /* 0 if there is neither a scale nor a bias */
	uint64_t channel_elements; /* at least 1, and below 2^52 */
	uint64_t reserved;	   /* keeps the size a multiple of 16 */
	union ps_cast_terms terms[PS_CAST_MAX_CHANNELS];
};

#endif
