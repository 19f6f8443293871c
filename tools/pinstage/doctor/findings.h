/* SPDX-License-Identifier: MIT */
/* Everything that pinstage doctor can find: what each costs, and what mends it. */
#ifndef DOCTOR_FINDINGS_H
#define DOCTOR_FINDINGS_H

#include "doctor/facts.h"

#define MAX_FINDINGS (3 * MAX_DEVICES + MAX_HUGETLB_POOLS + 16)

enum finding_kind {
	FINDING_NO_GPU,
	FINDING_DEVICE_UNUSABLE,
	FINDING_NVIDIA_ICD_UNLISTED,
	FINDING_PCIE_NARROW,
	FINDING_PCIE_SLOW_SLOT,
	FINDING_NUMA_NODE_UNKNOWN,
	FINDING_URING_DISABLED,
	FINDING_URING_FILTERED,
	FINDING_URING_UNSUPPORTED,
	FINDING_URING_REFUSED,
	FINDING_MEMLOCK_LOW,
	FINDING_MLOCK_REFUSED,
	FINDING_MBIND_REFUSED,
	FINDING_THP_OFF,
	FINDING_HUGETLB_SPENT,
	FINDING_QUEUE_REFUSED,
	FINDING_MEMORY_LOW,
	FINDING_CGROUP_MEMORY,
	FINDING_CGROUP_CPUS,
	FINDING_CPU_AFFINITY,
	FINDING_PATH_MISSING,
	FINDING_PATH_UNREADABLE,
	FINDING_PATH_SEQUENTIAL,
	FINDING_PATH_IN_MEMORY,
	FINDING_DIRECT_REFUSED,
	FINDING_DIRECT_UNTESTED,
	FINDING_URL_UNREADABLE,
	FINDING_URL_STREAMED,
	FINDING_URL_DISTANT,
	FINDING_URL_DESCRIPTORS,
};

struct finding {
	const char *id;
	bool warning; /* else a note */
	const char *cost;
	char remedy[REASON_BYTES];
	const char *container_remedy; /* NULL if a container changes nothing */
	const char *subject;	      /* a device or the path; NULL for the system */
	char summary[REASON_BYTES];
};

struct findings {
	size_t count;
	struct finding list[MAX_FINDINGS];
};

/* Adds a finding with the usual advice, which the caller may refine. The subject is borrowed. */
struct finding *add_finding(struct findings *findings, enum finding_kind kind, const char *subject,
			    const char *summary, ...) __attribute__((format(printf, 4, 5)));

void set_remedy(struct finding *finding, const char *remedy, ...)
	__attribute__((format(printf, 2, 3)));

static inline const char *severity_name(const struct finding *finding)
{
	return finding->warning ? "warning" : "note";
}

#endif
