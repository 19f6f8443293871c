/* SPDX-License-Identifier: MIT */
#include "host/node.h"

#include "base/error.h"
#include "host/sysfs.h"

#include <ctype.h>
#include <limits.h>
#include <numa.h>
#include <numaif.h>
#include <pthread.h>
#include <stdio.h>

#define MAX_NODES 1024
#define LONG_BITS (CHAR_BIT * sizeof(unsigned long))

int ps_node_of_pci(const char *address)
{
	char directory[64];
	uint64_t node;

	snprintf(directory, sizeof(directory), "/sys/bus/pci/devices/%s", address);
	for (char *c = directory; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	if (!ps_sysfs_number(directory, "numa_node", "", 0, &node) || node >= MAX_NODES)
		return PS_NO_NODE;
	return (int)node;
}

/* libnuma's own placement calls print their failures, so this is its bare system call. */
int ps_node_prefer(int node, void *data, uint64_t bytes)
{
	unsigned long mask[MAX_NODES / LONG_BITS] = { 0 };

	mask[node / LONG_BITS] = 1UL << (node % LONG_BITS);
	if (mbind(data, bytes, MPOL_PREFERRED, mask, MAX_NODES + 1, 0))
		return ps_fail_errno(errno, "cannot place memory on NUMA node %d", node);
	return 0;
}

void ps_node_narrow(int node, cpu_set_t *cpus, unsigned int needed)
{
	/* Guards libnuma's table of CPUs, which it fills at first use. Taken alone. */
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	cpu_set_t near;

	if (node == PS_NO_NODE || numa_available() < 0 || numa_max_node() < 1)
		return;
	CPU_ZERO(&near);
	pthread_mutex_lock(&lock);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, cpus) && numa_node_of_cpu(cpu) == node)
			CPU_SET(cpu, &near);
	pthread_mutex_unlock(&lock);
	if ((unsigned int)CPU_COUNT(&near) >= needed)
		*cpus = near;
}
