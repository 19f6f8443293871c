/* SPDX-License-Identifier: MIT */
/*
 * Threads load boxes of one chunked array, or give up on them, while its files are replaced by
 * equal ones and the cache's budget changes.
 */
#include "race/race.h"
#include "support/tensor/volume.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ROUNDS 4
#define WORKERS 4
#define LOADS 15

struct round {
	struct volume volume;
	struct pinstage_device *device;
	struct pinstage_queue *queue;
	struct pinstage_tensors *tensors;
};

struct worker {
	const struct round *round;
	uint64_t random;
	pthread_t thread;
};

static void load_a_box(struct worker *worker)
{
	const struct round *round = worker->round;
	struct pinstage_slice slices[VOLUME_MAX_RANK];
	struct pinstage_tensor_target target = SIZED(pinstage_tensor_target, .slices = slices);
	struct pinstage_transfer *transfer;
	uint16_t *expected;
	uint64_t count;

	for (uint64_t axis = 0; axis < round->volume.rank; axis++) {
		uint64_t size = round->volume.shape[axis], start = below(&worker->random, size / 2);

		slices[axis] =
			(struct pinstage_slice){ start, 1 + below(&worker->random, size - start),
						 1 };
	}
	expected = volume_box(&round->volume, slices, &count);
	OK(pinstage_buffer_alloc(round->device, 2 * count, &target.buffer));
	OK(pinstage_tensors_load(round->queue, round->tensors, &target, 1, NULL, &transfer));
	if (below(&worker->random, 4)) {
		OK(pinstage_transfer_wait(transfer, PINSTAGE_FOREVER));
		check_buffer(target.buffer, 0, expected, 2 * count);
	} else {
		pinstage_transfer_wait(transfer,
				       (int64_t)below(&worker->random, 500) * MICROSECOND);
	}
	pinstage_transfer_release(transfer);
	pinstage_buffer_release(target.buffer);
	free(expected);
}

static void *work(void *argument)
{
	struct worker *worker = argument;

	for (unsigned int i = 0; i < LOADS; i++) {
		load_a_box(worker);
		if (!below(&worker->random, 4))
			pinstage_chunk_cache_resize(random_size(&worker->random, MIB));
	}
	return NULL;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	(void)status;
	(void)kind;
	(void)walk;
	return remove(path);
}

static void run_round(struct round *round, const char *folder, uint64_t *random)
{
	struct pinstage_chunk_cache_info cache = { .struct_size = sizeof(cache) };
	struct worker workers[WORKERS];

	volume_write_zarr(&round->volume, folder);
	OK(pinstage_tensors_open(&folder, 1, NULL, &round->tensors));
	for (size_t i = 0; i < WORKERS; i++) {
		workers[i] = (struct worker){ .round = round, .random = next_random(random) };
		workers[i].thread = start_thread(work, &workers[i]);
	}
	volume_write_zarr(&round->volume, folder);
	volume_write_zarr(&round->volume, folder);
	for (size_t i = 0; i < WORKERS; i++)
		join_thread(workers[i].thread);
	pinstage_tensors_release(round->tensors);
	pinstage_queue_release(round->queue);
	OK(pinstage_chunk_cache_query(&cache));
	CHECK(cache.decodes && !cache.bytes);
	OK(nftw(folder, remove_entry, 1, FTW_DEPTH | FTW_PHYS));
}

int main(int argc, char **argv)
{
	const char *directory = getenv("TMPDIR");
	struct round round = { .volume = { .rank = 3,
					   .shape = { 30, 60, 90 },
					   .chunk_shape = { 8, 16, 32 },
					   .absent_every = 7 } };
	char folder[4096];
	uint64_t random;

	round.device = begin(argc, argv, &random);
	snprintf(folder, sizeof(folder), "%s/pinstage-race-%d", directory ? directory : "/var/tmp",
		 getpid());
	for (unsigned int i = 0; i < ROUNDS; i++) {
		round.volume.shard_chunks = i & 2;
		OK(pinstage_queue_create(
			round.device,
			&SIZED(pinstage_queue_options, .max_lanes = 4, .max_pinned_bytes = 4 * MIB,
			       .engine = i % 2 ? PINSTAGE_ENGINE_THREADS : PINSTAGE_ENGINE_URING),
			&round.queue));
		run_round(&round, folder, &random);
	}
	pinstage_device_release(round.device);
	return EXIT_SUCCESS;
}
