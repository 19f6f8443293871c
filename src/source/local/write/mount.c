/* SPDX-License-Identifier: MIT */
#include "source/local/write/mount.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

/* The kernel's headers lack some of these types of statfs(). */
enum {
	TYPE_9P = 0x01021997,
	TYPE_BEEGFS = 0x19830326,
	TYPE_FUSE = 0x65735546,
	TYPE_GFS2 = 0x01161970,
	TYPE_LUSTRE = 0x0bd00bd0,
	TYPE_NFS = 0x6969,
	TYPE_VBOXSF = 0x786f4256,
};
#define TYPE_CIFS 0xff534d42
#define TYPE_SMB2 0xfe534d42

static bool names_local_locks(const char *options)
{
	static const char *const words[] = { ",nolock", ",local_lock=all", ",local_lock=posix",
					     ",localflock", ",nobrl" };

	for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++)
		if (strstr(options, words[i]))
			return true;
	return false;
}

/* Returns false also if the mount's options cannot be read. */
static bool is_mounted_with_shared_locks(dev_t device)
{
	FILE *mounts = fopen("/proc/self/mountinfo", "re");
	char wanted[32], found[32], *line = NULL;
	bool shared = false;
	size_t room = 0;

	if (!mounts)
		return false;
	snprintf(wanted, sizeof(wanted), "%u:%u", major(device), minor(device));
	while (getline(&line, &room, mounts) > 0) {
		if (sscanf(line, "%*s %*s %31s", found) == 1 && strcmp(found, wanted) == 0) {
			shared = !names_local_locks(strrchr(line, ' '));
			break;
		}
	}
	free(line);
	fclose(mounts);
	return shared;
}

/* The kernel keeps the locks of a FUSE server that takes none, and does not say which do. */
static bool shares_locks(uint32_t type, dev_t device)
{
	switch (type) {
	case TYPE_9P:
	case TYPE_BEEGFS: /* Its locks are local by default. */
	case TYPE_FUSE:
	case TYPE_VBOXSF:
		return false;
	case TYPE_CIFS:
	case TYPE_GFS2:
	case TYPE_LUSTRE:
	case TYPE_NFS:
	case TYPE_SMB2:
		return is_mounted_with_shared_locks(device);
	default:
		return true;
	}
}

/* Hashes the device with the identity of this boot, or without /proc with the machine's name. */
static uint64_t identify_mount(dev_t device)
{
	FILE *boot = fopen("/proc/sys/kernel/random/boot_id", "re");
	struct utsname machine = { 0 };
	uint64_t hash = device;

	if (!boot || !fgets(machine.nodename, sizeof(machine.nodename), boot))
		uname(&machine);
	if (boot)
		fclose(boot);
	for (const char *letter = machine.nodename; *letter; letter++)
		hash = hash * UINT64_C(0x100000001b3) ^ (unsigned char)*letter;
	return hash ? hash : 1;
}

bool ps_mount_examine(struct ps_mount *mount, int directory)
{
	struct statfs filesystem;
	struct stat status;
	uint32_t type;

	if (fstatfs(directory, &filesystem) || fstat(directory, &status))
		return false;
	type = (uint32_t)filesystem.f_type;
	mount->fuse = type == TYPE_FUSE;
	mount->name_max = filesystem.f_namelen > 0 && filesystem.f_namelen < NAME_MAX
				  ? (size_t)filesystem.f_namelen
				  : NAME_MAX;
	mount->lock_scope = shares_locks(type, status.st_dev) ? 0 : identify_mount(status.st_dev);
	return true;
}
