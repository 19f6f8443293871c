/* SPDX-License-Identifier: MIT */
#include "common/report.h"
#include "doctor/print.h"
#include "doctor/probe.h"

/* Every key but a URL's is always there. What is unknown, unlimited or beside the point is null. */

static json_t *optional_text(const char *text)
{
	return text && *text ? text_json(text) : json_null();
}

static json_t *integer_if(bool known, uint64_t value)
{
	return known ? json_integer((json_int_t)value) : json_null();
}

static json_t *speed_json(double speed)
{
	return speed > 0 ? json_real(speed) : json_null();
}

static json_t *error_json(int result)
{
	return optional_text(result ? probe_error(result) : NULL);
}

/* Takes over the array and the element, and returns NULL if either is NULL. */
static json_t *append_element(json_t *array, json_t *element)
{
	if (json_array_append_new(array, element) == 0)
		return array;
	json_decref(array);
	return NULL;
}

/* clang-format off */
static json_t *link_json(const struct link_facts *link)
{
	if (link->max_speed <= 0 && !link->max_width)
		return json_null();
	return json_pack("{so so so so so so}",
		"gt_per_second", speed_json(link->speed),
		"max_gt_per_second", speed_json(link->max_speed),
		"slot_gt_per_second", speed_json(link->slot_speed),
		"width", integer_if(link->width, link->width),
		"max_width", integer_if(link->max_width, link->max_width),
		"slot_width", integer_if(link->slot_width, link->slot_width));
}

static json_t *device_json(const struct device_facts *device)
{
	const struct pinstage_device_info *info = &device->info;
	bool open = !*device->error;

	return json_pack("{so so so so so so so so}",
		"name", text_json(info->name),
		"error", optional_text(device->error),
		"model", optional_text(info->model),
		"memory_bytes", integer_if(open, info->memory_bytes),
		"max_buffer_bytes", integer_if(open, info->max_buffer_bytes),
		"pci_address", optional_text(info->pci_address),
		"numa_node", integer_if(open && info->numa_node >= 0, (uint64_t)info->numa_node),
		"link", link_json(&device->link));
}

static json_t *backends_json(const struct inventory *inventory)
{
	static const char *const icd_states[] = {
		[ICD_ABSENT] = "absent", [ICD_UNLISTED] = "unlisted", [ICD_LISTED] = "listed",
	};

	if (!inventory->complete)
		return json_null();
	return json_pack("{s{si so} s{si so ss}}",
		"cuda",
			"devices", (int)inventory->cuda.devices,
			"error", optional_text(inventory->cuda.reason),
		"opencl",
			"devices", (int)inventory->opencl.devices,
			"error", optional_text(inventory->opencl.reason),
			"nvidia_icd", icd_states[inventory->nvidia_icd]);
}

static json_t *kernel_json(const struct kernel_facts *kernel)
{
	return json_pack("{so sb sb}",
		"release", optional_text(kernel->release),
		"virtual_machine", kernel->virtual_machine,
		"seccomp", kernel->seccomp);
}

static json_t *uring_json(const struct facts *facts)
{
	int64_t disabled = facts->kernel.uring_disabled;

	return json_pack("{sb so so}",
		"works", !facts->probes.uring,
		"error", error_json(facts->probes.uring),
		"disabled_sysctl", integer_if(disabled >= 0, (uint64_t)disabled));
}

static json_t *mlock_json(const struct facts *facts)
{
	const struct probe_facts *probes = &facts->probes;

	return json_pack("{sb so sI so so sb}",
		"works", !probes->mlock,
		"error", error_json(probes->mlock),
		"queue_bytes", (json_int_t)facts->queue_bytes,
		"limit_bytes", integer_if(probes->memlock_soft <= INT64_MAX, probes->memlock_soft),
		"hard_limit_bytes",
			integer_if(probes->memlock_hard <= INT64_MAX, probes->memlock_hard),
		"cap_ipc_lock", facts->kernel.cap_ipc_lock);
}

