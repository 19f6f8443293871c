/* SPDX-License-Identifier: MIT */
#include "source/local/write/copy_attributes.h"

#include "os/path.h"

#include <linux/limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ACL "system.posix_acl_access"

struct attributes {
	char names[XATTR_LIST_MAX];
	char value[XATTR_SIZE_MAX];
};

static bool copy_attribute(int fd, const char *old_path, const char *name, char *value)
{
	ssize_t size = getxattr(old_path, name, value, XATTR_SIZE_MAX);

	return size >= 0 && fsetxattr(fd, name, value, (size_t)size, 0) == 0;
}

/* Returns whether the call that has just failed found no such attribute. */
static bool was_absent(void)
{
	return errno == ENODATA || errno == ENOTSUP;
}

/*
 * An ACL sets the mode too. Without it the mode is not safe to give: its bits for the group are the
 * ACL's mask. Nor is it while the new file has an ACL from its directory, whose mask they become.
 */
static void give_permissions(int fd, const char *old_path, mode_t mode, bool same_group,
			     bool acl_fits, char *value)
{
	bool has_acl = getxattr(old_path, ACL, NULL, 0) >= 0 || !was_absent();
	mode_t common = mode & mode >> 3 & S_IRWXO;

	if (has_acl && acl_fits && copy_attribute(fd, old_path, ACL, value))
		return;
	if (has_acl || (fgetxattr(fd, ACL, NULL, 0) >= 0 && fremovexattr(fd, ACL)))
		mode &= S_IRWXU;
	else if (!same_group) /* people move between the group and the others */
		mode = (mode & S_IRWXU) | common << 3 | common;
	fchmod(fd, mode);
}

/*
 * Other attributes give privileges, vouch for the old contents, or are the filesystem's own
 * records.
 */
static bool passes_on(const char *name)
{
	return strncmp(name, "user.", strlen("user.")) == 0 ||
	       strcmp(name, "security.selinux") == 0;
}

/*
 * A file server's ACL can deny what the mode allows, and the new file may have entries from its
 * directory. Setting the mode rewrites such an ACL, so this comes after that.
 */
static void give_server_acl(int fd, const char *old_path, mode_t mode, bool acl_fits, char *value)
{
	static const char *const names[] = { "system.nfs4_acl", "system.cifs_acl" };

	for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
		if ((getxattr(old_path, names[i], NULL, 0) >= 0 || !was_absent()) &&
		    !(acl_fits && copy_attribute(fd, old_path, names[i], value)))
			fchmod(fd, mode & S_IRWXU);
}

static void copy_extended_attributes(int fd, const char *old_path, struct attributes *room)
{
	ssize_t listed = listxattr(old_path, room->names, sizeof(room->names));

	for (ssize_t at = 0; at < listed; at += (ssize_t)strlen(room->names + at) + 1)
		if (passes_on(room->names + at))
			copy_attribute(fd, old_path, room->names + at, room->value);
}

static bool contains_path(const char *directory, const char *path)
{
	size_t length = strlen(directory);

	return strncmp(directory, path, length) == 0 && (!path[length] || path[length] == '/');
}

/*
 * Returns the permissions that remain, given the directories above a link's target that are not
 * above the link.
 */
static mode_t reach_through_link(const char *link, gid_t group)
{
	char beside[PATH_MAX], here[PATH_MAX], there[PATH_MAX], *slash;
	mode_t reach = ACCESSPERMS;
	struct stat status;

	if (!ps_path_beside(beside, link, ".") || !realpath(beside, here) || !realpath(link, there))
		return S_IRWXU;
	while ((slash = strrchr(there, '/'))) {
		*slash = '\0';
		if (contains_path(there, here))
			break;
		if (stat(there, &status))
			return S_IRWXU;
		if (!(status.st_mode & S_IXOTH))
			reach &= status.st_gid == group && (status.st_mode & S_IXGRP)
					 ? S_IRWXU | S_IRWXG
					 : S_IRWXU;
	}
	return reach;
}

/* Only root may give a file away, and some filesystems have neither owners nor modes. */
int ps_copy_attributes(int fd, const char *old_path, const struct ps_replaced *old)
{
	bool link = old->kind == PS_REPLACED_LINK, same_group, acl_fits;
	mode_t mode = old->status.st_mode & ACCESSPERMS;
	struct attributes *room;
	struct stat given;

	if (!link && old->kind != PS_REPLACED_FILE)
		return 0;
	room = malloc(sizeof(*room));
	if (!room)
		return ps_fail_memory();
	if (link)
		mode &= reach_through_link(old_path, old->status.st_gid);
	else
		copy_extended_attributes(fd, old_path, room);
	same_group = fchown(fd, (uid_t)-1, old->status.st_gid) == 0;
	acl_fits = same_group && mode == (old->status.st_mode & ACCESSPERMS);
	give_permissions(fd, old_path, mode, same_group, acl_fits, room->value);
	give_server_acl(fd, old_path, mode, acl_fits, room->value);
	free(room);
	/* The owner changes last, since only the file's owner may take the steps above. */
	if (!link)
		(void)!fchown(fd, old->status.st_uid, (gid_t)-1);
	else if (fstat(fd, &given) == 0 && (~given.st_mode & (S_IRUSR | S_IWUSR)))
		fchmod(fd, (given.st_mode & ACCESSPERMS) | S_IRUSR | S_IWUSR);
	return 0;
}
