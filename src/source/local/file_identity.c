/* SPDX-License-Identifier: MIT */
#include "base/arith.h"
#include "base/thread.h"
#include "source/local/file.h"
#include "source/local/file_times.h"
#include "source/local/sample.h"

#include <fcntl.h>
#include <sys/stat.h>

/*
 * Another machine's writes show only if the file server is asked. That costs a round trip, which
 * reads of this many bytes hide. After shorter ones it is asked once in this time.
 */
#define WORTH_ASKING (256 * PS_KIB)
#define LONGEST_UNASKED PS_SECOND

static bool has_one_version(const struct ps_local_file *file)
{
	return file->base.flags & PINSTAGE_FILE_SAME_VERSION;
}

static uint64_t nanoseconds_of(struct statx_timestamp time)
{
	return ps_nanoseconds(time.tv_sec, time.tv_nsec);
}

struct ps_file_status ps_file_status_of(const struct statx *now)
{
	return (struct ps_file_status){
		.inode = now->stx_ino,
		.born_ns = now->stx_mask & STATX_BTIME ? nanoseconds_of(now->stx_btime) : 0,
		.bytes = now->stx_size,
		.modified_ns = nanoseconds_of(now->stx_mtime),
		.changed_ns = nanoseconds_of(now->stx_ctime),
	};
}

/* Takes a descriptor and an empty path, or AT_FDCWD and the file's path. */
static int read_status(const struct ps_local_file *file, int fd, const char *path, int sync,
		       struct ps_file_status *status)
{
	uint64_t own_writes = file->identity.own_writes;
	struct statx now;

	if (statx(fd, path, AT_EMPTY_PATH | sync, PS_STATUS_MASK, &now))
		return errno == ENOENT || errno == ENOTDIR || errno == ESTALE
			       ? ps_local_fail_replaced(file)
			       : ps_fail_errno(errno, "cannot examine %s", file->base.name);
	*status = ps_file_status_of(&now);
	status->own_writes = own_writes;
	return 0;
}

/* The file's own writes, and those that the caller has declared, are no error. */
static bool may_change(const struct ps_local_file *file)
{
	return file->base.flags & (PINSTAGE_FILE_GROWING | PINSTAGE_FILE_WRITE);
}

static bool needs_checks(const struct ps_local_file *file)
{
	return file->base.regular && !(file->base.flags & PINSTAGE_FILE_IMMUTABLE);
}

struct samples {
	uint64_t spread, start;
	bool read;
};

/* The start is one of the parts, so it is cached once they have been read. */
static struct samples read_samples(const struct ps_local_file *file, uint64_t bytes, bool wait)
{
	struct samples samples = { 0 };

	samples.read = ps_sample_file(file, file->buffered.fd, bytes, wait, &samples.spread) &&
		       ps_sample_range(file->buffered.fd, 0, ps_min(bytes, PS_START_BYTES),
				       &samples.start);
	return samples;
}

static void keep_samples_locked(struct ps_file_identity *identity, struct samples samples)
{
	identity->sampled = samples.read;
	identity->sample_digest = samples.spread;
	identity->start_digest = samples.start;
}

/* Whatever takes a wait is left to ps_file_identity_settle(). */
static void take_locked(struct ps_local_file *file, const struct ps_file_status *status)
{
	struct ps_file_identity *identity = &file->identity;

	identity->status = *status;
	identity->taken = true;
	identity->stale = false;
	identity->coarse = false;
	identity->sampled = false;
	identity->unsettled = needs_checks(file) && !may_change(file);
	file->base.bytes = status->bytes;
	if (identity->unsettled && !file->on_fuse && !has_one_version(file))
		keep_samples_locked(identity, read_samples(file, status->bytes, false));
}

