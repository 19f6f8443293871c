/* SPDX-License-Identifier: MIT */
/* What the doctor makes of made-up facts. Each test spoils a machine that has nothing to mend. */
#include "common/units.h"
#include "doctor/diagnose.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

static struct facts facts;
static struct findings findings;
static struct device_facts *const gpu = &facts.inventory.devices[0];
static const struct finding *const first = &findings.list[0];

static void make_healthy(void)
{
	facts.system = (struct pinstage_system_info){
		.memory_bytes = 128 * GIB, .available_bytes = 100 * GIB, .cpus = 32, .nodes = 2
	};
	facts.queue_bytes = 128 * MIB;
	facts.kernel = (struct kernel_facts){ .release = "6.8.0", .thp_mode = "madvise" };
	facts.probes = (struct probe_facts){ .memlock_soft = NO_LIMIT,
					     .memlock_hard = NO_LIMIT,
					     .online_cpus = 32 };
	*gpu = (struct device_facts){
		.info = { .backend = PINSTAGE_BACKEND_CUDA,
			  .name = "cuda:0",
			  .pci_address = "0000:3b:00.0" },
		.link = { 32, 32, 32, 16, 16, 16 },
	};
	facts.inventory.chosen = *gpu;
	facts.inventory.count = 1;
	facts.inventory.complete = true;
}

static const char *found(void)
{
	static char ids[256];

	diagnose(&facts, &findings);
	*ids = '\0';
	for (size_t i = 0; i < findings.count; i++) {
		const struct finding *finding = &findings.list[i];

		cr_assert(*finding->summary && *finding->cost && *finding->remedy);
		snprintf(ids + strlen(ids), sizeof(ids) - strlen(ids), "%s%s", i ? " " : "",
			 finding->id);
	}
	return ids;
}

static void expect(const char *expected)
{
	const char *ids = found();

	cr_assert_str_eq(ids, expected, "found '%s', and not '%s'", ids, expected);
}

TestSuite(diagnose, .init = make_healthy);

Test(diagnose, an_idle_or_unknown_link_is_no_finding)
{
	expect("");
	gpu->link.speed = 2.5;
	expect("");
	gpu->link = (struct link_facts){ .max_speed = 32, .max_width = 16 };
	expect("");
}

Test(diagnose, a_link_that_trained_narrow_is_told_from_a_narrow_slot)
{
	gpu->link.width = 8;
	expect("pcie-narrow");
	cr_assert_str_eq(first->subject, "cuda:0");
	cr_assert(strstr(first->summary, "8 of its 16") && strstr(first->remedy, "reseat"));
	gpu->link.slot_width = 8;
	expect("pcie-narrow");
	cr_assert(strstr(first->remedy, "move the card"));
}

Test(diagnose, a_slower_slot_is_found_and_a_faster_one_is_not)
{
	gpu->link.slot_speed = 16;
	expect("pcie-slow-slot");
	gpu->link.slot_speed = 64;
	expect("");
}

Test(diagnose, an_unknown_node_matters_only_among_several)
{
	gpu->info.numa_node = -1;
	expect("numa-node-unknown");
	cr_assert(strstr(first->remedy, "/sys/bus/pci/devices/0000:3b:00.0/numa_node"));
	facts.system.nodes = 1;
	expect("");
}

Test(diagnose, the_host_is_a_finding_unless_it_was_asked_for)
{
	facts.inventory.chosen.info.backend = PINSTAGE_BACKEND_HOST;
	expect("no-gpu");
	facts.inventory.complete = false;
	expect("");
}

Test(diagnose, the_sysctl_is_told_from_a_filter_and_both_can_be_found)
{
	facts.probes.uring = EPERM;
	expect("uring-refused");
	facts.kernel.uring_disabled = 2;
	expect("uring-disabled");
	facts.kernel.seccomp = true;
	expect("uring-disabled");
	facts.probes.uring_enter = EPERM;
	expect("uring-disabled uring-filtered");
	facts.kernel.uring_disabled = 0;
	expect("uring-filtered");
}

Test(diagnose, the_sysctl_is_not_blamed_by_a_process_that_it_exempts)
{
	facts.probes.uring = EPERM;
	facts.kernel.seccomp = true;
	facts.kernel.uring_disabled = 1;
	expect("uring-disabled");
	facts.probes.in_uring_group = true;
	expect("uring-filtered");
}