static json_t *huge_pages_json(const struct kernel_facts *kernel)
{
	json_t *pools = json_array();

	for (size_t i = 0; i < kernel->pool_count; i++)
		pools = append_element(pools, json_pack("{sI sI sI}",
			"page_bytes", (json_int_t)kernel->pools[i].page_bytes,
			"total_pages", (json_int_t)kernel->pools[i].total_pages,
			"free_pages", (json_int_t)kernel->pools[i].free_pages));
	return json_pack("{so so}",
		"transparent", optional_text(kernel->thp_withheld ? "never" : kernel->thp_mode),
		"hugetlb", pools);
}

static json_t *memory_json(const struct pinstage_system_info *system)
{
	return json_pack("{sI sI so so si}",
		"total_bytes", (json_int_t)system->memory_bytes,
		"available_bytes", (json_int_t)system->available_bytes,
		"cgroup_limit_bytes",
			integer_if(system->cgroup_memory_bytes, system->cgroup_memory_bytes),
		"cgroup_high_bytes", integer_if(system->cgroup_high_bytes, system->cgroup_high_bytes),
		"numa_nodes", (int)system->nodes);
}

static json_t *cpus_json(const struct facts *facts)
{
	return json_pack("{si si so}",
		"online", (int)facts->probes.online_cpus,
		"usable", (int)facts->system.cpus,
		"cgroup_limit", integer_if(facts->system.cgroup_cpus, facts->system.cgroup_cpus));
}

static json_t *url_json(const struct url_facts *url)
{
	uint64_t flags = url->info.flags;

	if (!url->answered)
		return json_null();
	return json_pack("{so sI sf sb sb sb sb}",
		"server", optional_text(url->info.server),
		"bytes", (json_int_t)url->info.bytes,
		"latency_seconds", (double)url->info.latency_ns / 1e9,
		"streamed", (flags & PINSTAGE_URL_STREAMED) != 0,
		"authorized", (flags & PINSTAGE_URL_AUTHORIZED) != 0,
		"cached", (flags & PINSTAGE_URL_CACHED) != 0,
		"local", (flags & PINSTAGE_URL_LOCAL) != 0);
}

static json_t *path_json(const struct path_facts *path)
{
	static const char *const kinds[] = {
		[PATH_FILE] = "file", [PATH_DIRECTORY] = "directory",
		[PATH_BLOCK_DEVICE] = "block-device", [PATH_SEQUENTIAL] = "sequential",
	};

	if (!path->name)
		return json_null();
	return json_pack("{so so* so so s{so so}}",
		"name", text_json(path->name),
		"url", path->is_url ? url_json(&path->url) : NULL,
		"kind", optional_text(kinds[path->kind]),
		"filesystem", optional_text(path->filesystem),
		"direct_io",
			"works", path->direct == DIRECT_UNTESTED ?
				json_null() : json_boolean(path->direct == DIRECT_WORKS),
			"error", optional_text(path->reason));
}

static json_t *finding_json(const struct finding *finding)
{
	return json_pack("{ss ss so so ss so so}",
		"id", finding->id,
		"severity", severity_name(finding),
		"subject", optional_text(finding->subject),
		"summary", text_json(finding->summary),
		"cost", finding->cost,
		"remedy", text_json(finding->remedy),
		"container_remedy", optional_text(finding->container_remedy));
}

json_t *doctor_json(const struct facts *facts, const struct findings *findings)
{
	const struct inventory *inventory = &facts->inventory;
	json_t *devices = json_array(), *found = json_array();

	for (size_t i = 0; i < inventory->count; i++)
		devices = append_element(devices, device_json(&inventory->devices[i]));
	for (size_t i = 0; i < findings->count; i++)
		found = append_element(found, finding_json(&findings->list[i]));
	return json_pack("{ss so so so so so s{sb so} so so so so so so}",
		"version", pinstage_version(),
		"device", optional_text(*inventory->chosen.error ? NULL : inventory->chosen.info.name),
		"devices", devices,
		"backends", backends_json(inventory),
		"kernel", kernel_json(&facts->kernel),
		"io_uring", uring_json(facts),
		"mbind",
			"works", !facts->probes.mbind,
			"error", error_json(facts->probes.mbind),
		"mlock", mlock_json(facts),
		"huge_pages", huge_pages_json(&facts->kernel),
		"memory", memory_json(&facts->system),
		"cpus", cpus_json(facts),
		"path", path_json(&facts->path),
		"findings", found);
}
/* clang-format on */
