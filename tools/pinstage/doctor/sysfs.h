/* SPDX-License-Identifier: MIT */
/* Facts that are read from /proc and /sys, under a root that is "" for the running system. */
#ifndef DOCTOR_SYSFS_H
#define DOCTOR_SYSFS_H

#include "doctor/facts.h"

struct kernel_facts read_kernel(const char *root);

/* A virtual machine's ports are emulated and their figures made up, so there they are left out. */
struct link_facts read_link(const char *root, const char *pci_address, bool virtual_machine);

/* The type of the filesystem that a descriptor is on, as mount(8) names it; empty if unknown. */
void read_filesystem(const char *root, int fd, char *type, size_t size);

/* Whether an .icd file in this directory of the OpenCL loader's names the library. */
bool icd_is_listed(const char *directory, const char *library);

#endif
