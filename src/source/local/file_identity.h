/* SPDX-License-Identifier: MIT */
/*
 * Which version of a file is being read. Every write moves the file's times before it changes a
 * byte, so whatever was read before a look that finds them unmoved is of one version.
 */
#ifndef PS_SOURCE_LOCAL_FILE_IDENTITY_H
#define PS_SOURCE_LOCAL_FILE_IDENTITY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct pinstage_file;
struct ps_local_file;

/* An archive has its start, its directory, and the member that describes the others. */
#define PS_MAX_HEADER_RANGES 3

/* What statx(2) says. */
struct ps_file_status {
	uint64_t inode;
	uint64_t
		born_ns; /* 0 if that is not known. A new file often gets the inode of an old one */
	uint64_t bytes;
	uint64_t modified_ns;
	uint64_t changed_ns;
};

/* The file's lock guards it. With PINSTAGE_FILE_SAME_VERSION, the inode and birth never change. */
struct ps_file_identity {
	struct ps_file_status status;
	uint64_t
		start_digest; /* of the first few bytes, which tell a shorter file from a cut one */
	uint64_t sample_digest;
	struct ps_header_range {
		uint64_t offset, bytes, digest;
	} header_ranges[PS_MAX_HEADER_RANGES]; /* unused ones are empty */
	bool taken;
	atomic_bool unsettled; /* none of this version has been read yet */
	bool sampled;	       /* the sample could be read */
	bool coarse;	       /* its times count whole seconds, and it was written in the latest */
	bool stale;	       /* it has been seen to differ */
	uint64_t renewed_at;   /* by ps_now(), when it was last found to be of a newer version */
	_Atomic uint64_t watched_at; /* when a submission last looked */
	_Atomic uint64_t asked_at;   /* when a file server was last made to answer */
};

/* Takes the identity of a file that has just been opened for one version. */
int ps_file_identity_fix(struct ps_local_file *file);

/*
 * Comes before each read or mapping. The first after a submission has found a new version waits for
 * writes that are under way and reads the samples, which the submitting thread must not wait for.
 */
void ps_file_identity_settle(struct ps_local_file *file);

/* For a descriptor that has been opened by the file's path. Errors are those of a version's check.
 */
int ps_file_identity_check_reopened(struct ps_local_file *file, int fd, bool direct,
				    uint64_t *inode);

int ps_local_fail_replaced(const struct ps_local_file *file);

/* The source's operations. */
int ps_local_watch_version(struct pinstage_file *base, uint64_t submitted_at);
int ps_local_check_version(struct pinstage_file *base, uint64_t launched_at, uint64_t bytes,
			   uint64_t end);
void ps_local_add_header(struct pinstage_file *base, uint64_t offset, const char *data,
			 uint64_t bytes);

#endif
