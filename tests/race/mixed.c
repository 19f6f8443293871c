/* SPDX-License-Identifier: MIT */
/*
 * usage: mixed DEVICE [SEED [SECONDS]]
 *
 * Eight threads start loads, saves, loads of tensors and epochs, and leave each for another thread
 * to see out, cancel or release. Every byte is checked. Given a time, it runs for so long with
 * larger transfers, and fails unless what the process holds stays flat; that needs no sanitizer.
 * CUDA counts every process's memory, so PINSTAGE_TEST_SHARED_GPU=1 has that only printed.
 */
#include "race/race.h"
#include "race/usage.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WORKERS 8
#define ROUNDS 10
#define WARM_ROUNDS 3
#define JOBS 4 /* for each worker in a round, unless there is a time */

#define HEADER_BYTES 4096
#define TENSORS 16
#define RECORD_BYTES (4 * KIB)
#define MOST_RECORDS 64 /* in a batch */
#define OLD_BYTES 8	/* of the source, in a file that is to be replaced */

enum kind {
	LOAD,
	TENSOR_LOAD,
	SAVE,
	EPOCH,
	KINDS,
};

/* Part of the source, and where a job has it in its buffer. */
struct part {
	uint64_t offset, length, place;
};

struct job {
	enum kind kind;
	struct pinstage_buffer *buffer;
	struct part parts[3];
	uint32_t part_count;
	struct pinstage_transfer *transfer;
	struct pinstage_file *target;
	char path[4096];
	struct pinstage_loader *loader;
	struct pinstage_batch *batch;
};

struct worker {
	uint64_t random;
	struct pinstage_queue *queue; /* its own, which goes while others still have its jobs */
	uint64_t jobs[KINDS], stopped, checked_bytes, saved_bytes;
	pthread_t thread;
};

static struct pinstage_device *device;
static struct pinstage_stream *stream; /* NULL where the device has none */
static struct pinstage_queue *shared_queue;
static struct job *_Atomic waiting[WORKERS / 2];
static double round_ends; /* 0 without a time */

/* A safetensors file, whose data also serves as bytes and as records. */
static uint8_t *data;
static uint64_t data_bytes;
static char source_path[32];

