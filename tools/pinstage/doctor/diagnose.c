/* SPDX-License-Identifier: MIT */
#include "doctor/diagnose.h"

#include "common/units.h"
#include "doctor/probe.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* A queue starts no more lanes than this unless it is told to. */
#define USEFUL_DESCRIPTORS 1024
#define USEFUL_CPUS 16

/* An idle GPU lowers its link's speed, so the speed of the moment proves nothing. */
static void diagnose_link(const struct device_facts *device, struct findings *findings)
{
	const struct link_facts *link = &device->link;

	if (link->width && link->width < link->max_width) {
		struct finding *finding = add_finding(
			findings, FINDING_PCIE_NARROW, device->info.name,
			"its PCIe link has %u of its %u lanes", link->width, link->max_width);

		if (!link->slot_width || link->slot_width > link->width)
			set_remedy(finding,
				   "if 'lspci -vv -s %s' shows the same under load, reseat the "
				   "card and check how the firmware shares out the slot's lanes",
				   device->info.pci_address);
	}
	if (link->slot_speed > 0 && link->slot_speed < link->max_speed)
		add_finding(findings, FINDING_PCIE_SLOW_SLOT, device->info.name,
			    "it can signal at %g GT/s, and its slot at only %g", link->max_speed,
			    link->slot_speed);
}

static void diagnose_device(const struct facts *facts, const struct device_facts *device,
			    struct findings *findings)
{
	const struct pinstage_device_info *info = &device->info;

	if (*device->error) {
		add_finding(findings, FINDING_DEVICE_UNUSABLE, info->name, "%s", device->error);
		return;
	}
	diagnose_link(device, findings);
	if (*info->pci_address && info->numa_node < 0 && facts->system.nodes > 1)
		set_remedy(add_finding(findings, FINDING_NUMA_NODE_UNKNOWN, info->name,
				       "the firmware does not say which NUMA node it is on"),
			   "update the firmware, or as root: "
			   "echo NODE >/sys/bus/pci/devices/%s/numa_node",
			   info->pci_address);
}

static void diagnose_inventory(const struct facts *facts, struct findings *findings)
{
	const struct inventory *inventory = &facts->inventory;

	if (inventory->complete && inventory->chosen.info.backend == PINSTAGE_BACKEND_HOST)
		add_finding(findings, FINDING_NO_GPU, NULL, "neither CUDA nor OpenCL shows a GPU");
	if (inventory->nvidia_icd == ICD_UNLISTED)
		add_finding(findings, FINDING_NVIDIA_ICD_UNLISTED, NULL,
			    "NVIDIA's OpenCL driver is installed, but no .icd file names it");
	for (size_t i = 0; i < inventory->count; i++)
		diagnose_device(facts, &inventory->devices[i], findings);
}

/* Returns whether the result is one that seccomp filters answer with. */
static bool looks_filtered(const struct facts *facts, int result)
{
	return facts->kernel.seccomp &&
	       (result == EPERM || result == EACCES || result == ENOSYS || result == PROBE_KILLED);
}

static void note_if_fatal(struct finding *finding, int result)
{
	if (result == PROBE_KILLED)
		finding->cost = "a process that makes the call is killed, and pinstage makes it";
}

static bool sysctl_forbids_uring(const struct facts *facts)
{
	bool exempt = facts->kernel.cap_sys_admin || facts->probes.in_uring_group;

	return facts->kernel.uring_disabled > 1 || (facts->kernel.uring_disabled == 1 && !exempt);
}

/* The sysctl and a filter can both be in the way, and then both have to be mended. */
static void diagnose_uring(const struct facts *facts, struct findings *findings)
{
	const char *release = facts->kernel.release;
	int result = facts->probes.uring;
	bool disabled = sysctl_forbids_uring(facts);
	bool filtered = looks_filtered(facts, result) &&
			(!disabled || result != EPERM || facts->probes.uring_enter);

	if (!result)
		return;
	if ((*release && strverscmp(release, "5.6") < 0) || (result == ENOSYS && !filtered)) {
		add_finding(findings, FINDING_URING_UNSUPPORTED, NULL,
			    "Linux %s has no io_uring that can read files", release);
		return;
	}
	if (disabled)
		add_finding(findings, FINDING_URING_DISABLED, NULL,
			    "io_uring is refused, as kernel.io_uring_disabled is %" PRId64,
			    facts->kernel.uring_disabled);
	if (filtered)
		note_if_fatal(add_finding(findings, FINDING_URING_FILTERED, NULL,
					  "io_uring is refused under a seccomp filter (%s)",
					  probe_error(result)),
			      result);
	if (!disabled && !filtered)
		add_finding(findings, FINDING_URING_REFUSED, NULL, "io_uring is refused (%s)",
			    probe_error(result));
}

