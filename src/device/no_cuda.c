/* SPDX-License-Identifier: MIT */
/* Stands where the CUDA back end would, so that every build exports the same functions. */
#include "device/backend.h"

#ifndef PS_HAVE_CUDA

static int left_out(void)
{
	return ps_fail(ENODEV,
		       "no cuda device: this pinstage was built without cuda.h; install the "
		       "CUDA Toolkit and rebuild it, or use the opencl or host device");
}

static int open_device(int number, struct pinstage_device **device)
{
	(void)number, (void)device;
	return left_out();
}

static int wrap_context(void *context, void *id, struct pinstage_device **device)
{
	(void)context, (void)id, (void)device;
	return left_out();
}

static int find_device(uintptr_t pointer, struct pinstage_device **device)
{
	(void)pointer, (void)device;
	return left_out();
}

const struct ps_backend ps_cuda_backend = {
	.kind = PINSTAGE_BACKEND_CUDA,
	.open = open_device,
	.wrap = wrap_context,
	.find = find_device,
};

#endif
