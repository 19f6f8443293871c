/* SPDX-License-Identifier: MIT */
/* Work of the caller's own, through CUDA or OpenCL. All that is made here is owned by the scope. */
#ifndef TESTS_SUPPORT_DEVICE_NATIVE_H
#define TESTS_SUPPORT_DEVICE_NATIVE_H

#include <pinstage.h>

/* A native stream, which on CUDA does not take turns with the legacy one, and its wrap. */
struct side_stream {
	void *native;
	struct pinstage_device *device;
	struct pinstage_stream *stream;
};

struct native_ops {
	/* The same hardware as the device under test, in another context. */
	struct pinstage_device *(*make_foreign_device)(void);
	struct side_stream (*make_stream)(struct pinstage_device *device);
	void (*block)(const struct side_stream *side);
	void (*unblock)(void);
	/* Queued: of the whole buffer. */
	void (*fill)(const struct side_stream *side, struct pinstage_buffer *buffer, uint8_t value);
	void (*finish)(const struct side_stream *side);
};

extern const struct native_ops cuda_ops, opencl_ops;

/* Skips the test on the host. */
const struct native_ops *native(void);

/*
 * Holds back all later work on a stream, as a slow kernel would. Only one stream can be blocked.
 * Unblock it before anything is released, because on CUDA freeing memory waits for running work.
 */
void block_stream(const struct side_stream *side);

/* Does nothing if no stream is blocked. */
void unblock_stream(void);

#endif
