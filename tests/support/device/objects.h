/* SPDX-License-Identifier: MIT */
/* The library's objects on the device under test. All that is made here is owned by the scope. */
#ifndef TESTS_SUPPORT_DEVICE_OBJECTS_H
#define TESTS_SUPPORT_DEVICE_OBJECTS_H

#include "support/harness/check.h"

#include <pinstage.h>

#define GUARD 0xee /* what a destination holds before anything arrives */

/* PINSTAGE_TEST_DEVICE: "host", which is the default, "opencl" or "cuda". */
const char *device_under_test(void);
bool on_backend(enum pinstage_backend backend);

/* False for the host, OpenCL on a CPU and the stand-in. */
bool on_real_gpu(void);

/* Skips the test on other back ends. */
void require_backend(enum pinstage_backend backend);

/* Set by a test that may load a driver even when it runs on the host. */
extern bool drivers_were_used;

/* Opened on first use, and released when the test ends. */
struct pinstage_device *the_device(void);
void release_the_device(void);

struct pinstage_device *open_device(const char *name);
struct pinstage_buffer *alloc_buffer(struct pinstage_device *device, uint64_t size);
struct pinstage_buffer *make_guarded_buffer(uint64_t size);
struct pinstage_buffer *make_buffer_holding(const void *bytes, uint64_t size);

/* The memory of a region that is attached to the device. */
uint8_t *make_pinned(uint64_t size);

struct pinstage_device_info device_info(const struct pinstage_device *device);
struct pinstage_file_info file_info(struct pinstage_file *file);
struct pinstage_queue_info queue_info(struct pinstage_queue *queue);

/* Also checks that the counts add up. */
struct pinstage_transfer_info transfer_info(struct pinstage_transfer *transfer);

uint8_t *make_filled(uint8_t value, uint64_t size);
void fill_buffer(struct pinstage_buffer *buffer, uint64_t offset, uint8_t value, uint64_t length);

#define CHECK_BUFFER(buffer, offset, expected, length) \
	check_buffer(HERE(#buffer), buffer, offset, expected, length)
#define CHECK_FILLED(buffer, offset, value, length) \
	CHECK_BUFFER(buffer, offset, make_filled(value, length), length)

void check_buffer(struct place place, struct pinstage_buffer *buffer, uint64_t offset,
		  const void *expected, uint64_t length);

#endif
