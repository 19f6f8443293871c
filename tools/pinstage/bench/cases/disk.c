/* SPDX-License-Identifier: MIT */
/* The cases that measure the disk's limits. */
#include "bench/cases/case.h"

#include "common/command.h"
#include "common/interrupt.h"
#include "common/units.h"
#include "common/verify/random_data.h"

#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#define LARGE_BLOCK (4 * MIB)
#define READ_DEPTH 16

#define SMALL_BLOCK UINT64_C(4096)
#define RANDOM_DEPTH 512
#define RING_DEPTH 128
#define RANDOM_READS (UINT64_C(1) << 18)

#define PROBE_BYTES (256 * MIB)

struct disk_job {
	int fd;
	bool writes;
	uint64_t seed; /* if it is not 0, offsets are random within the span */
	uint64_t span;
	uint64_t bytes, block_bytes;
	unsigned int depth; /* requests in flight */
	bool by_rings;	    /* else by a thread each; only for reads of whole blocks */
};

struct disk_run {
	const struct disk_job *job;
	char *blocks;
	atomic_uint threads;
	_Atomic uint64_t next;
	atomic_int errnum;
};

/* Claims the next block of the job. Returns false if there is none, or the run is to stop. */
static bool claim_block(struct disk_run *run, uint64_t *at)
{
	*at = atomic_fetch_add(&run->next, run->job->block_bytes);
	return *at < run->job->bytes && !run->errnum && !interrupted();
}

static uint64_t offset_of(const struct disk_job *job, uint64_t at)
{
	uint64_t state = job->seed + at;

	if (!job->seed)
		return at;
	return random_data_next(&state) % (job->span / job->block_bytes) * job->block_bytes;
}

/* Records the result of a read or write, which is its bytes or a negative errno. */
static void take_result(struct disk_run *run, int64_t result, uint64_t length)
{
	if (result < 0)
		run->errnum = (int)-result;
	else if ((uint64_t)result < length)
		run->errnum = run->job->writes ? ENOSPC : ENODATA;
}

static void *move_blocks(void *argument)
{
	struct disk_run *run = argument;
	const struct disk_job *job = run->job;
	char *block = run->blocks + run->threads++ * job->block_bytes;

	for (uint64_t at; claim_block(run, &at);) {
		uint64_t length = smaller(job->block_bytes, job->bytes - at);
		off_t offset = (off_t)offset_of(job, at);
		ssize_t done = job->writes ? pwrite(job->fd, block, length, offset)
					   : pread(job->fd, block, job->block_bytes, offset);

		take_result(run, done < 0 ? -errno : done, length);
	}
	return NULL;
}

/* Nobody looks at the bytes, so it does no harm that two reads may share a block. */
static void keep_ring_full(struct disk_run *run, struct io_uring *ring)
{
	const struct disk_job *job = run->job;
	struct io_uring_cqe *cqe;
	unsigned int flying = 0;

	do {
		for (uint64_t at; flying < RING_DEPTH && claim_block(run, &at); flying++)
			io_uring_prep_read(io_uring_get_sqe(ring), job->fd,
					   run->blocks + at % (job->depth * job->block_bytes),
					   (unsigned int)job->block_bytes, offset_of(job, at));
		if (flying) {
			int result = io_uring_submit_and_wait(ring, 1);

			if (result < 0 && result != -EINTR && result != -EAGAIN) {
				run->errnum = -result;
				return;
			}
		}
		for (; io_uring_peek_cqe(ring, &cqe) == 0; flying--) {
			take_result(run, cqe->res, job->block_bytes);
			io_uring_cqe_seen(ring, cqe);
		}
	} while (flying || (run->next < job->bytes && !run->errnum && !interrupted()));
}

static void *read_by_ring(void *argument)
{
	struct disk_run *run = argument;
	struct io_uring ring;
	int err = io_uring_queue_init(RING_DEPTH, &ring, 0);

	if (err) {
		run->errnum = -err;
		return NULL;
	}
	keep_ring_full(run, &ring);
	io_uring_queue_exit(&ring);
	return NULL;
}

