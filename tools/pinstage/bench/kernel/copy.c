/* SPDX-License-Identifier: MIT */
#include "bench/kernel/copy.h"

#include <stddef.h>

#define THREAD_BYTES 16

const struct kernel_source copy_source = {
	.name = "copy_bytes",
	.ptx = ".version 7.0\n"
	       ".target sm_50\n"
	       ".address_size 64\n"
	       ".visible .entry copy_bytes(.param .u64 p_to, .param .u64 p_from,\n"
	       "                           .param .u64 p_bytes)\n"
	       "{\n"
	       "  .reg .pred %p;\n"
	       "  .reg .u32 %block, %width, %thread, %word<4>;\n"
	       "  .reg .u64 %to, %from, %at, %left;\n"
	       "  ld.param.u64 %to, [p_to];\n"
	       "  ld.param.u64 %from, [p_from];\n"
	       "  ld.param.u64 %left, [p_bytes];\n"
	       "  mov.u32 %block, %ctaid.x;\n"
	       "  mov.u32 %width, %ntid.x;\n"
	       "  mov.u32 %thread, %tid.x;\n"
	       "  cvt.u64.u32 %at, %thread;\n"
	       "  mad.wide.u32 %at, %block, %width, %at;\n"
	       "  mul.lo.u64 %at, %at, 16;\n"
	       "  setp.ge.u64 %p, %at, %left;\n"
	       "  @%p ret;\n"
	       "  sub.u64 %left, %left, %at;\n"
	       "  cvta.to.global.u64 %to, %to;\n"
	       "  cvta.to.global.u64 %from, %from;\n"
	       "  add.u64 %to, %to, %at;\n"
	       "  add.u64 %from, %from, %at;\n"
	       "  setp.lt.u64 %p, %left, 16;\n"
	       "  @%p bra tail;\n"
	       "  ld.global.v4.u32 {%word0, %word1, %word2, %word3}, [%from];\n"
	       "  st.global.v4.u32 [%to], {%word0, %word1, %word2, %word3};\n"
	       "  ret;\n"
	       "tail:\n"
	       "  ld.global.u8 %word0, [%from];\n"
	       "  st.global.u8 [%to], %word0;\n"
	       "  add.u64 %to, %to, 1;\n"
	       "  add.u64 %from, %from, 1;\n"
	       "  sub.u64 %left, %left, 1;\n"
	       "  setp.ne.u64 %p, %left, 0;\n"
	       "  @%p bra tail;\n"
	       "  ret;\n"
	       "}\n",
	.opencl =
		"kernel void copy_bytes(global uchar *to, global const uchar *from, ulong bytes)\n"
		"{\n"
		"  ulong at = (ulong)get_global_id(0) * 16;\n"
		"  if (at + 16 <= bytes)\n"
		"    *(global uint4 *)(to + at) = *(global const uint4 *)(from + at);\n"
		"  else\n"
		"    for (; at < bytes; at++)\n"
		"      to[at] = from[at];\n"
		"}\n",
};

static uint64_t threads_for(uint64_t bytes)
{
	return (bytes + THREAD_BYTES - 1) / THREAD_BYTES;
}

int copy_run(struct kernel *kernel, struct pinstage_buffer *to, struct kernel_argument from,
	     uint64_t bytes, double *profiled_seconds)
{
	struct kernel_argument all[] = { { .buffer = to }, from, { .number = bytes } };

	return kernel_run(kernel, threads_for(bytes), all, 3, profiled_seconds);
}

int copy_warm_up(struct kernel *kernel, struct pinstage_buffer *buffer, uint64_t bytes)
{
	struct kernel_argument idle[] = { { .buffer = buffer },
					  { .buffer = buffer },
					  { .number = 0 } };

	return kernel_run(kernel, threads_for(bytes), idle, 3, NULL);
}
