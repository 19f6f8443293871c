/* SPDX-License-Identifier: MIT */
/* What the doctor reads from a made-up /proc and /sys. */
#include "doctor/sysfs.h"

#include <criterion/criterion.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ADDRESS "0000:3b:00.0"
#define ROOT_PORT "sys/devices/pci0000:00/0000:00:01.0"
#define SWITCH_IN ROOT_PORT "/0000:01:00.0"
#define SWITCH_OUT SWITCH_IN "/0000:02:08.0"
#define THP "sys/kernel/mm/transparent_hugepage"
#define POOLS "sys/kernel/mm/hugepages"

static char root[] = "/tmp/pinstage-doctor-XXXXXX";

static void put(const char *directory, const char *name, const char *text)
{
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", directory, name);
	for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(path, 0700);
		*slash = '/';
	}
	file = fopen(path, "we");
	cr_assert_not_null(file);
	fprintf(file, "%s\n", text);
	cr_assert_eq(fclose(file), 0);
}

static void put_link(const char *directory, const char *speed, const char *max_speed,
		     const char *width, const char *max_width)
{
	put(directory, "current_link_speed", speed);
	put(directory, "max_link_speed", max_speed);
	put(directory, "current_link_width", width);
	put(directory, "max_link_width", max_width);
}

static void put_gpu(const char *port, const char *speed, const char *width)
{
	char directory[256], target[PATH_MAX];

	snprintf(directory, sizeof(directory), "%s/" ADDRESS, port);
	snprintf(target, sizeof(target), "../../../../%s", directory);
	put_link(directory, speed, "32.0 GT/s PCIe", width, "16");
	put("sys/bus/pci/devices", "other", "");
	cr_assert_eq(symlink(target, "sys/bus/pci/devices/" ADDRESS), 0);
}

static void make_root(void)
{
	cr_assert_not_null(mkdtemp(root));
	cr_assert_eq(chdir(root), 0);
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status, (void)type, (void)place;
	return remove(path);
}

