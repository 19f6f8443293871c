/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_STREAM_H
#define PINSTAGE_STREAM_H

#include <pinstage/common.h>

PINSTAGE_BEGIN_DECLS

/*
 * A stream stands for a CUDA stream or an OpenCL command-queue of the caller's, so that copies and
 * transfers can be ordered against the work on it. pinstage_stream_wrap_cuda() and
 * pinstage_stream_wrap_opencl() make one. Releasing it leaves the native stream as it is.
 */
PINSTAGE_API void pinstage_stream_release(struct pinstage_stream *stream);

PINSTAGE_END_DECLS

#endif
