/* SPDX-License-Identifier: MIT */
/* What a user does with the library, to be done under some condition. Owned by the scope. */
#ifndef TESTS_SUPPORT_ENGINE_WORKLOAD_H
#define TESTS_SUPPORT_ENGINE_WORKLOAD_H

#include "support/tensor/catalogue.h"

enum work {
	WORK_LOAD,
	WORK_TENSORS,
	WORK_EPOCH,
	WORK_SAVE,
	WORKS
};

/* One file serves as bytes, as tensors and as records. */
struct workload {
	const char *path;
	const char *target; /* that a save replaces; it holds the old file */
	const char *seen;   /* where the target is checked, if that takes another path */
	struct blob *image; /* all that the path holds */
	struct tensor tensors[2];
};

struct outcome {
	uint64_t direct_bytes, mapped_bytes;
	uint64_t fallbacks; /* of the routes */
};

/* Under $TMPDIR. The path and the target each have a directory of their own. */
struct workload *make_workload(void);

/*
 * Gives the library's first error; without one, checks every byte. It opens no descriptor of its
 * own while the library has one. A save that fails must leave the old file.
 */
int try_work(enum work work, const struct setup *setup, const struct workload *workload,
	     struct outcome *outcome);

enum open_routes {
	ONLY_BUFFERED = 0,
	DIRECT_OPEN = 1 << PINSTAGE_ROUTE_DIRECT,
	MAPPED_OPEN = 1 << PINSTAGE_ROUTE_MAPPED,
};

/* It succeeds: on the route asked for if that is open, and else with the fallback reported. */
void check_work(enum work work, const struct setup *setup, const struct workload *workload,
		unsigned open_routes);

/* A load on each engine and route, and each time one of the other works, in turn. */
void check_workload(struct pinstage_queue_options options, const struct workload *workload,
		    unsigned open_routes);

#endif
