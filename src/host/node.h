/* SPDX-License-Identifier: MIT */
/* NUMA nodes. */
#ifndef PS_HOST_NODE_H
#define PS_HOST_NODE_H

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

#define PS_NO_NODE (-1)

/* The node of a PCI function such as "0000:3B:00.0", or PS_NO_NODE. */
int ps_node_of_pci(const char *address);

/* Asks that pages not yet touched come from the node. They spill over when it is full. */
int ps_node_prefer(int node, void *data, uint64_t bytes);

/* Removes the CPUs of other nodes from a set, unless that would leave fewer than are needed. */
void ps_node_narrow(int node, cpu_set_t *cpus, unsigned int needed);

#endif
