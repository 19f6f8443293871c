/* SPDX-License-Identifier: MIT */
/* An entry is named after its shard's real path, and has a header, the members and the extensions.
 */
#include "loader/records/index_cache.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#define MAGIC UINT64_C(0x5844495241545350) /* "PSTARIDX", which also tells the byte order */

/* Raise this whenever the layout changes, or a scan would find something else. */
#define FORMAT_VERSION 2

struct header {
	uint64_t checksum; /* This covers all that follows it in the entry. */
	uint64_t magic, format_version;
	uint64_t file_version, file_bytes;
	uint64_t member_bytes, extension_bytes, extension_count, sample_count;
	struct ps_key_sums sums;
};

/* The path has room for PATH_MAX. The XDG specification has relative directories ignored. */
static bool name_entry(const struct pinstage_file *file, char *path)
{
	const char *base = secure_getenv("XDG_CACHE_HOME"), *below = "";
	char real[PATH_MAX];
	const char *name = realpath(file->name, real) ? real : file->name;

	if (!base || base[0] != '/') {
		base = secure_getenv("HOME");
		below = "/.cache";
	}
	return base && base[0] == '/' && file->version &&
	       snprintf(path, PATH_MAX, "%s%s/pinstage/tar/%016" PRIx64, base, below,
			(uint64_t)XXH64(name, strlen(name), 0)) < PATH_MAX;
}

static uint64_t checksum_of(const struct header *header, const struct ps_webdataset *shard)
{
	uint64_t sum = XXH64(&header->magic, sizeof(*header) - sizeof(header->checksum), 0);

	sum = XXH64(shard->members.data, shard->members.bytes, sum);
	return XXH64(shard->extensions.data, shard->extensions.bytes, sum);
}

/* Whoever could write an entry could choose the bytes that a loader delivers. */
static bool is_private(const struct stat *status)
{
	return S_ISREG(status->st_mode) && status->st_uid == geteuid() &&
	       !(status->st_mode & (S_IWGRP | S_IWOTH));
}

static bool read_header(int fd, const struct pinstage_file *file, struct header *header)
{
	struct stat status;
	uint64_t bytes;

	return fstat(fd, &status) == 0 && is_private(&status) &&
	       read(fd, header, sizeof(*header)) == (ssize_t)sizeof(*header) &&
	       header->magic == MAGIC && header->format_version == FORMAT_VERSION &&
	       header->file_version == file->version && header->file_bytes == file->bytes &&
	       ps_add(header->member_bytes, header->extension_bytes, &bytes) &&
	       bytes == (uint64_t)status.st_size - sizeof(*header);
}

static bool read_text(int fd, uint64_t bytes, struct ps_text *text)
{
	*text = (struct ps_text){ .data = calloc(bytes + 1, 1), .bytes = bytes, .room = bytes + 1 };
	return text->data && read(fd, text->data, bytes) == (ssize_t)bytes;
}

static bool is_consistent(const struct ps_webdataset *shard)
{
	uint64_t count, extensions = 0;
	const struct ps_sample_member *members = ps_webdataset_members(shard, &count);

	for (uint64_t i = 0; i < count; i++)
		if (members[i].sample >= shard->sample_count ||
		    members[i].extension >= shard->extension_count)
			return false;
	for (uint64_t i = 0; i < shard->extensions.bytes; i++)
		extensions += !shard->extensions.data[i];
	return extensions == shard->extension_count && shard->sample_count <= count;
}

static bool read_entry(int fd, const struct pinstage_file *file, struct ps_webdataset *shard)
{
	struct header header;

	if (!read_header(fd, file, &header) ||
	    !read_text(fd, header.member_bytes, &shard->members) ||
	    !read_text(fd, header.extension_bytes, &shard->extensions))
		return false;
	shard->extension_count = header.extension_count;
	shard->sample_count = header.sample_count;
	shard->sums = header.sums;
	return header.checksum == checksum_of(&header, shard) && is_consistent(shard);
}

bool ps_index_cache_load(const struct pinstage_file *file, struct ps_webdataset *shard)
{
	char path[PATH_MAX];
	int fd = name_entry(file, path) ? open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)
					: -1;
	bool found = fd >= 0 && read_entry(fd, file, shard);

	if (fd >= 0)
		close(fd);
	if (!found)
		ps_webdataset_free(shard);
	return found;
}

/* Under sudo, root must not leave directories of its own in a user's home. */
static void make_directories(char *path)
{
	struct stat status = { .st_uid = geteuid() };

	for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		if (stat(path, &status) &&
		    (status.st_uid == geteuid() || (status.st_mode & S_ISVTX)))
			mkdir(path, 0700);
		*slash = '/';
	}
}

/* A write beyond the limit on a file's size would raise SIGXFSZ. */
static bool write_entry(int fd, const struct header *header, const struct ps_webdataset *shard)
{
	const struct iovec parts[] = { { ps_mutable(header), sizeof(*header) },
				       { shard->members.data, shard->members.bytes },
				       { shard->extensions.data, shard->extensions.bytes } };
	uint64_t bytes = sizeof(*header) + shard->members.bytes + shard->extensions.bytes;
	struct rlimit limit;

	return getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes <= limit.rlim_cur &&
	       writev(fd, parts, PS_COUNT(parts)) == (ssize_t)bytes;
}

/* The entry is not synced, since its checksum finds what a crash has lost. */
void ps_index_cache_store(const struct pinstage_file *file, const struct ps_webdataset *shard)
{
	struct header header = { .magic = MAGIC,
				 .format_version = FORMAT_VERSION,
				 .file_version = file->version,
				 .file_bytes = file->bytes,
				 .member_bytes = shard->members.bytes,
				 .extension_bytes = shard->extensions.bytes,
				 .extension_count = shard->extension_count,
				 .sample_count = shard->sample_count,
				 .sums = shard->sums };
	char path[PATH_MAX], draft[PATH_MAX + sizeof(".XXXXXX")];
	bool written;
	int fd;

	if (file->version_may_repeat || !name_entry(file, path))
		return;
	header.checksum = checksum_of(&header, shard);
	make_directories(path);
	snprintf(draft, sizeof(draft), "%s.XXXXXX", path);
	fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0)
		return;
	written = write_entry(fd, &header, shard);
	if (close(fd) || !written || rename(draft, path))
		unlink(draft);
}
