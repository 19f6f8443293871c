/* SPDX-License-Identifier: MIT */
#include "common/printable.h"
#include "common/units.h"
#include "doctor/print.h"
#include "doctor/probe.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BOLD "1"
#define YELLOW "1;33"
#define CYAN "1;36"

static bool wants_colour(void)
{
	const char *no_colour = getenv("NO_COLOR");
	const char *terminal = getenv("TERM");

	return isatty(STDOUT_FILENO) && !(no_colour && *no_colour) && terminal &&
	       strcmp(terminal, "dumb") != 0;
}

/*
 * Prints a label and a line of text. Every name from the system goes through here, to be escaped.
 */
__attribute__((format(printf, 3, 4))) static void print_row(const char *colour, const char *label,
							    const char *format, ...)
{
	char line[2 * PATH_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	if (colour && wants_colour())
		printf("\033[%sm%-12s\033[0m %s\n", colour, label, make_printable(line));
	else
		printf("%-12s %s\n", label, make_printable(line));
}

#define fact(...) print_row(BOLD, __VA_ARGS__)
#define detail(...) print_row(NULL, "", __VA_ARGS__)

static void print_link(const struct link_facts *link)
{
	char slot[64] = "";

	if (link->slot_width)
		snprintf(slot, sizeof(slot), ", its slot %g GT/s x%u", link->slot_speed,
			 link->slot_width);
	if (link->speed <= 0 || !link->width)
		detail("the kernel does not show its PCIe link");
	else
		detail("PCIe %g GT/s x%u now; the device can do %g GT/s x%u%s", link->speed,
		       link->width, link->max_speed, link->max_width, slot);
}

static void print_device(const struct device_facts *device)
{
	const struct pinstage_device_info *info = &device->info;

	if (*device->error) {
		fact(info->name, "cannot be opened");
		return;
	}
	fact(info->name, "%s, %s", info->model, SIZE(info->memory_bytes));
	if (!*info->pci_address)
		return;
	if (info->numa_node < 0)
		detail("at %s, NUMA node unknown", info->pci_address);
	else
		detail("at %s, NUMA node %d", info->pci_address, info->numa_node);
	print_link(&device->link);
}

static void print_inventory(const struct inventory *inventory)
{
	for (size_t i = 0; i < inventory->count; i++)
		print_device(&inventory->devices[i]);
	if (!inventory->complete)
		return;
	if (!inventory->cuda.devices)
		fact("cuda", "%s", inventory->cuda.reason);
	if (!inventory->opencl.devices)
		fact("opencl", "%s", inventory->opencl.reason);
	fact("auto", "%s",
	     *inventory->chosen.error ? "cannot be opened" : inventory->chosen.info.name);
}

static struct size_text limit_text(uint64_t bytes)
{
	return bytes == NO_LIMIT ? (struct size_text){ "unlimited" } : size_text(bytes);
}

static void print_probe(const char *name, int result)
{
	if (result)
		fact(name, "refused (%s)", probe_error(result));
	else
		fact(name, "works");
}

static void print_kernel(const struct kernel_facts *kernel, const struct probe_facts *probes,
			 uint64_t queue_bytes)
{
	fact("kernel", "Linux %s%s%s", kernel->release,
	     kernel->virtual_machine ? ", in a virtual machine" : "",
	     kernel->seccomp ? ", under a seccomp filter" : "");
	print_probe("io_uring", probes->uring);
	print_probe("mbind", probes->mbind);
	print_probe("mlock", probes->mlock);
	detail("tried with a queue's %s; limit %s, hard limit %s, %s CAP_IPC_LOCK",
	       SIZE(queue_bytes), limit_text(probes->memlock_soft).text,
	       limit_text(probes->memlock_hard).text, kernel->cap_ipc_lock ? "with" : "without");
	fact("huge pages", "transparent: %s%s", *kernel->thp_mode ? kernel->thp_mode : "none",
	     kernel->thp_withheld ? ", but off for this process" : "");
	for (size_t i = 0; i < kernel->pool_count; i++)
		detail("hugetlb of %s: %" PRIu64 " free of %" PRIu64,
		       SIZE(kernel->pools[i].page_bytes), kernel->pools[i].free_pages,
		       kernel->pools[i].total_pages);
}

static void print_limits(const struct pinstage_system_info *system, unsigned int online_cpus)
{
	fact("memory", "%s available of %s, on %u NUMA node%s", SIZE(system->available_bytes),
	     SIZE(system->memory_bytes), system->nodes, system->nodes == 1 ? "" : "s");
	if (system->cgroup_memory_bytes)
		detail("a cgroup allows %s", SIZE(system->cgroup_memory_bytes));
	if (system->cgroup_high_bytes)
		detail("a cgroup throttles above %s (memory.high)",
		       SIZE(system->cgroup_high_bytes));
	fact("CPUs", "%u usable of %u", system->cpus, online_cpus);
	if (system->cgroup_cpus)
		detail("a cgroup's quota allows %u", system->cgroup_cpus);
}

static void print_url(const struct url_facts *url)
{
	uint64_t flags = url->info.flags;

	if (flags & PINSTAGE_URL_LOCAL) {
		detail("%s, in the hub's local cache", SIZE(url->info.bytes));
		return;
	}
	detail("%s from %s, which answers in %.1f ms", SIZE(url->info.bytes), url->info.server,
	       (double)url->info.latency_ns / 1e6);
	detail("%s, %s credentials, %s",
	       flags & PINSTAGE_URL_STREAMED ? "in one stream" : "in ranges",
	       flags & PINSTAGE_URL_AUTHORIZED ? "with" : "without",
	       flags & PINSTAGE_URL_CACHED ? "through the cache on disk" : "with no cache on disk");
	detail("'pinstage bench' measures a file's speed, and says what limits it");
}

static void print_path(const struct path_facts *path)
{
	static const char *const kinds[] = {
		[PATH_FILE] = "a file",
		[PATH_DIRECTORY] = "a directory",
		[PATH_BLOCK_DEVICE] = "a block device",
		[PATH_SEQUENTIAL] = "a sequential file",
	};

	fact("path", "%s", path->name);
	if (path->kind != PATH_UNKNOWN)
		detail("%s%s%s", kinds[path->kind], *path->filesystem ? " on " : "",
		       path->filesystem);
	if (path->url.answered)
		print_url(&path->url);
	if (path->is_url)
		return;
	if (path->direct == DIRECT_WORKS)
		detail("direct I/O works");
	else
		detail("%s: %s",
		       path->direct == DIRECT_REFUSED ? "no direct I/O"
						      : "direct I/O was not tried",
		       path->reason);
}

void print_facts(const struct facts *facts)
{
	print_inventory(&facts->inventory);
	print_kernel(&facts->kernel, &facts->probes, facts->queue_bytes);
	print_limits(&facts->system, facts->probes.online_cpus);
	if (facts->path.name)
		print_path(&facts->path);
	putchar('\n');
}

void print_findings(const struct findings *findings)
{
	for (size_t i = 0; i < findings->count; i++) {
		const struct finding *finding = &findings->list[i];

		if (i)
			putchar('\n');
		print_row(finding->warning ? YELLOW : CYAN, severity_name(finding), "%s%s%s [%s]",
			  finding->subject ? finding->subject : "", finding->subject ? ": " : "",
			  finding->summary, finding->id);
		print_row(NULL, "  cost", "%s", finding->cost);
		print_row(NULL, "  remedy", "%s", finding->remedy);
		if (finding->container_remedy)
			print_row(NULL, "  container", "%s", finding->container_remedy);
	}
}

void print_finding_counts(const struct findings *findings)
{
	size_t warnings = 0, notes;

	for (size_t i = 0; i < findings->count; i++)
		warnings += findings->list[i].warning;
	notes = findings->count - warnings;
	if (findings->count)
		printf("\n%zu warning%s, %zu note%s\n", warnings, warnings == 1 ? "" : "s", notes,
		       notes == 1 ? "" : "s");
	else
		puts("nothing to mend");
}