/* The probe decides: CAP_IPC_LOCK lifts the limit, but not if it is a user namespace's. */
static void diagnose_locking(const struct facts *facts, struct findings *findings)
{
	const struct probe_facts *probes = &facts->probes;
	struct finding *finding;

	if (!probes->mlock)
		return;
	if (probes->memlock_soft >= facts->queue_bytes) {
		add_finding(findings, FINDING_MLOCK_REFUSED, NULL,
			    "mlock is refused within its limit (%s)", probe_error(probes->mlock));
		return;
	}
	finding = add_finding(findings, FINDING_MEMLOCK_LOW, NULL,
			      "RLIMIT_MEMLOCK is %s, and a queue locks up to %s",
			      SIZE(probes->memlock_soft), SIZE(facts->queue_bytes));
	if (probes->memlock_hard == NO_LIMIT)
		set_remedy(finding, "ulimit -l unlimited");
	else if (probes->memlock_hard >= facts->queue_bytes)
		set_remedy(finding, "ulimit -l %" PRIu64, probes->memlock_hard / 1024);
}

static void diagnose_placement(const struct facts *facts, struct findings *findings)
{
	int result = facts->probes.mbind;
	struct finding *finding;

	/* A kernel without NUMA has nothing to place. */
	if (!result || (result == ENOSYS && !facts->kernel.seccomp))
		return;
	finding = add_finding(findings, FINDING_MBIND_REFUSED, NULL, "mbind is refused (%s)",
			      probe_error(result));
	if (facts->system.nodes <= 1 && result != PROBE_KILLED) {
		finding->warning = false;
		finding->cost = "nothing here, as there is one NUMA node";
	}
	note_if_fatal(finding, result);
}

static void diagnose_transparent_pages(const struct kernel_facts *kernel, struct findings *findings)
{
	struct finding *finding;

	if (strcmp(kernel->thp_mode, "never") == 0) {
		add_finding(findings, FINDING_THP_OFF, NULL, "transparent huge pages are off");
	} else if (kernel->thp_withheld) {
		finding = add_finding(findings, FINDING_THP_OFF, NULL,
				      "transparent huge pages are off for this process");
		set_remedy(finding, "start it from a parent that has not set PR_SET_THP_DISABLE; "
				    "'grep THP_enabled /proc/PID/status' tells");
		finding->container_remedy = NULL;
	} else if (!*kernel->thp_mode) {
		finding = add_finding(findings, FINDING_THP_OFF, NULL,
				      "the kernel shows no transparent huge pages");
		set_remedy(finding, "mount /sys, or boot with CONFIG_TRANSPARENT_HUGEPAGE=y");
	}
}

/* An empty pool is the default, and nobody's mistake. */
static void diagnose_pool(const struct hugetlb_pool *pool, struct findings *findings)
{
	if (pool->total_pages && !pool->free_pages)
		set_remedy(add_finding(findings, FINDING_HUGETLB_SPENT, NULL,
				       "all %" PRIu64 " hugetlb pages of %s are taken",
				       pool->total_pages, SIZE(pool->page_bytes)),
			   "as root: echo PAGES >/sys/kernel/mm/hugepages/hugepages-%" PRIu64
			   "kB/nr_hugepages",
			   pool->page_bytes / 1024);
}

