/* SPDX-License-Identifier: MIT */
/* Threads that open, load and release more files than may stay open, while the limit moves. */
#include "race/race.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define FILES 96
#define FILE_BYTES (8 * KIB)
#define THREADS 4
#define ROUNDS 40
#define EXTENTS 64

static struct pinstage_device *device;
static struct pinstage_queue *queue;
static char paths[FILES][256];
static uint8_t *contents[FILES];
static struct pinstage_file *shared[FILES];

static struct pinstage_file *open_one(uint64_t index)
{
	struct pinstage_file *file;

	OK(pinstage_file_open(paths[index],
			      &SIZED(pinstage_file_options, .flags = PINSTAGE_FILE_SAME_VERSION),
			      &file));
	return file;
}

static void load_some(uint64_t *random, struct pinstage_buffer *buffer)
{
	struct pinstage_transfer_options options = SIZED(
		pinstage_transfer_options, .route = below(random, 2) ? PINSTAGE_ROUTE_DIRECT : 0);
	struct pinstage_extent extents[EXTENTS];
	struct pinstage_transfer *transfer;
	uint64_t chosen[EXTENTS];

	for (uint64_t i = 0; i < EXTENTS; i++) {
		chosen[i] = below(random, FILES);
		extents[i] = SIZED(
			pinstage_extent, .file = i ? shared[chosen[i]] : open_one(chosen[i]),
			.buffer = buffer, .buffer_offset = i * FILE_BYTES, .length = FILE_BYTES);
	}
	OK(pinstage_transfer_load(queue, extents, EXTENTS, &options, &transfer));
	pinstage_file_release(extents[0].file);
	OK(pinstage_transfer_wait(transfer, PINSTAGE_FOREVER));
	pinstage_transfer_release(transfer);
	for (uint64_t i = 0; i < EXTENTS; i++)
		check_buffer(buffer, i * FILE_BYTES, contents[chosen[i]], FILE_BYTES);
}

static void *work(void *seed)
{
	struct pinstage_buffer *buffer;
	struct rlimit limit;

	OK(pinstage_buffer_alloc(device, EXTENTS * FILE_BYTES, &buffer));
	OK(getrlimit(RLIMIT_NOFILE, &limit));
	for (int round = 0; round < ROUNDS; round++) {
		limit.rlim_cur = 48 + below(seed, 2 * FILES);
		OK(setrlimit(RLIMIT_NOFILE, &limit));
		load_some(seed, buffer);
	}
	pinstage_buffer_release(buffer);
	return NULL;
}

int main(int argc, char **argv)
{
	uint64_t random, seeds[THREADS];
	pthread_t threads[THREADS];

	device = begin(argc, argv, &random);
	OK(pinstage_queue_create(
		device, &SIZED(pinstage_queue_options, .max_pinned_bytes = MIB, .max_lanes = 4),
		&queue));
	for (uint64_t i = 0; i < FILES; i++) {
		int fd = open_named_scratch(paths[i], sizeof(paths[i]));

		contents[i] = make_random(&random, FILE_BYTES);
		CHECK(write(fd, contents[i], FILE_BYTES) == FILE_BYTES);
		close(fd);
	}
	for (uint64_t i = 0; i < FILES; i++)
		shared[i] = open_one(i);
	for (int i = 0; i < THREADS; i++) {
		seeds[i] = next_random(&random);
		threads[i] = start_thread(work, &seeds[i]);
	}
	for (int i = 0; i < THREADS; i++)
		join_thread(threads[i]);
	for (uint64_t i = 0; i < FILES; i++) {
		pinstage_file_release(shared[i]);
		unlink(paths[i]);
		free(contents[i]);
	}
	pinstage_queue_release(queue);
	pinstage_device_release(device);
	return 0;
}
