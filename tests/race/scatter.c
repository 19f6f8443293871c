/* SPDX-License-Identifier: MIT */
/* Threads that cast, scatter into one buffer, and save it through one pool into one file. */
#include "race/race.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ROUNDS 8
#define WORKERS 4
#define CELLS 1500 /* of each worker, interleaved with those of the others */
#define CELL_BYTES UINT64_C(334)
#define BYTES (WORKERS * CELLS * CELL_BYTES)

struct round {
	struct source source;
	const char *path;
	struct pinstage_device *device;
	struct pinstage_queue *queue;
	struct pinstage_pool *pool;
	struct pinstage_buffer *buffer;
	struct pinstage_file *target;
	uint8_t *expected;
	pthread_barrier_t all_submitted;
};

struct worker {
	struct round *round;
	uint64_t index, random;
	struct pinstage_extent extents[CELLS];
	pthread_t thread;
};

/* What is swapped on its way in is swapped back by the save. */
static struct pinstage_transfer *start_loading(struct worker *worker, uint8_t *expected)
{
	const struct round *round = worker->round;
	const struct source *source = &round->source;
	struct pinstage_file *file = worker->index % 2 ? source->file : source->immutable_file;
	struct pinstage_transfer *transfer;

	for (uint64_t i = 0; i < CELLS; i++) {
		uint64_t from = below(&worker->random, BYTES - CELL_BYTES);
		uint64_t to = (i * WORKERS + worker->index) * CELL_BYTES;

		worker->extents[i] =
			SIZED(pinstage_extent, .file = file, .file_offset = from,
			      .buffer = round->buffer, .buffer_offset = to, .length = CELL_BYTES,
			      .conversion = worker->index > 1 ? PINSTAGE_CONVERT_SWAP16 : 0);
		if (expected)
			memcpy(expected + to, source->bytes + from, CELL_BYTES);
	}
	OK(pinstage_transfer_load(round->queue, worker->extents, CELLS, NULL, &transfer));
	return transfer;
}

static struct pinstage_transfer *start_saving(struct worker *worker)
{
	const struct round *round = worker->round;
	struct pinstage_transfer_options options =
		SIZED(pinstage_transfer_options, .pool = worker->index ? round->pool : NULL,
		      .route = (uint32_t)below(&worker->random, PINSTAGE_ROUTE_DIRECT + 1));
	struct pinstage_transfer *transfer;

	for (uint64_t i = 0; i < CELLS; i++) {
		worker->extents[i].file = round->target;
		worker->extents[i].file_offset = worker->extents[i].buffer_offset;
	}
	OK(pinstage_transfer_save(round->queue, worker->extents, CELLS, &options, &transfer));
	return transfer;
}

static void see_out(struct pinstage_transfer *transfer)
{
	OK(pinstage_transfer_wait(transfer, PINSTAGE_FOREVER));
	pinstage_transfer_release(transfer);
}

/* The workers race to load the kernel, and then share its staging buffers and streams. */
static void load_with_a_cast(struct worker *worker)
{
	const struct round *round = worker->round;
	const uint64_t count = random_size(&worker->random, 200 * KIB);
	const double scale = (double)worker->index + 1;
	struct pinstage_extent extent =
		SIZED(pinstage_extent, .file = round->source.file, .length = count,
		      .file_offset = below(&worker->random, BYTES - count),
		      .cast = &SIZED(pinstage_cast, .from = "U8", .to = "F32", .scale = &scale,
				     .scale_count = 1));
	float *expected = malloc(count * sizeof(*expected));
	struct pinstage_transfer *transfer;

	CHECK(expected);
	for (uint64_t i = 0; i < count; i++)
		expected[i] = (float)(round->source.bytes[extent.file_offset + i] * scale);
	OK(pinstage_buffer_alloc(round->device, count * sizeof(*expected), &extent.buffer));
	OK(pinstage_transfer_load(round->queue, &extent, 1, NULL, &transfer));
	pinstage_transfer_release(transfer); /* This one is cancelled while it runs. */
	OK(pinstage_transfer_load(round->queue, &extent, 1, NULL, &transfer));
	see_out(transfer);
	check_buffer(extent.buffer, 0, expected, count * sizeof(*expected));
	pinstage_buffer_release(extent.buffer);
	free(expected);
}

