/* SPDX-License-Identifier: MIT */
/* A device that is lost while a thread waits in each of the calls that can. */
#ifndef TESTS_SUPPORT_DEVICE_LOSS_H
#define TESTS_SUPPORT_DEVICE_LOSS_H

#include "support/device/native.h"

#include <stdbool.h>

struct loss {
	struct side_stream side;
	/* From now on, work that is put on that stream is never complete. */
	void (*stall)(const struct side_stream *side);
	bool stalls_copies; /* and neither are the library's own copies */
	/* Gives what the driver calls its error. */
	const char *(*lose)(const struct side_stream *side);
};

/*
 * Checks that every waiter and every later call fails with the driver's error, and releases all
 * that it has made.
 */
void lose_the_device(const struct loss *loss);

#endif
