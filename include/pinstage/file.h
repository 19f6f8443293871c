/* SPDX-License-Identifier: MIT */
#ifndef PINSTAGE_FILE_H
#define PINSTAGE_FILE_H

#include <pinstage/common.h>

PINSTAGE_BEGIN_DECLS

enum pinstage_file_flag {
	/* The file is for saves that write in place. A path is opened for writing only, and is
	 * created if it is missing; nothing is truncated. pinstage_file_create() replaces a file
	 * atomically. */
	PINSTAGE_FILE_WRITE = 1 << 0,
	/* The caller promises that nobody changes the file while it is open. The CPU may then read
	 * it through a mapping, where a truncation or a failing disk would raise SIGBUS. */
	PINSTAGE_FILE_IMMUTABLE = 1 << 1,
	/* Read or write in order, from the descriptor's position, which moves. Offsets count from
	 * there. Pipes, sockets, character devices and the files of /proc are always sequential. */
	PINSTAGE_FILE_SEQUENTIAL = 1 << 2,
	/* The file is still being written, and the caller must read only complete ranges. By
	 * default a load gives -ESTALE if its file is written meanwhile. */
	PINSTAGE_FILE_GROWING = 1 << 3,
	/* For pinstage_file_create(): replace what a symbolic link leads to, and keep the link. */
	PINSTAGE_FILE_FOLLOW_SYMLINKS = 1 << 4,
	/* Every load gets the version that the file had when it was opened, or -ESTALE. Without
	 * this flag, a load gets the version at its own submission. The library may close the
	 * descriptor of such a file while it is idle, so any number of them can be open. */
	PINSTAGE_FILE_SAME_VERSION = 1 << 5,
};

struct pinstage_file_options {
	uint64_t struct_size;
	uint64_t flags; /* enum pinstage_file_flag */
	/* The file's name in errors; copied. Default: the path, or "descriptor N". */
	const char *name;
};

struct pinstage_file_info {
	uint64_t struct_size;
	uint64_t flags; /* enum pinstage_file_flag, as in effect */
	uint64_t bytes; /* the file's size now; if sequential, the bytes moved so far */
};

/*
 * Opens a regular file, block device, pipe or character device. The file is owned by the caller.
 * Errors are those of open(2), -EISDIR, and -EINVAL for WRITE together with IMMUTABLE.
 * The path may be a URL, which is opened for one version; see pinstage-urls(7).
 */
PINSTAGE_API int pinstage_file_open(const char *path, const struct pinstage_file_options *options,
				    struct pinstage_file **file);

/*
 * Makes a file of a descriptor, which is duplicated, so the caller may close it at once. The
 * descriptor keeps its flags and, unless the file is sequential, its position.
 *
 * -EBADF: not open, or not for the direction asked. -EINVAL: a regular file in append mode, where
 * offsets have no meaning, with WRITE and without SEQUENTIAL; or a socket that is not a stream.
 */
PINSTAGE_API int pinstage_file_wrap(int fd, const struct pinstage_file_options *options,
				    struct pinstage_file **file);

/*
 * Begins a file that is to take the place of whatever is at the path. The new file is empty, takes
 * any number of saves, and does not appear at the path until it is committed. Releasing it before
 * that abandons it, and leaves nothing behind; a save that fails gives its disk space back at once.
 * The permissions and ACL of a file that is replaced carry over, and its owner and user attributes
 * if the process may set those. WRITE is implied.
 *
 * A symbolic link is replaced and its target kept, unless FOLLOW_SYMLINKS is given. A pipe, a
 * device or a descriptor's link such as /dev/stdout is opened and written as it is, also through
 * links. Where the filesystem cannot rename, a new file is written under its own name from the
 * start.
 *
 * Errors are as above. -EACCES: the old file or the directory may not be written. -EBUSY: the old
 * file is a mount point. -ENOTSUP: there is an old file, and the filesystem cannot rename.
 */
PINSTAGE_API int pinstage_file_create(const char *path, const struct pinstage_file_options *options,
				      struct pinstage_file **file);

/*
 * Makes what has been saved durable. The commit waits for the saves that are under way, syncs the
 * file and, for one from pinstage_file_create(), renames it into place and syncs the directory. The
 * first call starts the commit in the background, and from then on the file takes no more saves.
 * Every call waits for the result; -ETIMEDOUT means only that there is no result yet.
 *
 * If any save to the file has failed or was cancelled, the result is the first such error. After a
 * failure the old file stands, unless it was written in place or only its new name was not synced.
 * -EBADF: the file is not for writing.
 */
PINSTAGE_API int pinstage_file_commit(struct pinstage_file *file, int64_t timeout_ns);

/*
 * Reads a range into host memory on this thread, for headers and other small things.
 * -ERANGE: the range passes the file's end. -ESPIPE: the file is sequential. -ESTALE: as for a
 * load.
 */
PINSTAGE_API int pinstage_file_read(struct pinstage_file *file, uint64_t offset, void *data,
				    uint64_t bytes);

PINSTAGE_API int pinstage_file_query(const struct pinstage_file *file,
				     struct pinstage_file_info *info);

/* The file is closed with the last of its transfers, after any commit that has been started. */
PINSTAGE_API void pinstage_file_release(struct pinstage_file *file);

PINSTAGE_END_DECLS

#endif