/* The file's lock is not held while it reads, since a submission takes that. */
static void settle_once(struct ps_local_file *file)
{
	struct ps_file_identity *identity = &file->identity, seen;
	struct samples samples = { 0 };

	pthread_mutex_lock(&file->lock);
	seen.status = identity->status;
	seen.renewed_at = identity->renewed_at;
	seen.sampled = identity->sampled;
	pthread_mutex_unlock(&file->lock);

	ps_expose_writes(file, file->buffered.fd, seen.status.changed_ns);
	if (!seen.sampled)
		samples = read_samples(file, seen.status.bytes, true);

	pthread_mutex_lock(&file->lock);
	if (identity->renewed_at == seen.renewed_at &&
	    identity->status.changed_ns == seen.status.changed_ns) {
		if (!seen.sampled)
			keep_samples_locked(identity, samples);
		identity->coarse = ps_times_too_coarse(&seen.status);
		identity->unsettled = false;
	}
	pthread_mutex_unlock(&file->lock);
}

void ps_file_identity_settle(struct ps_local_file *file)
{
	if (!file->identity.unsettled)
		return;
	pthread_mutex_lock(&file->settle_lock);
	while (file->identity.unsettled)
		settle_once(file);
	pthread_mutex_unlock(&file->settle_lock);
}

static uint64_t digest_version(const struct ps_local_file *file)
{
	struct ps_file_status status = file->identity.status;

	if (file->on_fuse)
		status.inode = status.born_ns = 0;
	return ps_sample_memory((const char *)&status, sizeof(status));
}

int ps_file_identity_fix(struct ps_local_file *file)
{
	struct ps_file_status status;
	int err = read_status(file, file->buffered.fd, "", AT_STATX_SYNC_AS_STAT, &status);

	if (err)
		return err;
	take_locked(file, &status);
	file->base.version = digest_version(file);
	file->base.version_may_repeat = ps_times_too_coarse(&status);
	ps_file_identity_settle(file);
	return 0;
}

void ps_local_add_header(struct pinstage_file *base, uint64_t offset, const char *data,
			 uint64_t bytes)
{
	struct ps_local_file *file = ps_local(base);
	struct ps_header_range *ranges = file->identity.header_ranges;
	unsigned int i = 0;

	if (!needs_checks(file) || may_change(file))
		return;
	pthread_mutex_lock(&file->lock);
	while (i < PS_MAX_HEADER_RANGES && ranges[i].bytes &&
	       (ranges[i].offset != offset || ranges[i].bytes != bytes))
		i++;
	if (i < PS_MAX_HEADER_RANGES)
		ranges[i] =
			(struct ps_header_range){ offset, bytes, ps_sample_memory(data, bytes) };
	pthread_mutex_unlock(&file->lock);
}

static bool has_same_stamps(const struct ps_file_status *a, const struct ps_file_status *b)
{
	return a->bytes == b->bytes && a->modified_ns == b->modified_ns;
}

static bool is_untouched_locked(const struct ps_file_identity *identity,
				const struct ps_file_status *now)
{
	return !identity->stale && !identity->coarse && has_same_stamps(&identity->status, now) &&
	       identity->status.changed_ns == now->changed_ns;
}

static bool has_same_samples_locked(const struct ps_local_file *file, int fd)
{
	const struct ps_file_identity *identity = &file->identity;
	uint64_t digest;

	for (unsigned int i = 0; i < PS_MAX_HEADER_RANGES; i++) {
		const struct ps_header_range *range = &identity->header_ranges[i];

		if (!ps_sample_range(fd, range->offset, range->bytes, &digest) ||
		    digest != range->digest)
			return false;
	}
	return identity->sampled &&
	       ps_sample_file(file, fd, identity->status.bytes, true, &digest) &&
	       digest == identity->sample_digest;
}

static bool overlaps_own_write_locked(const struct ps_file_identity *identity,
				      const struct ps_file_status *now)
{
	return identity->own_writers || now->own_writes != identity->own_writes;
}

/* A chmod or a new link moves only ctime, but so does a writer that sets mtime back. */
static bool is_same_version_locked(struct ps_local_file *file, int fd,
				   const struct ps_file_status *now)
{
	struct ps_file_identity *identity = &file->identity;
	bool coarse;

	if (is_untouched_locked(identity, now))
		return true;
	if (overlaps_own_write_locked(identity, now) && now->bytes == identity->status.bytes)
		return !identity->stale;
	coarse = ps_times_too_coarse(now);
	identity->stale =
		identity->stale || !has_same_stamps(&identity->status, now) ||
		((identity->sampled || !identity->unsettled) && !has_same_samples_locked(file, fd));
	identity->status.changed_ns = now->changed_ns;
	identity->coarse = coarse;
	return !identity->stale;
}

