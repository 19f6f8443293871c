/* SPDX-License-Identifier: MIT */
#include "os/node.h"

#include "base/arith.h"
#include "base/error.h"
#include "os/limits.h"
#include "os/sysfs.h"

#include <limits.h>
#include <numaif.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NODES "/sys/devices/system/node"
#define LONG_BITS (CHAR_BIT * sizeof(unsigned long))

/* The kernel reads one bit fewer than it is told. */
#define MASK_BITS (PINSTAGE_MAX_NODES + 1)

#define MODE_WITHOUT_FLAGS 0xff

/* libnuma's own sets and placement calls print their failures, so only its system calls are used.
 */
struct node_set {
	unsigned long words[PINSTAGE_MAX_NODES / LONG_BITS];
};

static bool has_node(const struct node_set *set, unsigned long node)
{
	return node < PINSTAGE_MAX_NODES && set->words[node / LONG_BITS] >> (node % LONG_BITS) & 1;
}

static void add_node(struct node_set *set, unsigned long node)
{
	set->words[node / LONG_BITS] |= 1UL << (node % LONG_BITS);
}

static void intersect_sets(struct node_set *set, const struct node_set *other)
{
	for (size_t i = 0; i < PS_COUNT(set->words); i++)
		set->words[i] &= other->words[i];
}

static struct node_set set_of_one(int node)
{
	struct node_set set = { 0 };

	add_node(&set, (unsigned long)node);
	return set;
}

/* Reads a list such as "0-1,4", of nodes or of CPUs. A node without CPUs has an empty list. */
static bool read_set(const char *directory, const char *name, const char *key, struct node_set *set)
{
	struct ps_sysfs_line line;
	char *text = ps_sysfs_find(directory, name, key, &line);

	*set = (struct node_set){ 0 };
	for (bool more = text && *text != '\n'; more; more = *text++ == ',') {
		unsigned long first = strtoul(text, &text, 10);
		unsigned long last = *text == '-' ? strtoul(text + 1, &text, 10) : first;

		for (; first <= last && first < PINSTAGE_MAX_NODES; first++)
			add_node(set, first);
	}
	return text;
}

/* A kernel without NUMA has node 0. */
static struct node_set nodes_with_memory(void)
{
	struct node_set set;

	return read_set(NODES, "has_memory", "", &set) ? set : set_of_one(0);
}

static struct node_set usable_nodes(void)
{
	struct node_set usable = nodes_with_memory(), cpuset;

	if (read_set("/proc/thread-self", "status", "Mems_allowed_list:", &cpuset))
		intersect_sets(&usable, &cpuset);
	return usable;
}

int ps_node_of_pci(const char *address)
{
	char directory[64];
	uint64_t node;

	snprintf(directory, sizeof(directory), "/sys/bus/pci/devices/%s", address);
	if (!ps_sysfs_number(directory, "numa_node", "", 0, &node) || node >= PINSTAGE_MAX_NODES)
		return PS_NO_NODE;
	return (int)node;
}

int ps_node_check(uint32_t node)
{
	struct node_set with_memory = nodes_with_memory(), usable = usable_nodes();

	if (!has_node(&with_memory, node))
		return ps_fail(ENODEV,
			       "NUMA node %u does not exist or has no memory; use one that " NODES
			       "/has_memory lists",
			       node);
	if (!has_node(&usable, node))
		return ps_fail(ENODEV,
			       "NUMA node %u is outside the process's cpuset; use another, or "
			       "widen cpuset.mems",
			       node);
	return 0;
}

uint32_t ps_node_count(uint32_t *highest)
{
	struct node_set usable = usable_nodes();
	uint32_t count = 0;

	for (uint32_t node = 0; node < PINSTAGE_MAX_NODES; node++) {
		count += has_node(&usable, node);
		if (has_node(&usable, node))
			*highest = node;
	}
	return count;
}

static int sole_member(const struct node_set *set)
{
	int sole = PS_NO_NODE;

	for (int node = 0; node < PINSTAGE_MAX_NODES; node++) {
		if (has_node(set, node) && sole != PS_NO_NODE)
			return PS_NO_NODE;
		if (has_node(set, node))
			sole = node;
	}
	return sole;
}

int ps_node_sole(void)
{
	struct node_set with_memory = nodes_with_memory();

	return sole_member(&with_memory);
}