static void commit_in_steps(struct pinstage_file *file, int64_t timeout_ns)
{
	int err;

	do
		err = pinstage_file_commit(file, timeout_ns);
	while (err == -ETIMEDOUT);
	OK(err);
}

/* The second load overwrites the source of a save that may still be writing. */
static void *work(void *argument)
{
	struct worker *worker = argument;
	struct pinstage_transfer *save, *load;

	load_with_a_cast(worker);
	see_out(start_loading(worker, worker->round->expected));
	save = start_saving(worker);
	pthread_barrier_wait(&worker->round->all_submitted);
	OK(pinstage_transfer_wait_reusable(save, PINSTAGE_FOREVER));
	load = start_loading(worker, NULL);
	commit_in_steps(worker->round->target,
			worker->index % 2 ? PINSTAGE_FOREVER : 500 * MICROSECOND);
	see_out(save);
	see_out(load);
	return NULL;
}

static void check_and_remove(const struct round *round)
{
	uint8_t *actual = malloc(BYTES + 1);
	int fd = open(round->path, O_RDONLY | O_CLOEXEC);

	CHECK(actual && fd >= 0);
	CHECK(read(fd, actual, BYTES + 1) == BYTES);
	CHECK(memcmp(actual, round->expected, BYTES) == 0);
	OK(close(fd));
	OK(unlink(round->path));
	free(actual);
}

/* A device of its own, so that the workers race to load its kernel. */
static void open_round(struct round *round, const char *name, unsigned number)
{
	struct pinstage_region_options regions = { .struct_size = sizeof(regions) };

	OK(pinstage_device_open(name, &regions.device));
	OK(pinstage_queue_create(
		regions.device,
		&SIZED(pinstage_queue_options, .max_lanes = 4,
		       .max_pinned_bytes = number % 3 ? 4 * MIB : 256 * KIB,
		       .engine = number % 2 ? PINSTAGE_ENGINE_THREADS : PINSTAGE_ENGINE_URING),
		&round->queue));
	OK(pinstage_pool_create(&SIZED(pinstage_pool_options, .regions = &regions,
				       .max_bytes = number % 4 < 2 ? 16 * MIB : BYTES / 2),
				&round->pool));
	OK(pinstage_buffer_alloc(regions.device, BYTES, &round->buffer));
	OK(pinstage_file_create(round->path, NULL, &round->target));
	round->device = regions.device;
}

static void run_round(struct round *round, uint64_t *random)
{
	static struct worker workers[WORKERS];

	OK(pthread_barrier_init(&round->all_submitted, NULL, WORKERS + 1));
	for (size_t i = 0; i < WORKERS; i++) {
		workers[i].round = round;
		workers[i].index = i;
		workers[i].random = next_random(random);
		workers[i].thread = start_thread(work, &workers[i]);
	}
	pthread_barrier_wait(&round->all_submitted);
	pinstage_pool_release(round->pool);
	commit_in_steps(round->target, PINSTAGE_FOREVER);
	check_and_remove(round);
	for (size_t i = 0; i < WORKERS; i++)
		join_thread(workers[i].thread);
	OK(pthread_barrier_destroy(&round->all_submitted));
	pinstage_file_release(round->target);
	pinstage_buffer_release(round->buffer);
	pinstage_queue_release(round->queue);
	pinstage_device_release(round->device);
}

int main(int argc, char **argv)
{
	const char *directory = getenv("TMPDIR");
	char path[4096];
	struct round round = { .path = path, .expected = malloc(BYTES) };
	uint64_t random;

	CHECK(round.expected);
	pinstage_device_release(begin(argc, argv, &random));
	snprintf(path, sizeof(path), "%s/pinstage-race-%d", directory ? directory : "/var/tmp",
		 getpid());
	for (unsigned i = 0; i < ROUNDS; i++) {
		round.source = make_source(&random, BYTES);
		open_round(&round, argv[1], i);
		run_round(&round, &random);
		release_source(&round.source);
	}
	free(round.expected);
	return EXIT_SUCCESS;
}