static double seconds_now(void)
{
	struct timespec now;

	OK(clock_gettime(CLOCK_MONOTONIC, &now));
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static bool one_in(struct worker *worker, uint64_t count)
{
	return below(&worker->random, count) == 0;
}

static void pause_at_random(struct worker *worker)
{
	if (one_in(worker, 2))
		usleep((useconds_t)random_size(&worker->random, 4000));
}

static struct pinstage_queue *make_queue(uint64_t *random, uint64_t budget)
{
	struct pinstage_queue_options options =
		SIZED(pinstage_queue_options, .max_pinned_bytes = budget, .max_lanes = 4,
		      .engine = below(random, 2) ? PINSTAGE_ENGINE_URING : PINSTAGE_ENGINE_THREADS);
	struct pinstage_queue *queue;

	OK(pinstage_queue_create(device, &options, &queue));
	return queue;
}

static struct pinstage_queue *choose_queue(struct worker *worker)
{
	if (one_in(worker, 2))
		return shared_queue;
	if (!worker->queue)
		worker->queue = make_queue(&worker->random, 256 * KIB << below(&worker->random, 5));
	return worker->queue;
}

static struct pinstage_transfer_options choose_options(struct worker *worker)
{
	uint32_t route = (uint32_t)below(&worker->random, PINSTAGE_ROUTE_MAPPED + 1);

	return SIZED(pinstage_transfer_options, .route = route,
		     .after = one_in(worker, 4) ? stream : NULL);
}

/* Each lies within one of so many equal shares of the source. */
static void choose_parts(struct worker *worker, struct job *job, uint32_t count, uint64_t most,
			 uint64_t shares)
{
	const uint64_t share = data_bytes / shares;
	uint64_t place = 0;

	for (struct part *part = job->parts; part < job->parts + count; part++) {
		part->length = random_size(&worker->random, most);
		part->offset = below(&worker->random, shares) * share;
		part->offset += below(&worker->random, share - part->length + 1);
		part->place = place;
		place += part->length;
	}
	job->part_count = count;
	OK(pinstage_buffer_alloc(device, place, &job->buffer));
}

static struct pinstage_extent extent_of(const struct job *job, uint32_t index,
					struct pinstage_file *file, uint64_t file_offset)
{
	return SIZED(pinstage_extent, .file = file, .file_offset = file_offset,
		     .buffer = job->buffer, .buffer_offset = job->parts[index].place,
		     .length = job->parts[index].length, .group = index + 1);
}

static void start_load(struct worker *worker, struct job *job)
{
	struct pinstage_transfer_options options = choose_options(worker);
	struct pinstage_extent extents[COUNT(job->parts)];
	struct pinstage_file *file;

	choose_parts(worker, job, 1 + (uint32_t)below(&worker->random, COUNT(extents)),
		     data_bytes / (one_in(worker, 4) ? 2 : 32), 1);
	OK(pinstage_file_open(source_path,
			      &SIZED(pinstage_file_options,
				     .flags = one_in(worker, 2) ? PINSTAGE_FILE_IMMUTABLE : 0),
			      &file));
	for (uint32_t i = 0; i < job->part_count; i++)
		extents[i] = extent_of(job, i, file, HEADER_BYTES + job->parts[i].offset);
	OK(pinstage_transfer_load(choose_queue(worker), extents, job->part_count, &options,
				  &job->transfer));
	pinstage_file_release(file);
}

static void start_tensor_load(struct worker *worker, struct job *job)
{
	const uint64_t each = data_bytes / TENSORS;
	struct pinstage_transfer_options options = choose_options(worker);
	struct pinstage_tensor_target targets[COUNT(job->parts)];
	struct pinstage_slice slices[COUNT(job->parts)];
	struct pinstage_tensors *tensors;

	choose_parts(worker, job, COUNT(targets), each, TENSORS);
	for (uint32_t i = 0; i < job->part_count; i++) {
		const struct part *part = &job->parts[i];

		slices[i] = (struct pinstage_slice){ part->offset % each, part->length, 1 };
		targets[i] =
			SIZED(pinstage_tensor_target, .index = part->offset / each,
			      .slices = &slices[i], .buffer = job->buffer, .offset = part->place);
	}
	OK(pinstage_tensors_open(&(const char *){ source_path }, 1, NULL, &tensors));
	OK(pinstage_tensors_load(choose_queue(worker), tensors, targets, job->part_count, &options,
				 &job->transfer));
	pinstage_tensors_release(tensors);
}

static void start_save(struct worker *worker, struct job *job)
{
	struct pinstage_transfer_options options = choose_options(worker);
	const struct part *part = job->parts;
	struct pinstage_extent extent;
	int fd = open_named_scratch(job->path, sizeof(job->path));

	CHECK(write(fd, data, OLD_BYTES) == OLD_BYTES);
	OK(close(fd));
	choose_parts(worker, job, 1, one_in(worker, 256) ? data_bytes / 2 : 256 * KIB, 1);
	OK(pinstage_buffer_write(job->buffer, 0, data + part->offset, part->length, NULL));
	OK(pinstage_file_create(job->path, NULL, &job->target));
	extent = extent_of(job, 0, job->target, 0);
	OK(pinstage_transfer_save(choose_queue(worker), &extent, 1, &options, &job->transfer));
	worker->saved_bytes += part->length;
}

static void start_epoch(struct worker *worker, struct job *job)
{
	const struct pinstage_field field =
		SIZED(pinstage_field, .paths = &(const char *){ source_path }, .path_count = 1,
		      .header_bytes = &(uint64_t){ HEADER_BYTES }, .record_bytes = RECORD_BYTES);
	struct pinstage_loader_options options =
		SIZED(pinstage_loader_options, .seed = next_random(&worker->random),
		      .flags = PINSTAGE_LOADER_SHUFFLE | PINSTAGE_LOADER_ENDLESS);

	options.flags |= one_in(worker, 2) ? PINSTAGE_LOADER_IMMUTABLE : 0;
	options.batch_size = random_size(&worker->random, MOST_RECORDS);
	options.prefetch = 1 + (uint32_t)below(&worker->random, 8);
	options.route = choose_options(worker).route;
	OK(pinstage_loader_create(choose_queue(worker), &field, 1, &options, &job->loader));
	OK(pinstage_loader_next(job->loader, PINSTAGE_FOREVER, &job->batch));
}

static void check_and_put(struct worker *worker, struct pinstage_batch *batch)
{
	struct pinstage_batch_field_info field = { .struct_size = sizeof(field) };
	struct pinstage_batch_info info = { .struct_size = sizeof(info) };
	uint8_t wanted[MOST_RECORDS * RECORD_BYTES];

	OK(pinstage_batch_query(batch, &info));
	OK(pinstage_batch_query_field(batch, 0, &field));
	for (uint64_t i = 0; i < info.count; i++)
		memcpy(wanted + i * RECORD_BYTES, data + info.records[i] * RECORD_BYTES,
		       RECORD_BYTES);
	CHECK(field.bytes == info.count * RECORD_BYTES);
	check_buffer(field.buffer, 0, wanted, field.bytes);
	worker->checked_bytes += field.bytes;
	OK(pinstage_batch_put(batch, one_in(worker, 2) ? stream : NULL));
}

/* The loader goes in the middle of its prefetching, and before its first batch does. */
static void end_epoch(struct worker *worker, struct job *job)
{
	for (uint64_t left = below(&worker->random, 8); left; left--) {
		struct pinstage_batch *batch;

		OK(pinstage_loader_next(job->loader, PINSTAGE_FOREVER, &batch));
		check_and_put(worker, batch);
		if (one_in(worker, 4))
			OK(pinstage_loader_seek(job->loader, left, 0));
	}
	pause_at_random(worker);
	pinstage_loader_release(job->loader);
	check_and_put(worker, job->batch);
}

static void *cancel(void *transfer)
{
	pinstage_transfer_cancel(transfer);
	return NULL;
}

/* Each group that has arrived is right, whatever becomes of the rest. */
static void await_groups(struct worker *worker, const struct job *job)
{
	const bool cancels = one_in(worker, 3);
	const pthread_t other = start_thread(cancel, cancels ? job->transfer : NULL);
	int err;

	for (uint32_t i = 0; i < job->part_count; i++) {
		const struct part *part = &job->parts[i];

		err = pinstage_transfer_wait_group(job->transfer, i + 1, PINSTAGE_FOREVER);
		CHECK(!err || (cancels && err == -ECANCELED));
		if (err)
			break;
		check_buffer(job->buffer, part->place, data + part->offset, part->length);
		worker->checked_bytes += part->length;
	}
	err = pinstage_transfer_wait(job->transfer, PINSTAGE_FOREVER);
	CHECK(!err || (cancels && err == -ECANCELED));
	worker->stopped += err != 0;
	join_thread(other);
}

/* Once it has been released, nothing more arrives. */
static void end_load(struct worker *worker, struct job *job)
{
	const uint64_t length = job->parts->length;

	if (!one_in(worker, 4)) {
		await_groups(worker, job);
		pinstage_transfer_release(job->transfer);
		return;
	}
	pause_at_random(worker);
	worker->stopped += pinstage_transfer_wait(job->transfer, 0) != 0;
	pinstage_transfer_release(job->transfer);
	OK(pinstage_buffer_write(job->buffer, 0, data, length, NULL));
	pause_at_random(worker);
	check_buffer(job->buffer, 0, data, length);
}

static void check_and_remove(const char *path, const uint8_t *wanted, uint64_t length)
{
	uint8_t *found = malloc(length + 1);
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	CHECK(found && read(fd, found, length + 1) == (ssize_t)length);
	CHECK(memcmp(found, wanted, length) == 0);
	OK(close(fd));
	OK(unlink(path));
	free(found);
}

/* It may be cancelled while its commit waits for it, or be abandoned without one. */
static void end_save(struct worker *worker, struct job *job)
{
	const bool commits = !one_in(worker, 4), cancels = one_in(worker, 3);
	int err = commits ? pinstage_file_commit(job->target, 0) : -ECANCELED;

	if (cancels)
		pinstage_transfer_cancel(job->transfer);
	if (commits)
		err = pinstage_file_commit(job->target, PINSTAGE_FOREVER);
	CHECK(!err || (err == -ECANCELED && (cancels || !commits)));
	pinstage_file_release(job->target);
	pinstage_transfer_release(job->transfer);
	check_and_remove(job->path, err ? data : data + job->parts->offset,
			 err ? OLD_BYTES : job->parts->length);
	worker->checked_bytes += err ? 0 : job->parts->length;
	worker->stopped += err != 0;
}

static const struct {
	void (*start)(struct worker *, struct job *), (*end)(struct worker *, struct job *);
} kinds[KINDS] = {
	[LOAD] = { start_load, end_load },
	[TENSOR_LOAD] = { start_tensor_load, end_load },
	[SAVE] = { start_save, end_save },
	[EPOCH] = { start_epoch, end_epoch },
};

static void end_job(struct worker *worker, struct job *job)
{
	if (!job)
		return;
	kinds[job->kind].end(worker, job);
	worker->jobs[job->kind]++;
	pinstage_buffer_release(job->buffer);
	free(job);
}

static void *work(void *argument)
{
	static const enum kind odds[] = { LOAD, LOAD, LOAD, TENSOR_LOAD, TENSOR_LOAD, SAVE, EPOCH };
	struct worker *worker = argument;

	for (int done = 0; round_ends ? seconds_now() < round_ends : done < JOBS; done++) {
		struct job *job = calloc(1, sizeof(*job));

		CHECK(job);
		job->kind = odds[below(&worker->random, COUNT(odds))];
		kinds[job->kind].start(worker, job);
		if (one_in(worker, 8)) {
			pinstage_queue_release(worker->queue);
			worker->queue = NULL;
		}
		if (!one_in(worker, 3))
			job = atomic_exchange(&waiting[below(&worker->random, COUNT(waiting))],
					      job);
		end_job(worker, job);
	}
	pinstage_queue_release(worker->queue);
	worker->queue = NULL;
	return NULL;
}

/* Afterwards only the device and the shared queue are left. */
static void run_round(struct worker *workers)
{
	for (size_t i = 0; i < WORKERS; i++)
		workers[i].thread = start_thread(work, &workers[i]);
	for (size_t i = 0; i < WORKERS; i++)
		join_thread(workers[i].thread);
	for (size_t i = 0; i < COUNT(waiting); i++)
		end_job(workers, atomic_exchange(&waiting[i], NULL));
}

static void print_totals(const struct worker *workers)
{
	struct worker all = { 0 };

	for (const struct worker *worker = workers; worker < workers + WORKERS; worker++) {
		for (size_t kind = 0; kind < KINDS; kind++)
			all.jobs[kind] += worker->jobs[kind];
		all.stopped += worker->stopped;
		all.checked_bytes += worker->checked_bytes;
		all.saved_bytes += worker->saved_bytes;
	}
	printf("%" PRIu64 " loads, %" PRIu64 " of tensors, %" PRIu64 " saves, %" PRIu64
	       " loaders, %" PRIu64 " stopped; %.1f GB checked, %.2f saved; ",
	       all.jobs[LOAD], all.jobs[TENSOR_LOAD], all.jobs[SAVE], all.jobs[EPOCH], all.stopped,
	       (double)all.checked_bytes / 1e9, (double)all.saved_bytes / 1e9);
}

static int write_source(uint64_t *random)
{
	const uint64_t each = data_bytes / TENSORS, length = htole64(HEADER_BYTES - sizeof(length));
	int fd = open_scratch(), used = 0;

	CHECK(write(fd, &length, sizeof(length)) == sizeof(length));
	for (uint64_t i = 0; i < TENSORS; i++)
		used += dprintf(fd,
				"%c\"t%" PRIu64 "\":{\"dtype\":\"U8\",\"shape\":[%" PRIu64
				"],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}",
				i ? ',' : '{', i, each, i * each, (i + 1) * each);
	CHECK(dprintf(fd, "%-*s", HEADER_BYTES - (int)sizeof(length) - used, "}") > 0);
	data = make_random(random, data_bytes);
	CHECK(write(fd, data, data_bytes) == (ssize_t)data_bytes);
	snprintf(source_path, sizeof(source_path), "/proc/self/fd/%d", fd);
	return fd;
}

int main(int argc, char **argv)
{
	const double seconds = argc == 4 ? strtod(argv[3], NULL) : 0;
	struct worker workers[WORKERS] = { 0 };
	struct peak_usage warm = { 0 };
	uint64_t random;
	double began;
	int fd;

	if (seconds > 0)
		steady_malloc();
	device = begin(seconds > 0 ? 3 : argc, argv, &random);
	stream = wrap_default_stream(device);
	data_bytes = seconds > 0 ? 128 * MIB : 4 * MIB;
	fd = write_source(&random);
	shared_queue = make_queue(&random, data_bytes / 4);
	for (size_t i = 0; i < WORKERS; i++)
		workers[i].random = next_random(&random);
	began = seconds_now();
	for (int round = 1; round <= ROUNDS; round++) {
		round_ends = seconds > 0 ? began + seconds * round / ROUNDS : 0;
		run_round(workers);
		if (seconds > 0) {
			printf("%4.0f s: ", seconds_now() - began);
			print_totals(workers);
			take_reading(device, &warm, round <= WARM_ROUNDS);
		}
	}
	pinstage_queue_release(shared_queue);
	pinstage_stream_release(stream);
	pinstage_device_release(device);
	OK(close(fd));
	free(data);
	return EXIT_SUCCESS;
}
