/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_SYSTEM_H
#define PINSTAGE_SYSTEM_H

#include <pinstage/common.h>

PINSTAGE_BEGIN_DECLS

struct pinstage_system_info {
	uint64_t struct_size;
	uint64_t memory_bytes;	      /* all of the machine's memory */
	uint64_t available_bytes;     /* what this thread could pin now */
	uint64_t cgroup_memory_bytes; /* the tightest limit above the process; 0 if there is none */
	uint32_t cgroup_cpus;	      /* the tightest quota, in CPUs and rounded up; 0 if none */
	uint32_t cpus;		      /* the CPUs that affinity and the quota leave this thread */
	uint32_t nodes;		      /* NUMA nodes that have memory for the process */
	uint32_t highest_node;	      /* the highest number among those nodes */
	uint64_t cgroup_high_bytes;   /* the tightest memory.high, which throttles; 0 if none */
};

/* Reports the memory and CPUs that the machine and the process's cgroups leave to the caller. */
PINSTAGE_API int pinstage_system_query(struct pinstage_system_info *info);

PINSTAGE_END_DECLS

#endif
