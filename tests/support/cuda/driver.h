/* SPDX-License-Identifier: MIT */
/* The CUDA driver, as a caller uses it. All that is made here is owned by the scope. */
#ifndef TESTS_SUPPORT_CUDA_DRIVER_H
#define TESTS_SUPPORT_CUDA_DRIVER_H

#include "libcuda/functions.h"
#include "support/device/objects.h"

#include <pinstage/cuda.h>

struct cuda_driver {
#define X(name, version) PFN_cu##name##_v##version name;
	STANDIN_FUNCTIONS(X)
#undef X
	PFN_cuCtxCreate_v3020 CtxCreate;
	PFN_cuGetProcAddress_v12000 GetProcAddress;
};

/* Valid after require_cuda(), or once native() has given something on CUDA. */
extern struct cuda_driver cu;

/* Skips the test on other back ends. */
void require_cuda(void);

/* For a function that the stand-in does not have. */
void *cuda_look_up(const char *name, int version);

#define CU(call) CHECK_EQ(cu.call, CUDA_SUCCESS)

/* No context stays current, so that the library cannot lean on the test's. */
#define CU_IN(context, call)                             \
	do {                                             \
		CU(CtxPushCurrent(context));             \
		CU(call);                                \
		CU(CtxPopCurrent(&(CUcontext){ NULL })); \
	} while (0)

/* In the context of the device under test. */
#define CU_HERE(call) CU_IN(cuda_context_of(the_device()), call)

CUcontext cuda_context_of(const struct pinstage_device *device);
CUcontext cuda_retain_primary(int ordinal);
CUcontext cuda_make_context(void);
CUstream cuda_make_stream(CUcontext context);

/* Has cuMemFree called at the end of the scope. */
CUdeviceptr cuda_own_memory(CUcontext context, CUdeviceptr pointer);
CUdeviceptr cuda_make_memory(CUcontext context, size_t size);

/* Read without the library. */
uint8_t *cuda_read(CUcontext context, CUdeviceptr pointer, size_t size);

#endif
