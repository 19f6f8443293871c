/* SPDX-License-Identifier: MIT */
/* The inputs of a load, and their places in device memory. */
#ifndef LOAD_LOAD_JOB_H
#define LOAD_LOAD_JOB_H

#include "common/array/destination.h"
#include "common/output.h"
#include "common/progress.h"
#include "load/input.h"

#include <stddef.h>

struct part {
	const struct input *input;
	struct pinstage_extent extent;	/* always straight; for an array, as long as its box */
	struct destination destination; /* zeroed if it shares the buffer of a part before it */
	struct geometry geometry;	/* the geometry of the extent that is being submitted */
};

struct load_job {
	struct pinstage_device *device;
	struct pinstage_device_info device_info;
	struct pinstage_queue *queue;
	uint32_t route;
	struct array array; /* the array that each input holds, if it has a dtype */
	uint32_t into;	    /* enum into */

	struct input *inputs;
	size_t input_count;
	struct part *parts; /* once loaded, in the order of the inputs and of their bytes */
	size_t part_count;
	struct pinstage_transfer_info sums; /* summed over the transfers that loaded the parts */
};

/* Allocates memory for every input of known length, so that none is read unless all fit. */
int load_job_allocate(struct load_job *job);

int load_job_run(struct load_job *job, bool quiet);

/* Checks that each pipe holds all of its array, and not only the box. */
int load_job_drain_pipes(const struct load_job *job);

int load_job_verify(const struct load_job *job, bool quiet);

/* Writes what was loaded to the output, tightly packed. */
int load_job_save(const struct load_job *job, const struct output *output, bool quiet);

void load_job_release(struct load_job *job);

#endif
