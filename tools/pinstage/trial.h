/* SPDX-License-Identifier: MIT */
/* The ways of moving the rig's file that the benchmark times. */
#ifndef TRIAL_H
#define TRIAL_H

#include "meter.h"
#include "rig.h"

struct trial {
	uint32_t route; /* for those that use a queue */

	struct meter cost;
	double release_seconds; /* of a queue that was made for the trial */
	const char *impossible; /* why there is no cost */
};

typedef int trial_function(const struct rig *rig, struct trial *trial);

/* All but the disk's then check every byte that reached the device. */
trial_function try_link;      /* pinned memory to the device */
trial_function try_disk;      /* direct reads, many at a time, to nowhere */
trial_function try_naive;     /* read(2) and a pageable copy, in turns */
trial_function try_new_queue; /* one load, on a queue that has yet to start its lanes */
trial_function try_old_queue; /* one load, on a queue that has done the same before */

#endif
