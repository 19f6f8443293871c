/* SPDX-License-Identifier: MIT */
/* NUMA nodes. */
#ifndef PS_OS_NODE_H
#define PS_OS_NODE_H

#include <pinstage/region.h>
#include <sched.h>
#include <stdbool.h>

#define PS_NO_NODE (-1)

/* Where pages are to come from. NEAR is PREFER if it has a node, else the thread's own policy. */
struct ps_placement {
	enum pinstage_placement policy;
	int node;
	const void *mapping; /* whose policy, if it has one, comes before the thread's; or NULL */
};

#define PS_ANYWHERE ((struct ps_placement){ .node = PS_NO_NODE })

/* The node of a PCI function such as "0000:3b:00.0", or PS_NO_NODE. */
int ps_node_of_pci(const char *address);

/* -ENODEV unless the node has memory that the process may use. */
int ps_node_check(uint32_t node);

/* How many such nodes there are. */
uint32_t ps_node_count(uint32_t *highest);

/* The node that has all of the machine's memory, or PS_NO_NODE if several have some. */
int ps_node_sole(void);

/* Memory that can be taken on the nodes open to a placement; UINT64_MAX if that is all of them. */
uint64_t ps_node_available(struct ps_placement placement);

/*
 * For pages that have not been touched. A fault under MPOL_BIND on a full node kills the process,
 * so BIND only prefers its node here, unless the faults are hugetlb's, which merely fail.
 */
int ps_node_place(struct ps_placement placement, bool hugetlb, void *data, uint64_t bytes);

/* Completes BIND once they have been, by moving those that spilled. -ENOMEM if some cannot move. */
int ps_node_gather(int node, void *data, uint64_t bytes);

/* Removes the CPUs of other nodes from a set, unless that would leave fewer than are needed. */
void ps_node_narrow(int node, cpu_set_t *cpus, unsigned int needed);

#endif
