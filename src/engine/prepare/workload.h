/* SPDX-License-Identifier: MIT */
/* Cutting a job, whose items have their routes, into the lanes' work. */
#ifndef PS_ENGINE_PREPARE_WORKLOAD_H
#define PS_ENGINE_PREPARE_WORKLOAD_H

#include "engine/plan/segment.h"
#include "engine/prepare/items.h"

struct ps_workload {
	struct ps_segment *segments; /* none of which has the route AUTO. The caller frees them */
	uint64_t segment_count;
	uint64_t work;		   /* what the job costs, as if in bytes read; this starts lanes */
	unsigned int lanes_useful; /* how many it can keep busy */
};

/* The workload starts as zeros. This also counts the job's ranges. */
int ps_workload_cut(struct ps_workload *workload, struct ps_job *job);

/* What so many bytes in so many ranges cost, as if in bytes read. */
uint64_t ps_work_of(uint64_t bytes, uint64_t ranges, bool pinned);

#endif
