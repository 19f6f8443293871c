/* SPDX-License-Identifier: MIT */
#include "support/device/native.h"

#include "support/device/objects.h"

static bool gate_is_closed;

const struct native_ops *native(void)
{
#ifdef PS_HAVE_CUDA
	if (on_backend(PINSTAGE_BACKEND_CUDA))
		return &cuda_ops;
#endif
	if (!on_backend(PINSTAGE_BACKEND_OPENCL))
		skip("needs streams and contexts, which the host does not have");
	return &opencl_ops;
}

void gate_close(const struct side_stream *side)
{
	CHECK(!gate_is_closed);
	native()->close_gate(side);
	gate_is_closed = true;
}

void gate_open(void)
{
	if (!gate_is_closed)
		return;
	gate_is_closed = false;
	native()->open_gate();
}
