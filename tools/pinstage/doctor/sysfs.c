/* SPDX-License-Identifier: MIT */
#include "doctor/sysfs.h"

#include "common/system/kernel_files.h"
#include "common/units.h"

#include <dirent.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define THP "sys/kernel/mm/transparent_hugepage"

/* A link that is down has 0 lanes, and one that cannot be read has more than this. */
#define WIDEST_LINK 32

/* Reads the word in brackets, as in "always [madvise] never", or an empty one if there is none. */
static void read_choice(const char *root, const char *name, char *choice, size_t size)
{
	struct line line = read_line(root, name, "");
	const char *bracket = strchr(line.text, '[');
	const char *word = bracket ? bracket + 1 : "";

	snprintf(choice, size, "%.*s", (int)strcspn(word, "]"), word);
}

static void read_thp(const char *root, struct kernel_facts *kernel)
{
	char name[128];

	/* Since Linux 6.8 each size has a setting of its own, which can defer to the common one. */
	snprintf(name, sizeof(name), THP "/hugepages-%" PRId64 "kB/enabled",
		 read_number(root, THP "/hpage_pmd_size", "") / 1024);
	read_choice(root, name, kernel->thp_mode, sizeof(kernel->thp_mode));
	if (!*kernel->thp_mode || strcmp(kernel->thp_mode, "inherit") == 0)
		read_choice(root, THP "/enabled", kernel->thp_mode, sizeof(kernel->thp_mode));
	kernel->thp_withheld =
		*kernel->thp_mode && read_number(root, "proc/self/status", "THP_enabled:") == 0;
}

static uint64_t read_pages(const char *pools, const char *pool, const char *counter)
{
	char name[2 * NAME_MAX];
	int64_t pages;

	snprintf(name, sizeof(name), "%s/%s_hugepages", pool, counter);
	pages = read_number(pools, name, "");
	return pages < 0 ? 0 : (uint64_t)pages;
}

static int is_pool(const struct dirent *entry)
{
	return fnmatch("hugepages-[0-9]*kB", entry->d_name, 0) == 0;
}

static void read_hugetlb(const char *root, struct kernel_facts *kernel)
{
	struct dirent **entries = NULL;
	char pools[PATH_MAX];
	int count;

	snprintf(pools, sizeof(pools), "%s/sys/kernel/mm/hugepages", root);
	count = scandir(pools, &entries, is_pool, versionsort);
	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name;
		uint64_t unused = read_pages(pools, name, "free");

		if (kernel->pool_count < MAX_HUGETLB_POOLS)
			kernel->pools[kernel->pool_count++] = (struct hugetlb_pool){
				.page_bytes = strtoull(strchr(name, '-') + 1, NULL, 10) * 1024,
				.total_pages = read_pages(pools, name, "nr"),
				.free_pages =
					unused - smaller(unused, read_pages(pools, name, "resv")),
			};
		free(entries[i]);
	}
	free(entries);
}

struct kernel_facts read_kernel(const char *root)
{
	struct line release = read_line(root, "proc/sys/kernel/osrelease", "");
	struct line flags = read_line(root, "proc/cpuinfo", "flags");
	struct line effective = read_line(root, "proc/self/status", "CapEff:");
	uint64_t capabilities = strtoull(effective.text, NULL, 16);
	struct kernel_facts kernel = {
		.virtual_machine = strstr(flags.text, " hypervisor") != NULL,
		.seccomp = read_number(root, "proc/self/status", "Seccomp:") > 0,
		.cap_ipc_lock = capabilities >> CAP_IPC_LOCK & 1,
		.cap_sys_admin = capabilities >> CAP_SYS_ADMIN & 1,
		.uring_disabled = read_number(root, "proc/sys/kernel/io_uring_disabled", ""),
		.uring_group = read_number(root, "proc/sys/kernel/io_uring_group", ""),
	};

	snprintf(kernel.release, sizeof(kernel.release), "%.*s", (int)sizeof(kernel.release) - 1,
		 release.text);
	read_thp(root, &kernel);
	read_hugetlb(root, &kernel);
	return kernel;
}

/* Parses a speed such as "16.0 GT/s PCIe", "8 GT/s" or "Unknown". */
static double read_speed(const char *device, const char *name)
{
	struct line line = read_line(device, name, "");

	return strtod(line.text, NULL);
}

static unsigned int read_width(const char *device, const char *name)
{
	int64_t width = read_number(device, name, "");

	return width > 0 && width <= WIDEST_LINK ? (unsigned int)width : 0;
}

static double least_known(double a, double b)
{
	return a > 0 && (b <= 0 || a < b) ? a : b;
}

/* A device's directory lies inside that of the port that it hangs from, and so on upwards. */
static void add_ports(char *directory, struct link_facts *link)
{
	bool nearest = true;

	for (char *slash; (slash = strrchr(directory, '/')); nearest = false) {
		unsigned int max_width;
		double max_speed;

		*slash = '\0';
		max_speed = read_speed(directory, "max_link_speed");
		max_width = read_width(directory, "max_link_width");
		if (max_speed <= 0 || !max_width)
			return;
		/* No real port is outrun by its own link. */
		if (nearest && (max_speed < link->speed || max_width < link->width))
			return;
		link->slot_speed = least_known(link->slot_speed, max_speed);
		link->slot_width = (unsigned int)least_known(link->slot_width, max_width);
		link->width = (unsigned int)least_known(
			link->width, read_width(directory, "current_link_width"));
	}
}

struct link_facts read_link(const char *root, const char *pci_address, bool virtual_machine)
{
	char alias[PATH_MAX], device[PATH_MAX];
	struct link_facts link = { 0 };

	snprintf(alias, sizeof(alias), "%s/sys/bus/pci/devices/%s", root, pci_address);
	if (!*pci_address || !realpath(alias, device))
		return link;
	link.speed = read_speed(device, "current_link_speed");
	link.max_speed = read_speed(device, "max_link_speed");
	link.width = read_width(device, "current_link_width");
	link.max_width = read_width(device, "max_link_width");
	if (!virtual_machine)
		add_ports(device, &link);
	return link;
}

/* statfs(2) gives only a number, which ext2, 3 and 4 share, as do all FUSE filesystems. */
void read_filesystem(const char *root, int fd, char *type, size_t size)
{
	char name[48], key[32];
	struct line mount;
	const char *rest;

	snprintf(name, sizeof(name), "proc/self/fdinfo/%d", fd);
	snprintf(key, sizeof(key), "%" PRId64 " ", read_number(root, name, "mnt_id:"));
	mount = read_line(root, "proc/self/mountinfo", key);
	rest = strstr(mount.text, " - ");
	rest = rest ? rest + strlen(" - ") : "";
	snprintf(type, size, "%.*s", (int)strcspn(rest, " "), rest);
}

bool icd_is_listed(const char *directory, const char *library)
{
	DIR *entries = opendir(directory);
	const struct dirent *entry;
	bool listed = false;

	if (!entries)
		return false;
	while (!listed && (entry = readdir(entries))) {
		if (fnmatch("*.icd", entry->d_name, 0) == 0) {
			struct line line = read_line(directory, entry->d_name, "");

			listed = strstr(line.text, library) != NULL;
		}
	}
	closedir(entries);
	return listed;
}