static void remove_root(void)
{
	nftw(root, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

TestSuite(sysfs, .init = make_root, .fini = remove_root);

Test(sysfs, a_link_is_read_with_its_slot)
{
	struct link_facts link;

	put_link(ROOT_PORT, "2.5 GT/s PCIe", "16.0 GT/s PCIe", "8", "8");
	put_gpu(ROOT_PORT, "2.5 GT/s PCIe", "8");
	link = read_link(root, ADDRESS, false);
	cr_assert(link.speed == 2.5 && link.max_speed == 32 && link.slot_speed == 16);
	cr_assert(link.width == 8 && link.max_width == 16 && link.slot_width == 8);
}

Test(sysfs, the_worst_link_above_a_switch_counts)
{
	struct link_facts link;

	put_link(ROOT_PORT, "8 GT/s", "8 GT/s", "4", "16");
	put_link(SWITCH_IN, "8 GT/s", "32.0 GT/s PCIe", "4", "16");
	put_link(SWITCH_OUT, "32.0 GT/s PCIe", "32.0 GT/s PCIe", "16", "16");
	put_gpu(SWITCH_OUT, "32.0 GT/s PCIe", "16");
	link = read_link(root, ADDRESS, false);
	cr_assert(link.slot_speed == 8 && link.width == 4 && link.slot_width == 16);
}

Test(sysfs, the_ports_of_a_virtual_machine_are_left_out)
{
	struct link_facts link;

	put_link(ROOT_PORT, "2.5 GT/s PCIe", "16.0 GT/s PCIe", "1", "32");
	put_gpu(ROOT_PORT, "2.5 GT/s PCIe", "16");
	link = read_link(root, ADDRESS, true);
	cr_assert(link.slot_speed == 0 && link.slot_width == 0 && link.width == 16);
}

Test(sysfs, a_port_that_its_own_link_outruns_is_left_out)
{
	put_link(ROOT_PORT, "16.0 GT/s PCIe", "16.0 GT/s PCIe", "16", "32");
	put_gpu(ROOT_PORT, "32.0 GT/s PCIe", "16");
	cr_assert_eq(read_link(root, ADDRESS, false).slot_speed, 0);
}

Test(sysfs, a_link_that_cannot_be_read_is_unknown)
{
	struct link_facts link;

	put_gpu(ROOT_PORT, "Unknown", "63");
	link = read_link(root, ADDRESS, false);
	cr_assert(link.speed == 0 && link.width == 0 && link.max_width == 16);
	cr_assert_eq(read_link(root, "0000:99:00.0", false).max_width, 0);
	cr_assert_eq(read_link(root, "", false).max_width, 0);
}

Test(sysfs, without_proc_and_sys_everything_is_unknown)
{
	struct kernel_facts kernel = read_kernel(root);

	cr_assert(!*kernel.release && !*kernel.thp_mode && !kernel.pool_count && !kernel.seccomp);
	cr_assert(kernel.uring_disabled == -1 && kernel.uring_group == -1);
}

Test(sysfs, the_process_and_the_sysctls_are_read)
{
	struct kernel_facts kernel;

	put("proc", "self/status",
	    "CapPrm:\t000001ffffffffff\nCapEff:\t0000000000004000\nSeccomp:\t2\nSeccomp_filters:"
	    "\t0");
	put("proc", "cpuinfo", "processor\t: 0\nflags\t\t: fpu hypervisor lahf_lm");
	put("proc/sys/kernel", "osrelease", "6.8.0-45-generic");
	put("proc/sys/kernel", "io_uring_disabled", "1");
	put("proc/sys/kernel", "io_uring_group", "120");
	kernel = read_kernel(root);
	cr_assert_str_eq(kernel.release, "6.8.0-45-generic");
	cr_assert(kernel.seccomp && kernel.virtual_machine);
	cr_assert(kernel.cap_ipc_lock && !kernel.cap_sys_admin);
	cr_assert(kernel.uring_disabled == 1 && kernel.uring_group == 120);
}

static bool thp_mode_is(const char *mode)
{
	struct kernel_facts kernel = read_kernel(root);

	return strcmp(kernel.thp_mode, mode) == 0;
}

Test(sysfs, the_setting_for_the_size_of_a_huge_page_overrides_the_common_one)
{
	put(THP, "enabled", "[always] madvise never");
	put(THP, "hpage_pmd_size", "2097152");
	cr_assert(thp_mode_is("always"));
	put(THP, "hugepages-2048kB/enabled", "always [inherit] madvise never");
	cr_assert(thp_mode_is("always"));
	put(THP, "hugepages-2048kB/enabled", "always inherit madvise [never]");
	cr_assert(thp_mode_is("never"));
	cr_assert_not(read_kernel(root).thp_withheld);
	put("proc", "self/status", "THP_enabled:\t0");
	cr_assert(read_kernel(root).thp_withheld);
}

Test(sysfs, pools_come_by_size_and_reserved_pages_are_not_free)
{
	struct kernel_facts kernel;

	put(POOLS "/hugepages-1048576kB", "nr_hugepages", "2");
	put(POOLS "/hugepages-2048kB", "nr_hugepages", "512");
	put(POOLS "/hugepages-2048kB", "free_hugepages", "100");
	put(POOLS "/hugepages-2048kB", "resv_hugepages", "30");
	kernel = read_kernel(root);
	cr_assert_eq(kernel.pool_count, 2);
	cr_assert(kernel.pools[0].page_bytes == 2097152 && kernel.pools[0].total_pages == 512);
	cr_assert_eq(kernel.pools[0].free_pages, 70);
	cr_assert(kernel.pools[1].page_bytes == 1073741824 && kernel.pools[1].free_pages == 0);
}

Test(sysfs, a_filesystem_is_found_by_the_number_of_its_mount)
{
	char type[64];

	put("proc/self", "fdinfo/5", "pos:\t0\nmnt_id:\t3");
	put("proc/self", "mountinfo",
	    "31 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
	    "3 31 0:50 / /a\\040-\\040b rw shared:1 master:2 - fuse.sshfs host: rw");
	read_filesystem(root, 5, type, sizeof(type));
	cr_assert_str_eq(type, "fuse.sshfs");
	read_filesystem(root, 6, type, sizeof(type));
	cr_assert_str_empty(type);
}

Test(sysfs, only_icd_files_list_a_driver)
{
	put("vendors", "pocl.icd", "libpocl.so.2");
	put("vendors", "nvidia.icd.off", "libnvidia-opencl.so.1");
	cr_assert_not(icd_is_listed("vendors", "libnvidia-opencl.so"));
	put("vendors", "gpu.icd", "/usr/lib64/libnvidia-opencl.so.1");
	cr_assert(icd_is_listed("vendors", "libnvidia-opencl.so"));
}
