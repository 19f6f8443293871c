/* SPDX-License-Identifier: MIT */
#include "doctor/findings.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>

/* Ids are promised for good. The only figures here are those of pinstage-performance(7). */

#define LINK_COST "cached files load no faster than the link, so its limit becomes theirs"
#define URING_COST                                                                         \
	"lanes read with pread, one read in flight each, so a disk needs more threads to " \
	"keep it busy"
#define LOCK_COST                                                                             \
	"slots may be swapped out unless CUDA pins them, and where io_uring cannot register " \
	"them each direct read pins its pages anew"
#define CPU_COST                                                                             \
	"cached loads are bound by the CPUs: in pinstage-performance(7) each moves about 4 " \
	"GB/s. On CUDA, --route mapped needs only one"

static const struct advice {
	const char *id;
	bool warning;
	const char *cost, *remedy, *container_remedy;
} catalogue[] = {
	/* clang-format off */
	[FINDING_NO_GPU] = { "no-gpu", true,
		"loads go to host memory unless --device names another device",
		"install the GPU's driver, then check it with 'nvidia-smi' or 'clinfo -l'",
		"docker run --gpus all" },
	[FINDING_DEVICE_UNUSABLE] = { "device-unusable", true,
		"every load into it fails",
		"see with 'nvidia-smi' or 'clinfo -l' whether it is there, full or taken",
		"docker run --gpus all" },
	[FINDING_NVIDIA_ICD_UNLISTED] = { "nvidia-icd-unlisted", true,
		"OpenCL shows no NVIDIA GPU; CUDA is not affected",
		"unset OCL_ICD_VENDORS and OPENCL_VENDOR_PATH, and as root: mkdir -p "
		"/etc/OpenCL/vendors && echo libnvidia-opencl.so.1 >/etc/OpenCL/vendors/nvidia.icd",
		"docker run -v /etc/OpenCL/vendors/nvidia.icd:/etc/OpenCL/vendors/nvidia.icd:ro" },
	[FINDING_PCIE_NARROW] = { "pcie-narrow", true, LINK_COST,
		"move the card to a slot with all its lanes; 'dmidecode -t slot' lists them",
		NULL },
	[FINDING_PCIE_SLOW_SLOT] = { "pcie-slow-slot", true, LINK_COST,
		"raise the slot's PCIe generation in the firmware, or move the card to a faster "
		"slot; 'dmidecode -t slot' lists them",
		NULL },
	[FINDING_NUMA_NODE_UNKNOWN] = { "numa-node-unknown", false,
		"slots and lanes cannot be put near it, so copies may cross between sockets",
		"", NULL },
	[FINDING_URING_DISABLED] = { "uring-disabled", true, URING_COST,
		"as root: sysctl -w kernel.io_uring_disabled=0",
		"the same, on the host" },
	[FINDING_URING_FILTERED] = { "uring-filtered", true, URING_COST,
		"allow it in the filter; for a systemd service, "
		"SystemCallFilter=io_uring_setup io_uring_enter io_uring_register",
		"docker run --security-opt seccomp=uring.json, a profile that also allows "
		"io_uring_setup, io_uring_enter and io_uring_register; pinstage(1) shows how to "
		"make it" },
	[FINDING_URING_UNSUPPORTED] = { "uring-unsupported", true, URING_COST,
		"boot Linux 5.6 or later, built with CONFIG_IO_URING=y",
		"the same, on the host" },
	[FINDING_URING_REFUSED] = { "uring-refused", true, URING_COST,
		"raise 'ulimit -l' and 'ulimit -n', and look for a denial by SELinux or AppArmor: "
		"journalctl -g 'denied|DENIED'",
		"docker run --ulimit memlock=-1" },
	[FINDING_MEMLOCK_LOW] = { "memlock-low", true, LOCK_COST,
		"'ulimit -l unlimited' needs a higher hard limit, so: sudo prlimit --pid $$ "
		"--memlock=unlimited; for a systemd service, LimitMEMLOCK=infinity",
		"docker run --ulimit memlock=-1" },
	[FINDING_MLOCK_REFUSED] = { "mlock-refused", true,
		"slots may be swapped out unless CUDA pins them",
		"allow it in the seccomp filter; for a systemd service, SystemCallFilter=@memlock",
		"docker run --security-opt seccomp=FILE, a profile that allows mlock and mlock2" },
	[FINDING_MBIND_REFUSED] = { "mbind-refused", true,
		"pinned memory cannot be put on a chosen NUMA node, so copies may cross between "
		"sockets",
		"allow it in the seccomp filter; for a systemd service, SystemCallFilter=mbind",
		"docker run --cap-add SYS_NICE" },
	[FINDING_THP_OFF] = { "thp-off", true,
		"memory is faulted in and pinned by base pages, so queues and regions take longer "
		"to set up",
		"as root: echo madvise >/sys/kernel/mm/transparent_hugepage/enabled, and "
		"'echo inherit' to any hugepages-*/enabled there that should follow it",
		"the same, on the host" },
	[FINDING_HUGETLB_SPENT] = { "hugetlb-spent", false,
		"regions that ask for such pages get others; queues do not ask for them",
		"", "the same, on the host" },
	[FINDING_QUEUE_REFUSED] = { "queue-refused", true,
		"every load fails",
		"raise the limit that is in the way: 'ulimit -u' for threads, 'ulimit -n' for "
		"descriptors, 'ulimit -v' for memory",
		"docker run --pids-limit -1 --ulimit nofile=65536" },
	[FINDING_MEMORY_LOW] = { "memory-low", true,
		"a queue may run on fewer lanes, and little of a file stays cached",
		"free some memory ('ps -eo rss,comm --sort -rss' shows who has it), or lower --pinned",
		"docker update --memory SIZE --memory-swap -1 CONTAINER" },
	[FINDING_CGROUP_MEMORY] = { "cgroup-memory", false,
		"pinned memory and the page cache count against it, and the cold parts of a load "
		"of more than half of what is available are not kept in the cache",
		"as root: systemctl set-property UNIT MemoryMax=infinity",
		"docker run with a larger --memory, or none" },
	[FINDING_CGROUP_CPUS] = { "cgroup-cpus", false, CPU_COST,
		"as root: systemctl set-property UNIT CPUQuota=",
		"docker run with a larger --cpus, or none" },
	[FINDING_CPU_AFFINITY] = { "cpu-affinity", false, CPU_COST,
		"taskset -pc \"$(cat /sys/devices/system/cpu/online)\" $$",
		"docker run with a wider --cpuset-cpus, or none" },
	[FINDING_PATH_MISSING] = { "path-missing", true,
		"it cannot be loaded",
		"check its spelling and its links with 'namei -l PATH', and that its filesystem is "
		"mounted",
		"docker run -v DIRECTORY:DIRECTORY:ro" },
	[FINDING_PATH_UNREADABLE] = { "path-unreadable", true,
		"it cannot be loaded",
		"check the permissions on the way with 'namei -l PATH', and 'dmesg' for disk errors",
		"docker run --user OWNER; for a block device, --device PATH" },
	[FINDING_PATH_SEQUENTIAL] = { "path-sequential", false,
		"one lane reads it, and only by the buffered route",
		"store the data in a regular file: cat PATH >FILE",
		NULL },
	[FINDING_PATH_IN_MEMORY] = { "path-in-memory", false,
		"its files take up memory whether or not they are in use, and --route direct is "
		"buffered",
		"none is needed for speed; to free the memory, move the files to a disk",
		NULL },
	[FINDING_DIRECT_REFUSED] = { "direct-refused", true,
		"every load goes through the page cache and can push other data out. In "
		"pinstage-performance(7) a cold load takes about a core that way and under a tenth "
		"of one directly, at much the same speed",
		"keep the data on a filesystem that has direct I/O, such as ext4 or XFS: "
		"findmnt -t ext4,xfs",
		"docker run -v DIRECTORY:DIRECTORY:ro, from such a filesystem" },
	[FINDING_DIRECT_UNTESTED] = { "direct-untested", false,
		"whether the direct route is open there is unknown",
		"name a file there that is not empty: pinstage doctor FILE",
		NULL },
	[FINDING_URL_UNREADABLE] = { "url-unreadable", true,
		"it cannot be loaded",
		"do as the message says; pinstage-urls(7) lists the variables that are read",
		"docker run -e NAME passes a variable such as AWS_ACCESS_KEY_ID or HF_TOKEN" },
	[FINDING_URL_STREAMED] = { "url-streamed", true,
		"one connection fetches it from its start, also for a slice, through a temporary file",
		"serve it with ranges and an ETag, as nginx and S3 do",
		NULL },
	[FINDING_URL_DISTANT] = { "url-distant", false,
		"each open and each short record waits that long, and large loads read ahead in up "
		"to 512 MiB of memory",
		"use a server in this region, or for data that is read again set PINSTAGE_URL_CACHE",
		"docker run -v DIRECTORY:/cache -e PINSTAGE_URL_CACHE=/cache" },
	[FINDING_URL_DESCRIPTORS] = { "url-descriptors", true,
		"a quarter of them may be connections, and a distant server needs up to 256",
		"ulimit -n 1024",
		"docker run --ulimit nofile=1024" },
	/* clang-format on */
};

struct finding *add_finding(struct findings *findings, enum finding_kind kind, const char *subject,
			    const char *summary, ...)
{
	const struct advice *advice = &catalogue[kind];
	struct finding *finding;
	va_list args;

	assert(findings->count < MAX_FINDINGS);
	finding = &findings->list[findings->count++];
	*finding = (struct finding){ .id = advice->id,
				     .warning = advice->warning,
				     .cost = advice->cost,
				     .container_remedy = advice->container_remedy,
				     .subject = subject };
	set_remedy(finding, "%s", advice->remedy);
	va_start(args, summary);
	vsnprintf(finding->summary, sizeof(finding->summary), summary, args);
	va_end(args);
	return finding;
}

void set_remedy(struct finding *finding, const char *remedy, ...)
{
	va_list args;

	va_start(args, remedy);
	vsnprintf(finding->remedy, sizeof(finding->remedy), remedy, args);
	va_end(args);
}
