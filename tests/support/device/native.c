/* SPDX-License-Identifier: MIT */
#include "support/device/native.h"

#include "support/device/objects.h"

static bool stream_is_blocked;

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

void block_stream(const struct side_stream *side)
{
	CHECK(!stream_is_blocked);
	native()->block(side);
	stream_is_blocked = true;
}

void unblock_stream(void)
{
	if (!stream_is_blocked)
		return;
	stream_is_blocked = false;
	native()->unblock();
}