/* Returns 0 or an errno. A filesystem that cannot preallocate is written all the same. */
static int time_job(struct disk_job job, char *blocks, struct resource_usage *cost)
{
	struct disk_run run = { .job = &job, .blocks = blocks };
	struct resource_usage start;

	job.fd = open(fd_path(job.fd).text,
		      (job.writes ? O_WRONLY | O_TRUNC : O_RDONLY) | O_DIRECT | O_CLOEXEC);
	if (job.fd < 0)
		return errno;
	if (job.writes && fallocate(job.fd, 0, 0, (off_t)job.bytes) && errno != EOPNOTSUPP)
		run.errnum = errno;
	if (job.writes)
		fsync(job.fd);
	start = resource_usage_now();
	if (job.by_rings)
		run_in_parallel(job.depth / RING_DEPTH, read_by_ring, &run);
	else
		run_in_parallel(job.depth, move_blocks, &run);
	if (job.writes && !run.errnum && fsync(job.fd))
		run.errnum = errno;
	*cost = resource_usage_since(start);
	close(job.fd);
	return run.errnum;
}

static int run_job(const struct fixture *fixture, struct disk_job job, struct sample *sample)
{
	struct pinstage_region *blocks;
	int errnum;

	job.depth = (unsigned int)smaller(job.depth, (job.bytes - 1) / job.block_bytes + 1);
	if (check(pinstage_region_alloc(job.depth * job.block_bytes, NULL, &blocks)))
		return STATUS_FAILED;
	if (job.writes)
		random_data_fill_in_parallel(pinstage_region_data(blocks),
					     job.depth * job.block_bytes, random_data_seed(), 0);
	errnum = time_job(job, pinstage_region_data(blocks), &sample->cost);
	pinstage_region_release(blocks);
	sample->bytes = job.bytes;
	if (errnum == EINVAL)
		sample->skip_reason = job.writes ? "the filesystem allows no direct writes"
						 : "the file allows no direct reads";
	else if (errnum)
		return fail("cannot %s %s directly: %s", job.writes ? "write beside" : "read",
			    fixture->name, strerror(errnum));
	return STATUS_OK;
}

int measure_disk(const struct fixture *fixture, struct sample *sample)
{
	const struct disk_job job = { .fd = fixture->fd,
				      .bytes = fixture->bytes,
				      .block_bytes = LARGE_BLOCK,
				      .depth = READ_DEPTH };

	return run_job(fixture, job, sample);
}

/* io_uring is preferred, since the CPU time of hundreds of threads can halve the figure. */
static bool has_uring(const struct fixture *fixture)
{
	struct pinstage_queue_info queue = { .struct_size = sizeof(queue) };

	return pinstage_queue_query(fixture->queue, &queue) == 0 &&
	       queue.engine == PINSTAGE_ENGINE_URING;
}

int measure_disk_random(const struct fixture *fixture, struct sample *sample)
{
	const struct disk_job job = {
		.fd = fixture->fd,
		.seed = random_data_seed(),
		.span = fixture->bytes,
		.bytes = smaller(RANDOM_READS, fixture->bytes / SMALL_BLOCK) * SMALL_BLOCK,
		.block_bytes = SMALL_BLOCK,
		.depth = RANDOM_DEPTH,
		.by_rings = has_uring(fixture),
	};

	sample->operations = job.bytes / SMALL_BLOCK;
	if (job.bytes)
		return run_job(fixture, job, sample);
	sample->skip_reason = "there is too little of the file";
	return STATUS_OK;
}

/* Short runs only choose the depth. They can fit in a disk's cache, which a save does not. */
static int choose_depth(const struct fixture *fixture, struct disk_job *job, struct sample *sample)
{
	static const unsigned int depths[] = { 2, 8, 32 };
	struct disk_job probe = *job;
	double best = 0;

	probe.bytes = smaller(PROBE_BYTES, job->bytes);
	for (size_t i = 0; !sample->skip_reason && i < sizeof(depths) / sizeof(depths[0]); i++) {
		probe.depth = depths[i];
		if (run_job(fixture, probe, sample))
			return STATUS_FAILED;
		if (!i || sample->cost.seconds < best) {
			best = sample->cost.seconds;
			job->depth = probe.depth;
		}
	}
	return STATUS_OK;
}

int measure_disk_write(const struct fixture *fixture, struct sample *sample)
{
	struct disk_job job = { .writes = true,
				.bytes = (fixture->bytes + SMALL_BLOCK - 1) / SMALL_BLOCK *
					 SMALL_BLOCK,
				.block_bytes = LARGE_BLOCK };
	char path[PATH_MAX];
	int status = fixture_open_temporary(fixture, path, &job.fd, &sample->skip_reason);

	if (status || sample->skip_reason)
		return status;
	status = choose_depth(fixture, &job, sample);
	if (!status && !sample->skip_reason)
		status = run_job(fixture, job, sample);
	close(job.fd);
	return status;
}
