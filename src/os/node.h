/* SPDX-License-Identifier: MIT */
/* These functions describe NUMA nodes, and place pages on them. */
#ifndef PS_OS_NODE_H
#define PS_OS_NODE_H

#include <pinstage/region.h>
#include <sched.h>
#include <stdbool.h>

#define PS_NO_NODE (-1)

/*
 * A placement says where pages are to come from. NEAR means PREFER if it has a node, and otherwise
 * the thread's own policy.
 */
struct ps_placement {
	enum pinstage_placement policy;
	int node;
	/* This mapping's policy, if any, comes before the thread's. It may be NULL. */
	const void *mapping;
};

#define PS_ANYWHERE ((struct ps_placement){ .node = PS_NO_NODE })

/* Returns the node of a PCI function such as "0000:3b:00.0", or PS_NO_NODE. */
int ps_node_of_pci(const char *address);

/* Gives -ENODEV unless the node has memory that the process may use. */
int ps_node_check(uint32_t node);

/* Returns how many nodes have memory that the process may use. */
uint32_t ps_node_count(uint32_t *highest);

/* Returns the node that has all of the machine's memory, or PS_NO_NODE if several have some. */
int ps_node_sole(void);

/*
 * Returns the memory available on the nodes that a placement allows, or UINT64_MAX if it allows
 * every node.
 */
uint64_t ps_node_available(struct ps_placement placement);

/*
 * Places pages that have not been touched. A fault under MPOL_BIND on a full node kills the
 * process, so BIND only prefers its node here, unless the faults are hugetlb's, which merely fail.
 */
int ps_node_place(struct ps_placement placement, bool hugetlb, void *data, uint64_t bytes);

/*
 * Completes BIND once the pages have been touched, by moving those that spilled to other nodes.
 * Gives -ENOMEM if some cannot move.
 */
int ps_node_gather(int node, void *data, uint64_t bytes);

/* Removes the CPUs of other nodes from a set, unless that would leave fewer than are needed. */
void ps_node_narrow(int node, cpu_set_t *cpus, unsigned int needed);

#endif
