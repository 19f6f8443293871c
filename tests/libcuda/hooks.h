/* SPDX-License-Identifier: MIT */
/* What a test can ask of the stand-in beyond the driver API. */
#ifndef TESTS_LIBCUDA_HOOKS_H
#define TESTS_LIBCUDA_HOOKS_H

#include <stdbool.h>
#include <stdint.h>

#define STANDIN_POISON 0xa5 /* every byte of fresh device memory, and of cuMemHostAlloc's */

enum standin_failure {
	STANDIN_FAIL_ONCE,   /* that call alone fails */
	STANDIN_FAIL_STICKY, /* queued work is lost, and from then on only clean-up succeeds */
};

/* The stand-in exports one of these as "standin_hooks". The real driver does not. */
struct standin_hooks {
	/* Fails the nth call from now of a function such as "cuMemAlloc", counting from 1. */
	void (*fail)(const char *function, unsigned nth, enum standin_failure failure);
	/* Withdraws that, and tells whether the call was reached. */
	bool (*recover)(void);
	/* A sticky error, now. */
	void (*lose)(void);
	/* Giving up host memory then gives the sticky error too, as it can with the driver. */
	void (*fail_unregistering)(void);
	/* From now on, devices say that they use the host's page tables, and so pin nothing. */
	void (*share_page_tables)(void);
	void (*set_memory)(uint64_t bytes_per_device);
	void (*refuse_read_only)(bool refuse);
	/* Larger registrations give CUDA_ERROR_OUT_OF_MEMORY. cuMemHostAlloc is not limited. */
	void (*limit_registrations)(uint64_t max_bytes);
	/* Lowers CU_DEVICE_ATTRIBUTE_MAX_PITCH. cuMemAllocPitch refuses to go above it. */
	void (*limit_pitch)(int max_bytes);
	/* From now on, cuGetProcAddress finds no function for texture references. */
	void (*hide_references)(void);
	/* While expected, a registration that overlaps another is an error and does not abort. */
	void (*expect_overlaps)(bool expect);
	/* How many calls of the driver API the process has made. */
	uint64_t (*calls)(void);
	/* How many of them were of a function such as "cuLaunchKernel", failed ones included. */
	uint64_t (*calls_of)(const char *function);
	/* While held, asynchronous copies and kernels are queued and do not start. */
	void (*hold_copies)(bool hold);
	unsigned (*copies_in_flight)(void);
	/* Aborts if anything has not been given back. Also runs when the process exits. */
	void (*check_leaks)(void);
	/* For a test that has failed halfway, where they would only be noise. */
	void (*ignore_leaks)(void);
	/* From now on, cuGetProcAddress finds nothing that is newer, such as green contexts. */
	void (*play_cuda_12_0)(void);
	/* How often cuCtxSynchronize was called on a device. There are two, 0 and 1. */
	uint64_t (*synchronizations)(int device);
};

#endif
