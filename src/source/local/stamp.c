/* SPDX-License-Identifier: MIT */
#include "source/stamp.h"

#include "base/thread.h"
#include "source/local/file_times.h"
#include "source/url.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

/* Neighbouring files are nearly always on one filesystem. */
struct last_filesystem {
	bool known;
	dev_t device;
	struct statfs status;
};

static int stamp_file(const char *path, struct last_filesystem *last, struct ps_file_stamp *stamp)
{
	struct ps_file_status status;
	struct statx now;
	dev_t device;

	if (statx(AT_FDCWD, path, 0, PS_STATUS_MASK | STATX_TYPE, &now))
		return ps_fail_errno(errno, "cannot open %s", path);
	if (S_ISDIR(now.stx_mode))
		return ps_fail(EISDIR, "%s is a directory; list the files in it instead", path);
	if (!S_ISREG(now.stx_mode))
		return ps_fail(EINVAL, "%s is not a regular file; copy it to one, or leave it out",
			       path);
	device = makedev(now.stx_dev_major, now.stx_dev_minor);
	if ((!last->known || last->device != device) && statfs(path, &last->status))
		return ps_fail_errno(errno, "cannot examine %s", path);
	last->known = true;
	last->device = device;
	status = ps_file_status_of(&now);
	*stamp = (struct ps_file_stamp){ .bytes = status.bytes,
					 .inode = status.inode,
					 .born_ns = status.born_ns,
					 .modified_ns = status.modified_ns,
					 .changed_ns = status.changed_ns,
					 .filesystem = last->status.f_type };
	return 0;
}

static unsigned int count_urls(const char *const *paths, uint64_t count)
{
	unsigned int urls = 0;

	while (urls < ps_min(count, PS_URLS_AT_ONCE) && ps_is_url(paths[urls]))
		urls++;
	return urls;
}

int ps_file_stamp_all(const char *const *paths, uint64_t count, struct ps_file_stamp *stamps)
{
	struct last_filesystem last = { 0 };
	uint64_t since;
	int err = 0;

	for (uint64_t i = 0; !err && i < count;) {
		unsigned int urls = count_urls(paths + i, count - i);

		err = urls ? ps_url_stamp_all(paths + i, urls, stamps + i)
			   : stamp_file(paths[i], &last, &stamps[i]);
		i += ps_max(urls, 1);
	}
	since = ps_now();
	for (uint64_t i = 0; !err && i < count; i++)
		ps_outwait_stamp(&stamps[i], since);
	return err;
}

bool ps_file_stamp_holds(const char *path, const struct ps_file_stamp *stamp)
{
	struct ps_file_status status;
	struct statx now;

	if (statx(AT_FDCWD, path, 0, PS_STATUS_MASK, &now))
		return false;
	status = ps_file_status_of(&now);
	return status.bytes == stamp->bytes && status.inode == stamp->inode &&
	       status.born_ns == stamp->born_ns && status.modified_ns == stamp->modified_ns &&
	       status.changed_ns == stamp->changed_ns;
}

int ps_file_open_stamped(const char *path, const struct ps_file_stamp *stamp, uint64_t flags,
			 struct pinstage_file **file)
{
	struct ps_local_file *made;

	if (ps_is_url(path))
		return ps_url_open_stamped(path, stamp, flags, file);
	made = ps_local_new(-1, path, flags | PINSTAGE_FILE_SAME_VERSION);
	if (!made)
		return ps_fail_memory();
	made->base.regular = made->base.readable = true;
	made->base.bytes = stamp->bytes;
	ps_local_take_filesystem(made, stamp->filesystem);
	made->identity.status = (struct ps_file_status){ .inode = stamp->inode,
							 .born_ns = stamp->born_ns,
							 .bytes = stamp->bytes,
							 .modified_ns = stamp->modified_ns,
							 .changed_ns = stamp->changed_ns };
	made->identity.taken = made->identity.stamped = true;
	ps_descriptor_init(&made->buffered, -1, true);
	ps_descriptor_init(&made->direct, -1, true);
	made->path = strdup(path);
	if (!made->path) {
		pinstage_file_release(&made->base);
		return ps_fail_memory();
	}
	*file = &made->base;
	return 0;
}
