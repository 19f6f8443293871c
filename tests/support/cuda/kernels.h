/* SPDX-License-Identifier: MIT */
/* Kernels that sample textures and index grids, as PTX. The stand-in loads them, and runs none. */
#ifndef TESTS_SUPPORT_CUDA_KERNELS_H
#define TESTS_SUPPORT_CUDA_KERNELS_H

#include "support/cuda/driver.h"

#include <pinstage.h>

#define SAMPLER_POINTS 256

enum fetch_type {
	FETCH_FLOAT,
	FETCH_SIGNED,
	FETCH_UNSIGNED,
	FETCH_TYPES,
};

union fetched {
	float as_float;
	int32_t as_signed;
	uint32_t as_unsigned;
};

/* Skips the test where no kernel can run. */
void require_kernels(void);

/* In the context of the device under test. Owned by the scope. */
CUmodule load_kernels(void);

/* The module has a texture reference for each of these pairs. Owned by the scope. */
const char *reference_name(uint32_t image_type, enum fetch_type type);

/*
 * Fetches four channels at each of SAMPLER_POINTS struct point, through a texture object or, if
 * that is NULL, through the module's reference. Waits for the kernel. Owned by the scope.
 */
union fetched *run_sampler(CUmodule module, uint32_t image_type, enum fetch_type type,
			   const CUtexObject *object, CUdeviceptr points, CUdeviceptr results);

/* What run_stamp() adds to an element. */
#define STAMP(x, y, z) ((uint32_t)(1 + (x) + ((y) << 10) + ((z) << 20)))

/* Stamps the first 32 bits of each element. It has threads to spare on every axis, and waits. */
void run_stamp(CUmodule module, struct pinstage_grid grid);

#endif