Test(diagnose, a_kernel_without_io_uring_is_told_from_a_filter_that_pretends_so)
{
	facts.probes.uring = ENOSYS;
	expect("uring-unsupported");
	facts.kernel.seccomp = true;
	snprintf(facts.kernel.release, sizeof(facts.kernel.release), "5.15.0-91-generic");
	expect("uring-filtered");
	snprintf(facts.kernel.release, sizeof(facts.kernel.release), "5.4.0-150-generic");
	expect("uring-unsupported");
}

Test(diagnose, a_low_limit_counts_only_if_locking_fails_and_the_remedy_fits_the_hard_limit)
{
	facts.probes.memlock_soft = 8 * MIB;
	expect("");
	facts.probes.mlock = ENOMEM;
	facts.kernel.cap_ipc_lock = true;
	expect("memlock-low");
	cr_assert_str_eq(first->remedy, "ulimit -l unlimited");
	facts.probes.memlock_hard = GIB;
	expect("memlock-low");
	cr_assert_str_eq(first->remedy, "ulimit -l 1048576");
	facts.probes.memlock_hard = 8 * MIB;
	expect("memlock-low");
	cr_assert(strstr(first->remedy, "prlimit"));
}

Test(diagnose, a_refused_mbind_is_a_warning_only_among_several_nodes)
{
	facts.probes.mbind = EPERM;
	expect("mbind-refused");
	cr_assert(first->warning);
	facts.system.nodes = 1;
	expect("mbind-refused");
	cr_assert_not(first->warning);
	facts.probes.mbind = ENOSYS;
	expect("");
}

Test(diagnose, huge_pages_that_are_off_or_spent_are_found_and_an_empty_pool_is_not)
{
	facts.kernel.pools[facts.kernel.pool_count++].page_bytes = 2 * MIB;
	expect("");
	facts.kernel.pools[0].total_pages = 4;
	expect("hugetlb-spent");
	cr_assert(strstr(first->remedy, "hugepages-2048kB/nr_hugepages"));
	facts.kernel.pools[0].free_pages = 1;
	facts.kernel.thp_withheld = true;
	expect("thp-off");
	cr_assert(strstr(first->remedy, "PR_SET_THP_DISABLE"));
	snprintf(facts.kernel.thp_mode, sizeof(facts.kernel.thp_mode), "never");
	expect("thp-off");
	cr_assert(strstr(first->remedy, "echo madvise"));
}

Test(diagnose, memory_high_counts_where_it_binds)
{
	facts.system.cgroup_high_bytes = 256 * GIB;
	expect("");
	facts.system.cgroup_high_bytes = 4 * GIB;
	expect("cgroup-memory");
}

Test(diagnose, limits_count_only_where_they_bind)
{
	facts.system.cgroup_memory_bytes = 256 * GIB;
	facts.system.cgroup_cpus = facts.system.cpus = 16;
	expect("");
	facts.system.cgroup_memory_bytes = 4 * GIB;
	facts.system.cgroup_cpus = facts.system.cpus = 4;
	expect("cgroup-memory cgroup-cpus");
	facts.system.available_bytes = 100 * MIB;
	facts.system.cpus = 2;
	expect("memory-low cgroup-memory cpu-affinity");
}

Test(diagnose, a_disk_without_direct_io_is_a_warning_and_memory_is_a_note)
{
	facts.path = (struct path_facts){ "/data", PATH_DIRECTORY, .direct = DIRECT_REFUSED };
	expect("direct-refused");
	cr_assert(first->warning);
	facts.path.in_memory = true;
	expect("path-in-memory");
	cr_assert_not(first->warning);
}

Test(diagnose, the_most_devices_with_the_most_findings_fit)
{
	gpu->link = (struct link_facts){ 8, 32, 8, 4, 16, 4 };
	gpu->info.numa_node = -1;
	while (facts.inventory.count < MAX_DEVICES)
		facts.inventory.devices[facts.inventory.count++] = *gpu;
	diagnose(&facts, &findings);
	cr_assert_eq(findings.count, (size_t)3 * MAX_DEVICES);
}
