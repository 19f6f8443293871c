/* SPDX-License-Identifier: MIT */
#include "source/local/sample.h"

#include "base/arith.h"

#include <fcntl.h>
#include <sys/uio.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

/* A file up to this size is read whole. */
#define CHUNK_BYTES (16 * PS_KIB)

#define HEAD_BYTES (4 * PS_KIB)
#define PART_BYTES UINT64_C(512)

/* Each part of a cold file is a trip to the disk, and a data set may have very many small files. */
#define BYTES_PER_PART (16 * PS_MIB)
#define FEWEST_PARTS 2
#define MOST_PARTS 8

struct range {
	uint64_t offset;
	uint64_t length; /* The length is at most CHUNK_BYTES. */
};

static bool add_range(int fd, int flags, struct range range, uint64_t *digest)
{
	char data[CHUNK_BYTES];

	for (uint64_t done = 0; done < range.length;) {
		struct iovec rest = { data + done, range.length - done };
		ssize_t got = preadv2(fd, &rest, 1, (off_t)(range.offset + done), flags);

		if (got > 0)
			done += (uint64_t)got;
		else if (!got || errno != EINTR)
			return false;
	}
	*digest = XXH64(data, range.length, *digest);
	return true;
}

/* Lists the file's head, and parts at equal distances, of which the last ends the file. */
static unsigned int list_ranges(const struct ps_local_file *file, uint64_t bytes,
				struct range *ranges)
{
	/* Behind FUSE there may be an object store, where each part is a request of its own. */
	uint64_t parts =
		file->on_fuse ? 1 : ps_clamp(bytes / BYTES_PER_PART, FEWEST_PARTS, MOST_PARTS);

	ranges[0] = (struct range){ 0, bytes <= CHUNK_BYTES ? bytes : HEAD_BYTES };
	if (bytes <= CHUNK_BYTES)
		return 1;
	for (uint64_t i = 1; i <= parts; i++)
		ranges[i] = (struct range){ bytes - (parts - i) * (bytes / parts) - PART_BYTES,
					    PART_BYTES };
	return (unsigned int)parts + 1;
}

bool ps_sample_file(const struct ps_local_file *file, int fd, uint64_t file_bytes, bool wait,
		    uint64_t *digest)
{
	struct range ranges[MOST_PARTS + 1];
	unsigned int count = list_ranges(file, file_bytes, ranges);
	bool read = true;

	/* The disk then fetches all at once, and the kernel reads nothing ahead. */
	for (unsigned int i = 0; count > 1 && !file->in_memory && i < count; i++)
		posix_fadvise(fd, (off_t)ranges[i].offset, (off_t)ranges[i].length,
			      POSIX_FADV_WILLNEED);
	*digest = 0;
	for (unsigned int i = 0; read && i < count; i++)
		read = add_range(fd, wait || file->in_memory ? 0 : RWF_NOWAIT, ranges[i], digest);
	return read;
}

bool ps_sample_range(int fd, uint64_t offset, uint64_t bytes, uint64_t *digest)
{
	bool read = true;

	*digest = 0;
	for (uint64_t at = 0; read && at < bytes; at += CHUNK_BYTES)
		read = add_range(fd, 0,
				 (struct range){ offset + at, ps_min(CHUNK_BYTES, bytes - at) },
				 digest);
	return read;
}

uint64_t ps_sample_memory(const char *data, uint64_t bytes)
{
	uint64_t digest = 0;

	for (uint64_t at = 0; data && at < bytes; at += CHUNK_BYTES)
		digest = XXH64(data + at, ps_min(CHUNK_BYTES, bytes - at), digest);
	return digest;
}