static int fail_written(const struct ps_local_file *file)
{
	return ps_fail(ESTALE,
		       "%s has been written since %s; %s again when nothing is writing to it, or "
		       "declare it as growing",
		       file->base.name, has_one_version(file) ? "it was opened" : "the load began",
		       has_one_version(file) ? "open it" : "load it");
}

static bool starts_otherwise_locked(const struct ps_file_identity *identity, int fd)
{
	uint64_t digest;

	return identity->sampled &&
	       ps_sample_range(fd, 0, ps_min(identity->status.bytes, PS_START_BYTES), &digest) &&
	       digest != identity->start_digest;
}

static int compare_versions(struct ps_local_file *file, int fd, const struct ps_file_status *now,
			    uint64_t launched_at)
{
	const struct ps_file_identity *identity = &file->identity;
	int err = 0;

	pthread_mutex_lock(&file->lock);
	if (identity->renewed_at > launched_at)
		err = fail_written(file);
	else if (identity->taken && !is_same_version_locked(file, fd, now))
		err = now->bytes < identity->status.bytes && !starts_otherwise_locked(identity, fd)
			      ? ps_file_fail_shrank(&file->base, now->bytes, identity->status.bytes)
			      : fail_written(file);
	pthread_mutex_unlock(&file->lock);
	return err;
}

int ps_local_fail_replaced(const struct ps_local_file *file)
{
	return ps_fail(ESTALE, "%s has been replaced or removed since it was opened; open it again",
		       file->base.name);
}

/* FUSE may number a file anew whenever it is looked up, so there only its size and times tell. */
static bool is_same_file(const struct ps_local_file *file, const struct ps_file_status *now)
{
	const struct ps_file_status *then = &file->identity.status;

	return file->on_fuse || (then->inode == now->inode && then->born_ns == now->born_ns);
}

int ps_file_identity_check_reopened(struct ps_local_file *file, int fd, bool direct,
				    uint64_t *inode)
{
	struct ps_file_status now;
	int err = read_status(file, fd, "", AT_STATX_SYNC_AS_STAT, &now);

	if (err)
		return err;
	*inode = now.inode;
	if (!is_same_file(file, &now))
		return ps_local_fail_replaced(file);
	if (may_change(file))
		return 0;
	/* A direct descriptor cannot read a sample, and an immutable file has none. */
	if (direct || !needs_checks(file))
		err = has_same_stamps(&file->identity.status, &now) ? 0 : fail_written(file);
	else
		err = compare_versions(file, fd, &now, PS_NEVER);
	if (!err && file->identity.stamped && needs_checks(file))
		ps_expose_writes(file, fd, now.changed_ns);
	return err;
}

/* Spares opening a file that has been closed, only to look at it. */
static bool is_untouched_at_path(struct ps_local_file *file, int sync)
{
	struct ps_file_status now;
	bool untouched;

	if (read_status(file, AT_FDCWD, file->path, sync, &now) || !is_same_file(file, &now))
		return false;
	pthread_mutex_lock(&file->lock);
	untouched = is_untouched_locked(&file->identity, &now);
	pthread_mutex_unlock(&file->lock);
	return untouched;
}

static int choose_sync(struct ps_file_identity *identity, uint64_t bytes)
{
	uint64_t now = ps_now();

	if (bytes < WORTH_ASKING && now - identity->asked_at < LONGEST_UNASKED)
		return AT_STATX_DONT_SYNC;
	identity->asked_at = now;
	return AT_STATX_FORCE_SYNC;
}

