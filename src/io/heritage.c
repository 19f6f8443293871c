/* SPDX-License-Identifier: MIT */
#include "io/heritage.h"

#include "base/error.h"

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

static bool copy(int fd, const char *old_path, const char *name, char *value)
{
	ssize_t size = getxattr(old_path, name, value, XATTR_SIZE_MAX);

	return size >= 0 && fsetxattr(fd, name, value, (size_t)size, 0) == 0;
}

/* Of a call on an attribute that has just failed. */
static bool absent(void)
{
	return errno == ENODATA || errno == ENOTSUP;
}

/*
 * An ACL sets the mode too. Without it the mode is not safe to give: its bits for the group are the
 * ACL's mask. Nor is it while the new file has an ACL from its directory, whose mask they become.
 */
static void give_permissions(int fd, const char *old_path, mode_t mode, bool same_group,
			     char *value)
{
	bool has_acl = getxattr(old_path, ACL, NULL, 0) >= 0 || !absent();
	mode_t common = mode & mode >> 3 & S_IRWXO;

	if (has_acl && same_group && copy(fd, old_path, ACL, value))
		return;
	if (has_acl || (fgetxattr(fd, ACL, NULL, 0) >= 0 && fremovexattr(fd, ACL)))
		mode &= S_IRWXU;
	else if (!same_group) /* people move between the group and the others */
		mode = (mode & S_IRWXU) | common << 3 | common;
	fchmod(fd, mode);
}

/* The rest give privileges, vouch for the old contents, or are the filesystem's own records. */
static bool passes_on(const char *name)
{
	return strncmp(name, "user.", strlen("user.")) == 0 ||
	       strcmp(name, "security.selinux") == 0;
}

/* Only root may give a file away, and some filesystems have neither owners nor modes. */
int ps_inherit(int fd, const char *old_path, const struct stat *old)
{
	struct attributes *room = malloc(sizeof(*room));
	ssize_t listed;

	if (!room)
		return ps_fail_memory();
	listed = listxattr(old_path, room->names, sizeof(room->names));
	for (ssize_t at = 0; at < listed; at += (ssize_t)strlen(room->names + at) + 1)
		if (passes_on(room->names + at))
			copy(fd, old_path, room->names + at, room->value);
	give_permissions(fd, old_path, old->st_mode & 0777, fchown(fd, (uid_t)-1, old->st_gid) == 0,
			 room->value);
	free(room);
	/* Last, since the steps above take the file's owner. */
	(void)!fchown(fd, old->st_uid, (gid_t)-1);
	return 0;
}
