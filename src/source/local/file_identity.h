/* SPDX-License-Identifier: MIT */
/*
 * A file's identity says which version of it is being read. Every write moves the file's times
 * before it changes a byte. So if a check finds the times unmoved, all that was read before it is
 * of one version.
 */
#ifndef PS_SOURCE_LOCAL_FILE_IDENTITY_H
#define PS_SOURCE_LOCAL_FILE_IDENTITY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct pinstage_file;
struct ps_local_file;
struct statx;

/* An archive has its start, its directory, and the member that describes the others. */
#define PS_MAX_HEADER_RANGES 3

/* These values come from statx(2). */
struct ps_file_status {
	uint64_t inode;
	/* The birth is 0 if unknown. It tells a new file from an old one with the same inode. */
	uint64_t born_ns;
	uint64_t bytes;
	uint64_t modified_ns;
	uint64_t changed_ns;
	uint64_t own_writes; /* So many had ended before statx(2) was called. */
};

/*
 * The file's lock guards its identity. With PINSTAGE_FILE_SAME_VERSION, the inode and the birth
 * never change.
 */
struct ps_file_identity {
	struct ps_file_status status;
	uint64_t start_digest; /* The first few bytes tell a shorter file from one that was cut. */
	uint64_t sample_digest;
	struct ps_header_range {
		uint64_t offset, bytes, digest;
	} header_ranges[PS_MAX_HEADER_RANGES]; /* Unused ranges are empty. */
	bool taken;
	bool stamped; /* It was taken without a descriptor, so each opening waits for writers. */
	atomic_bool unsettled; /* none of this version has been read yet */
	bool sampled;	       /* The sample could be read. */
	bool coarse; /* The file's times count whole seconds, and it was written in the latest. */
	bool stale;  /* The file has been seen to differ. */
	uint64_t renewed_at;	     /* A newer version was last found at this ps_now(). */
	_Atomic uint64_t watched_at; /* A submission last looked at this time. */
	_Atomic uint64_t asked_at;   /* A file server last had to answer at this time. */
	unsigned int own_writers;    /* While any is at work, the file's times say nothing. */
	_Atomic uint64_t own_writes; /* So many have ended. */
};

/* Takes the identity of a file that has just been opened for one version. */
int ps_file_identity_fix(struct ps_local_file *file);

/*
 * Comes before each read or mapping. The first after a submission has found a new version waits for
 * writes that are under way and reads the samples, which the submitting thread must not wait for.
 */
void ps_file_identity_settle(struct ps_local_file *file);

/*
 * Checks a descriptor that has been opened by the file's path, before anything is read from it. Its
 * errors are those of ps_file_check_version().
 */
int ps_file_identity_check_reopened(struct ps_local_file *file, int fd, bool direct,
				    uint64_t *inode);

#define PS_STATUS_MASK (STATX_INO | STATX_SIZE | STATX_MTIME | STATX_CTIME | STATX_BTIME)
struct ps_file_status ps_file_status_of(const struct statx *now);

int ps_local_fail_replaced(const struct ps_local_file *file);

/* These are operations of the local source. */
int ps_local_watch_version(struct pinstage_file *base, uint64_t submitted_at);
int ps_local_check_version(struct pinstage_file *base, uint64_t launched_at, uint64_t bytes,
			   uint64_t end);
void ps_local_begin_own_write(struct pinstage_file *base);
void ps_local_end_own_write(struct pinstage_file *base);
void ps_local_add_header(struct pinstage_file *base, uint64_t offset, const char *data,
			 uint64_t bytes);

#endif