int ps_local_check_version(struct pinstage_file *base, uint64_t launched_at, uint64_t bytes,
			   uint64_t end)
{
	struct ps_local_file *file = ps_local(base);
	struct ps_file_status now;
	int err = 0, sync;

	if (!needs_checks(file))
		return 0;
	sync = choose_sync(&file->identity, bytes);
	if (!ps_descriptor_try_hold(&file->buffered)) {
		if (is_untouched_at_path(file, sync))
			return 0;
		err = ps_local_hold(file, &file->buffered, true);
	}
	if (err)
		return err;
	err = read_status(file, file->buffered.fd, "", sync, &now);
	if (!err && !may_change(file))
		err = compare_versions(file, file->buffered.fd, &now, launched_at);
	ps_descriptor_release(&file->buffered);
	/* Truncation sets the size and then clears the pages, so a read can have got zeros. */
	return err || now.bytes >= end ? err : ps_file_fail_shrank(&file->base, now.bytes, end);
}

int ps_local_watch_version(struct pinstage_file *base, uint64_t submitted_at)
{
	struct ps_local_file *file = ps_local(base);
	struct ps_file_identity *identity = &file->identity;
	struct ps_file_status now;
	int err;

	if (!needs_checks(file) || may_change(file) || has_one_version(file) ||
	    identity->watched_at > submitted_at)
		return 0;
	pthread_mutex_lock(&file->lock);
	err = read_status(file, file->buffered.fd, "", AT_STATX_SYNC_AS_STAT, &now);
	if (!err && !(identity->taken && is_same_version_locked(file, file->buffered.fd, &now))) {
		take_locked(file, &now);
		identity->renewed_at = ps_now();
	}
	if (!err)
		identity->watched_at = ps_now();
	pthread_mutex_unlock(&file->lock);
	return err;
}

void ps_local_begin_own_write(struct pinstage_file *base)
{
	struct ps_local_file *file = ps_local(base);

	pthread_mutex_lock(&file->lock);
	file->identity.own_writers++;
	pthread_mutex_unlock(&file->lock);
}

/*
 * Somebody else's write within the same tick must move the times too. No write is stamped earlier
 * than the last one, so setting mtime back by a nanosecond spares the wait for the next tick. That
 * takes the file's owner, and a filesystem that keeps nanoseconds.
 */
static int close_tick(const struct ps_local_file *file, struct ps_file_status *now)
{
	int fd = file->buffered.fd, err = read_status(file, fd, "", AT_STATX_FORCE_SYNC, now);
	struct timespec times[2] = { { .tv_nsec = UTIME_OMIT } };
	uint64_t earlier;

	if (err)
		return err;
	earlier = now->modified_ns - 1;
	times[1] = ps_timespec(earlier);
	if (!file->on_fuse && now->modified_ns % PS_MICROSECOND && !futimens(fd, times))
		err = read_status(file, fd, "", AT_STATX_SYNC_AS_STAT, now);
	if (!err && now->modified_ns != earlier)
		ps_outwait_writes(file, fd, now->changed_ns);
	return err;
}

/* A store changes no size, so a file that has another has been written by somebody else. */
static void accept_own_write_locked(struct ps_local_file *file, const struct ps_file_status *now)
{
	struct ps_file_identity *identity = &file->identity;

	identity->stale |= now->bytes != identity->status.bytes;
	if (identity->stale)
		return;
	identity->status.modified_ns = now->modified_ns;
	identity->status.changed_ns = now->changed_ns;
	identity->coarse = ps_times_too_coarse(now);
	keep_samples_locked(identity, read_samples(file, now->bytes, true));
	for (struct ps_header_range *range = identity->header_ranges;
	     range < identity->header_ranges + PS_MAX_HEADER_RANGES; range++)
		ps_sample_range(file->buffered.fd, range->offset, range->bytes, &range->digest);
}

/* If the file cannot be examined, its old times stand, and the next check finds it stale. */
void ps_local_end_own_write(struct pinstage_file *base)
{
	struct ps_local_file *file = ps_local(base);
	bool held = needs_checks(file) && !may_change(file) &&
		    !ps_local_hold(file, &file->buffered, true);
	struct ps_file_status now;

	pthread_mutex_lock(&file->lock);
	if (held && !close_tick(file, &now))
		accept_own_write_locked(file, &now);
	file->identity.own_writes++;
	file->identity.own_writers--;
	pthread_mutex_unlock(&file->lock);
	if (held)
		ps_descriptor_release(&file->buffered);
}