/* A node has no MemAvailable. The kernel keeps up to twice its part of min_free_kbytes there. */
static uint64_t available_on(int node)
{
	static const char *const kinds[] = { "MemFree", "Active(file)", "Inactive(file)",
					     "SReclaimable" };
	uint64_t sum = 0, reserve = 0, total = 0;
	char name[32], key[48];

	snprintf(name, sizeof(name), "node%d/meminfo", node);
	for (size_t i = 0; i < PS_COUNT(kinds); i++) {
		uint64_t kib = 0;

		snprintf(key, sizeof(key), "Node %d %s:", node, kinds[i]);
		ps_sysfs_number(NODES, name, key, 0, &kib);
		sum += kib;
	}
	ps_sysfs_number("/proc/sys/vm", "min_free_kbytes", "", 0, &reserve);
	snprintf(key, sizeof(key), "Node %d MemTotal:", node);
	if (ps_sysfs_number(NODES, name, key, 0, &total))
		reserve = reserve * total / (ps_memory_total() / PS_KIB);
	return (sum - ps_min(sum, 2 * reserve)) * PS_KIB;
}

/* A mapping that has no policy of its own follows the thread's. */
static bool read_binding(const void *address, struct node_set *nodes)
{
	int mode = MPOL_DEFAULT;

	if (address)
		get_mempolicy(&mode, nodes->words, MASK_BITS, (void *)address, MPOL_F_ADDR);
	if (mode == MPOL_DEFAULT)
		get_mempolicy(&mode, nodes->words, MASK_BITS, NULL, 0);
	return (mode & MODE_WITHOUT_FLAGS) == MPOL_BIND;
}

static struct node_set nodes_open_to(struct ps_placement placement)
{
	struct node_set open, bound;

	if (placement.policy == PINSTAGE_PLACEMENT_BIND)
		return set_of_one(placement.node);
	open = usable_nodes();
	if (placement.policy == PINSTAGE_PLACEMENT_NEAR && placement.node == PS_NO_NODE &&
	    read_binding(placement.mapping, &bound))
		intersect_sets(&open, &bound);
	return open;
}

uint64_t ps_node_available(struct ps_placement placement)
{
	struct node_set all = nodes_with_memory(), open;
	uint64_t sum = 0;

	if (sole_member(&all) != PS_NO_NODE)
		return UINT64_MAX;
	open = nodes_open_to(placement);
	if (memcmp(&open, &all, sizeof(all)) == 0)
		return UINT64_MAX;
	for (int node = 0; node < PINSTAGE_MAX_NODES; node++)
		sum += has_node(&open, node) ? available_on(node) : 0;
	return sum;
}

int ps_node_place(struct ps_placement placement, bool hugetlb, void *data, uint64_t bytes)
{
	bool interleave = placement.policy == PINSTAGE_PLACEMENT_INTERLEAVE;
	bool bind = placement.policy == PINSTAGE_PLACEMENT_BIND && hugetlb;
	struct node_set nodes;

	if (!interleave && placement.node == PS_NO_NODE)
		return 0;
	nodes = interleave ? usable_nodes() : set_of_one(placement.node);
	if (mbind(data, bytes,
		  interleave ? MPOL_INTERLEAVE
		  : bind     ? MPOL_BIND
			     : MPOL_PREFERRED,
		  nodes.words, MASK_BITS, 0) == 0)
		return 0;
	if (errno == EINVAL && !interleave && ps_node_check((uint32_t)placement.node))
		return -ENODEV;
	if (interleave)
		return ps_fail_errno(errno,
				     "cannot interleave memory over the NUMA nodes (allow mbind)");
	return ps_fail_errno(errno, "cannot place memory on NUMA node %d (allow mbind)",
			     placement.node);
}

int ps_node_gather(int node, void *data, uint64_t bytes)
{
	struct node_set nodes = set_of_one(node);

	if (mbind(data, bytes, MPOL_BIND, nodes.words, MASK_BITS, MPOL_MF_MOVE | MPOL_MF_STRICT))
		return ps_fail(ENOMEM,
			       "NUMA node %d cannot hold %s; ask for less, or only prefer the node",
			       node, PS_SIZE(bytes));
	return 0;
}

/* This avoids libnuma, which calls NUMA unavailable where a filter refuses get_mempolicy(). */
void ps_node_narrow(int node, cpu_set_t *cpus, unsigned int needed)
{
	struct node_set its_cpus;
	char name[32];
	cpu_set_t near;

	snprintf(name, sizeof(name), "node%d/cpulist", node);
	if (node == PS_NO_NODE || !read_set(NODES, name, "", &its_cpus))
		return;
	CPU_ZERO(&near);
	for (unsigned int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, cpus) && has_node(&its_cpus, cpu))
			CPU_SET(cpu, &near);
	if ((unsigned int)CPU_COUNT(&near) >= needed)
		*cpus = near;
}
