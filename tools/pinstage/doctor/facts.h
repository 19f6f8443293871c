/* SPDX-License-Identifier: MIT */
/* The facts that pinstage doctor gathers, from which it derives its findings. */
#ifndef DOCTOR_FACTS_H
#define DOCTOR_FACTS_H

#include <limits.h>
#include <pinstage.h>
#include <stdbool.h>
#include <stddef.h>

#define MAX_BACKEND_DEVICES 64
#define MAX_DEVICES (2 * MAX_BACKEND_DEVICES + 1)
#define MAX_HUGETLB_POOLS 16
#define REASON_BYTES 512
#define NO_LIMIT UINT64_MAX

/* A probe gives 0, an errno, or this if the attempt was fatal to the process that made it. */
#define PROBE_KILLED 255

/* Speeds are in GT/s. Whatever is unknown is 0. */
struct link_facts {
	double speed;
	double max_speed;
	double slot_speed;  /* the most that every port above the device can do */
	unsigned int width; /* the narrowest link on the way to the device, now */
	unsigned int max_width;
	unsigned int slot_width;
};

struct device_facts {
	struct pinstage_device_info info; /* only the name, if there is an error */
	struct link_facts link;
	char error[REASON_BYTES];
};

struct backend_facts {
	unsigned int devices;
	char reason[REASON_BYTES]; /* why there is none */
};

enum icd_state {
	ICD_ABSENT,
	ICD_UNLISTED,
	ICD_LISTED,
};

struct inventory {
	struct device_facts chosen; /* what --device, or its default, opens */
	bool complete;		    /* if not, the list has only the chosen device */
	struct backend_facts cuda, opencl;
	enum icd_state nvidia_icd;
	size_t count;
	struct device_facts devices[MAX_DEVICES];
};

struct hugetlb_pool {
	uint64_t page_bytes;
	uint64_t total_pages;
	uint64_t free_pages; /* and not reserved */
};

/* What /proc and /sys say. */
struct kernel_facts {
	char release[80];
	bool virtual_machine;
	bool seccomp;
	bool cap_ipc_lock;
	bool cap_sys_admin;
	int64_t uring_disabled; /* the two sysctls; -1 where the kernel lacks them */
	int64_t uring_group;
	char thp_mode[16]; /* empty if the kernel has no transparent huge pages */
	bool thp_withheld; /* from this process, whatever the mode */
	size_t pool_count;
	struct hugetlb_pool pools[MAX_HUGETLB_POOLS]; /* by ascending page size */
};

/* What system calls answer. Each int is the result of a probe. */
struct probe_facts {
	int uring;
	int uring_enter; /* on its own: no sysctl stops that call, and a seccomp filter can */
	int mlock;	 /* of a queue's slots */
	int mbind;
	bool in_uring_group;
	uint64_t memlock_soft, memlock_hard;
	unsigned int online_cpus;
};

enum path_kind {
	PATH_UNKNOWN,
	PATH_FILE,
	PATH_DIRECTORY,
	PATH_BLOCK_DEVICE,
	PATH_SEQUENTIAL,
};

enum direct_io {
	DIRECT_UNTESTED,
	DIRECT_WORKS,
	DIRECT_REFUSED,
};

/* For a directory, this is about its largest file. */
struct url_facts {
	bool answered; /* The info describes a file. */
	struct pinstage_url_info info;
	uint64_t descriptor_limit;
};

struct path_facts {
	const char *name; /* NULL if none was given */
	enum path_kind kind;
	int errnum; /* from finding, opening or reading it */
	char filesystem[64];
	bool in_memory;
	bool is_url;
	struct url_facts url;
	enum direct_io direct;
	char reason[REASON_BYTES]; /* why that is not DIRECT_WORKS */
};

struct facts {
	struct pinstage_system_info system;
	uint64_t queue_bytes;		/* what a queue pins once all its lanes have started */
	char queue_error[REASON_BYTES]; /* why none can be made */
	struct kernel_facts kernel;
	struct probe_facts probes;
	struct inventory inventory;
	struct path_facts path;
};

#endif