static void diagnose_limits(const struct facts *facts, struct findings *findings)
{
	const struct pinstage_system_info *system = &facts->system;
	unsigned int online = facts->probes.online_cpus;

	if (*facts->queue_error)
		add_finding(findings, FINDING_QUEUE_REFUSED, NULL, "no queue can be made: %s",
			    facts->queue_error);
	if (system->available_bytes < facts->queue_bytes)
		add_finding(findings, FINDING_MEMORY_LOW, NULL,
			    "%s of memory is available, and a queue pins up to %s",
			    SIZE(system->available_bytes), SIZE(facts->queue_bytes));
	if (system->cgroup_high_bytes && system->cgroup_high_bytes < system->memory_bytes &&
	    (!system->cgroup_memory_bytes ||
	     system->cgroup_high_bytes < system->cgroup_memory_bytes))
		add_finding(findings, FINDING_CGROUP_MEMORY, NULL,
			    "a cgroup's memory.high allows %s of the machine's %s",
			    SIZE(system->cgroup_high_bytes), SIZE(system->memory_bytes));
	else if (system->cgroup_memory_bytes && system->cgroup_memory_bytes < system->memory_bytes)
		add_finding(findings, FINDING_CGROUP_MEMORY, NULL,
			    "a cgroup allows %s of the machine's %s",
			    SIZE(system->cgroup_memory_bytes), SIZE(system->memory_bytes));
	if (system->cpus >= smaller(online, USEFUL_CPUS))
		return;
	if (system->cgroup_cpus == system->cpus)
		add_finding(findings, FINDING_CGROUP_CPUS, NULL,
			    "a cgroup's quota allows %u of the machine's %u CPUs", system->cpus,
			    online);
	else
		add_finding(findings, FINDING_CPU_AFFINITY, NULL,
			    "the process may run on %u of the machine's %u CPUs", system->cpus,
			    online);
}

static void diagnose_path(const struct path_facts *path, struct findings *findings)
{
	const char *name = path->name;

	if (path->errnum == ENOENT || path->errnum == ENOTDIR)
		add_finding(findings, FINDING_PATH_MISSING, name, "%s", path->reason);
	else if (path->errnum)
		add_finding(findings, FINDING_PATH_UNREADABLE, name, "%s", path->reason);
	else if (path->kind == PATH_SEQUENTIAL)
		add_finding(findings, FINDING_PATH_SEQUENTIAL, name, "%s", path->reason);
	else if (path->in_memory)
		add_finding(findings, FINDING_PATH_IN_MEMORY, name,
			    "its filesystem is in memory, and has no direct I/O");
	else if (path->direct == DIRECT_REFUSED)
		add_finding(findings, FINDING_DIRECT_REFUSED, name, "no direct I/O: %s",
			    path->reason);
	else if (path->direct == DIRECT_UNTESTED)
		add_finding(findings, FINDING_DIRECT_UNTESTED, name, "direct I/O was not tried: %s",
			    path->reason);
}

static void diagnose_url(const struct path_facts *path, struct findings *findings)
{
	const struct url_facts *url = &path->url;
	bool distant = url->info.flags & PINSTAGE_URL_DISTANT;

	if (path->errnum)
		add_finding(findings, FINDING_URL_UNREADABLE, NULL, "%s", path->reason);
	if (url->info.flags & PINSTAGE_URL_STREAMED)
		add_finding(findings, FINDING_URL_STREAMED, path->name,
			    "its server sends no ranges, or does not tell versions apart");
	if (distant && !(url->info.flags & PINSTAGE_URL_CACHED))
		add_finding(findings, FINDING_URL_DISTANT, path->name,
			    "its server takes %.1f ms to answer",
			    (double)url->info.latency_ns / 1e6);
	if (distant && url->descriptor_limit < USEFUL_DESCRIPTORS)
		add_finding(findings, FINDING_URL_DESCRIPTORS, NULL,
			    "the process may have %u descriptors",
			    (unsigned int)url->descriptor_limit);
}

void diagnose(const struct facts *facts, struct findings *findings)
{
	findings->count = 0;
	diagnose_inventory(facts, findings);
	diagnose_uring(facts, findings);
	diagnose_locking(facts, findings);
	diagnose_placement(facts, findings);
	diagnose_transparent_pages(&facts->kernel, findings);
	for (size_t i = 0; i < facts->kernel.pool_count; i++)
		diagnose_pool(&facts->kernel.pools[i], findings);
	diagnose_limits(facts, findings);
	if (facts->path.is_url)
		diagnose_url(&facts->path, findings);
	else if (facts->path.name)
		diagnose_path(&facts->path, findings);
}
