/* SPDX-License-Identifier: MIT */
/* Runs a job over and over, and has each of the calls that the library makes for it fail in turn.
 */
#ifndef TESTS_FAULT_SWEEP_H
#define TESTS_FAULT_SWEEP_H

#include "support/engine/setup.h"

/* How a job is to go about it. It makes the queue itself. */
struct variant {
	struct pinstage_queue_options queue;
	struct pinstage_transfer_options options; /* behind a stream, if the device has those */
	uint64_t file_flags;
};

/* All but the many calls that read the system's limits, for jobs that do that as others do. */
#define BUT_LIMITS "!(fopen|fgets|getrusage)"

/*
 * A job runs in a scope of its own. It prepares, calls begin_faults(), and from then on only the
 * library, up to the first error. It releases what it has made, gives the result to end_faults(),
 * and checks the bytes. Whatever it leaves behind fails the test.
 *
 * The functions that fail are those that match a pattern of fnmatch(3), with FNM_EXTMATCH.
 */
void sweep(void (*job)(const struct variant *), const char *functions);

/* The same on each engine and each route, though not in every pairing. */
void sweep_each_variant(void (*job)(const struct variant *));

void begin_faults(void);

/* Checks that an error is the fault's own, and gives it back. */
int end_faults(int err);

/* Whether a call that has failed is bound to succeed when it is made again. */
bool fault_passes(void);

#endif
