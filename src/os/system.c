/* SPDX-License-Identifier: MIT */
#include "base/sized.h"
#include "os/limits.h"
#include "os/memory_budget.h"

#include <pinstage/system.h>

int pinstage_system_query(struct pinstage_system_info *info)
{
	uint64_t memory_limit = ps_cgroup_memory_limit(""), quota = ps_cpu_quota("");
	uint64_t high = ps_cgroup_memory_high("");
	struct pinstage_system_info ours = {
		.memory_bytes = ps_memory_total(),
		.available_bytes = ps_memory_budget(PS_ANYWHERE),
		.cgroup_memory_bytes = memory_limit == UINT64_MAX ? 0 : memory_limit,
		.cgroup_cpus = quota > UINT32_MAX ? 0 : (uint32_t)quota,
		.cpus = ps_cpus_usable(),
		.cgroup_high_bytes = high == UINT64_MAX ? 0 : high,
	};

	ours.nodes = ps_node_count(&ours.highest_node);
	return ps_sized_export(info, &ours, PS_SIZED(system_info));
}
