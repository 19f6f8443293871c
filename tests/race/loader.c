/* SPDX-License-Identifier: MIT */
/* Many threads on each of two loaders that share a queue, and batches that outlive them. */
#include "race/race.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ROUNDS 6
#define WORKERS 6 /* dealt out to the loaders in turn */
#define JOBS 30	  /* for each worker in a round */

#define RECORD_BYTES 512
#define RECORDS 1000
#define BATCH 40
#define BATCHES (RECORDS / BATCH)
#define FILE_BYTES (RECORDS * (uint64_t)RECORD_BYTES)

enum field {
	FIXED,
	VARYING,
	FIELDS
};

struct data {
	uint64_t words[FILE_BYTES / sizeof(uint64_t)];
	struct pinstage_record table[RECORDS];
	char path[32];
	int fd;
};

struct round {
	const struct data *data;
	struct pinstage_stream *stream;	 /* NULL where the device has none */
	struct pinstage_loader *epoch;	 /* is taken to its end, once */
	struct pinstage_loader *endless; /* is sent back and forth meanwhile */
	atomic_uint times_taken[RECORDS];
	pthread_barrier_t all_done;
};

struct worker {
	struct round *round;
	struct pinstage_loader *loader;
	uint64_t random;
	pthread_t thread;
};

static struct pinstage_batch_info batch_info(const struct pinstage_batch *batch)
{
	struct pinstage_batch_info info = { .struct_size = sizeof(info) };

	OK(pinstage_batch_query(batch, &info));
	CHECK(info.count == BATCH && info.index < BATCHES);
	return info;
}

static void check_field(const struct data *data, const struct pinstage_batch *batch,
			enum field field)
{
	const uint64_t *records = batch_info(batch).records;
	struct pinstage_batch_field_info info = { .struct_size = sizeof(info) };
	uint8_t wanted[BATCH * RECORD_BYTES];
	uint64_t size = 0;

	OK(pinstage_batch_query_field(batch, field, &info));
	for (size_t i = 0; i < BATCH; i++) {
		struct pinstage_record place = { 0, records[i] * RECORD_BYTES, RECORD_BYTES };

		if (field == VARYING) {
			place = data->table[records[i]];
			CHECK(info.offsets[i] == size);
		}
		memcpy(wanted + size, (const uint8_t *)data->words + place.offset, place.length);
		size += place.length;
	}
	CHECK(info.bytes == size);
	check_buffer(info.buffer, 0, wanted, size);
	if (field == VARYING) {
		CHECK(memcmp(info.host, wanted, size) == 0);
		check_buffer(info.offset_buffer, 0, info.offsets, (BATCH + 1) * sizeof(uint64_t));
	}
}

static void use_and_release(struct worker *worker, struct pinstage_batch *batch)
{
	if (!batch)
		return;
	if (below(&worker->random, 4) == 0)
		usleep((useconds_t)random_size(&worker->random, 2000));
	check_field(worker->round->data, batch, FIXED);
	check_field(worker->round->data, batch, VARYING);
	OK(pinstage_batch_put(batch, below(&worker->random, 2) ? worker->round->stream : NULL));
}

/* Gives NULL at the end. The ring may be smaller than the number of workers. */
static struct pinstage_batch *take(struct worker *worker)
{
	const int64_t timeouts[] = { 0, 100 * MICROSECOND, PINSTAGE_FOREVER };
	const int64_t timeout_ns = timeouts[below(&worker->random, COUNT(timeouts))];
	struct pinstage_batch *batch;
	int err;

	while ((err = pinstage_loader_next(worker->loader, timeout_ns, &batch))) {
		CHECK(err == -ENOBUFS || (err == -ETIMEDOUT && timeout_ns != PINSTAGE_FOREVER));
		usleep(200);
	}
	return batch;
}

static void query(const struct worker *worker)
{
	struct pinstage_loader_info info = { .struct_size = sizeof(info) };

	OK(pinstage_loader_query(worker->loader, &info));
	CHECK(info.batches == BATCHES && info.batches_left <= BATCHES);
	CHECK(info.taken_bytes == info.buffered_bytes + info.direct_bytes + info.mapped_bytes);
	CHECK(info.taken_bytes >= info.taken_batches * BATCH * RECORD_BYTES);
}

static void take_to_the_end(struct worker *worker)
{
	for (struct pinstage_batch *batch = take(worker); batch; batch = take(worker)) {
		const uint64_t *records = batch_info(batch).records;

		for (size_t i = 0; i < BATCH; i++)
			atomic_fetch_add_explicit(&worker->round->times_taken[records[i]], 1,
						  memory_order_relaxed);
		query(worker);
		use_and_release(worker, batch);
	}
}

static void jump_about(struct worker *worker)
{
	uint8_t state[PINSTAGE_LOADER_STATE_BYTES];

	OK(pinstage_loader_save_state(worker->loader, state, PINSTAGE_LOADER_STATE_BYTES));
	for (int i = 0; i < JOBS; i++) {
		switch (below(&worker->random, 10)) {
		case 0:
			OK(pinstage_loader_seek(worker->loader, 1,
						below(&worker->random, BATCHES + 1)));
			break;
		case 1:
			OK(pinstage_loader_restore_state(worker->loader, state, sizeof(state)));
			break;
		case 2:
			OK(pinstage_loader_save_state(worker->loader, state,
						      PINSTAGE_LOADER_STATE_BYTES));
			break;
		case 3:
			query(worker);
			break;
		default:
			use_and_release(worker, take(worker));
		}
	}
}

/* The loaders are released meanwhile, and one goes with whichever batch is released last. */
static void *work(void *argument)
{
	struct worker *worker = argument;
	struct round *round = worker->round;
	struct pinstage_batch *last = NULL;
	int err;

	(worker->loader == round->epoch ? take_to_the_end : jump_about)(worker);
	pthread_barrier_wait(&round->all_done);
	err = pinstage_loader_next(round->endless, PINSTAGE_FOREVER, &last);
	CHECK(!err || err == -ENOBUFS);
	pthread_barrier_wait(&round->all_done);
	use_and_release(worker, last);
	return NULL;
}

static struct pinstage_loader *make_loader(const struct data *data, struct pinstage_queue *queue,
					   uint64_t flags, uint64_t *random)
{
	const char *path = data->path;
	const struct pinstage_field fields[FIELDS] = {
		[FIXED] = SIZED(pinstage_field, .paths = &path, .path_count = 1,
				.record_bytes = RECORD_BYTES),
		[VARYING] = SIZED(pinstage_field, .flags = PINSTAGE_FIELD_HOST_COPY, .paths = &path,
				  .path_count = 1, .table = data->table, .table_count = RECORDS),
	};
	struct pinstage_loader_options options =
		SIZED(pinstage_loader_options, .flags = flags | PINSTAGE_LOADER_SHUFFLE,
		      .batch_size = BATCH);
	struct pinstage_loader *loader;

	if (below(random, 2))
		options.flags |= PINSTAGE_LOADER_IMMUTABLE;
	options.prefetch = 1 + (uint32_t)below(random, 8);
	options.route = (uint32_t)below(random, PINSTAGE_ROUTE_MAPPED + 1);
	OK(pinstage_loader_create(queue, fields, FIELDS, &options, &loader));
	return loader;
}

static void run_round(struct round *round, struct pinstage_queue *queue, uint64_t *random)
{
	struct worker workers[WORKERS];

	round->epoch = make_loader(round->data, queue, 0, random);
	round->endless = make_loader(round->data, queue, PINSTAGE_LOADER_ENDLESS, random);
	OK(pthread_barrier_init(&round->all_done, NULL, WORKERS + 1));
	for (size_t i = 0; i < WORKERS; i++) {
		workers[i] = (struct worker){ .round = round,
					      .loader = i % 2 ? round->endless : round->epoch,
					      .random = next_random(random) };
		workers[i].thread = start_thread(work, &workers[i]);
	}
	pinstage_queue_release(queue);
	pthread_barrier_wait(&round->all_done);
	pinstage_loader_release(round->epoch);
	pthread_barrier_wait(&round->all_done);
	pinstage_loader_release(round->endless);
	for (size_t i = 0; i < WORKERS; i++)
		join_thread(workers[i].thread);
	OK(pthread_barrier_destroy(&round->all_done));
	for (size_t i = 0; i < RECORDS; i++)
		CHECK(round->times_taken[i] == 1);
}

static void make_data(struct data *data, uint64_t *random)
{
	for (size_t i = 0; i < COUNT(data->words); i++)
		data->words[i] = next_random(random);
	for (size_t i = 0; i < RECORDS; i++) {
		data->table[i].offset = below(random, FILE_BYTES - RECORD_BYTES);
		data->table[i].length = random_size(random, RECORD_BYTES) - 1;
	}
	data->fd = open_scratch();
	CHECK(write(data->fd, data->words, FILE_BYTES) == FILE_BYTES);
	snprintf(data->path, sizeof(data->path), "/proc/self/fd/%d", data->fd);
}

int main(int argc, char **argv)
{
	static struct data data;
	uint64_t random;
	struct pinstage_device *device = begin(argc, argv, &random);
	struct pinstage_stream *stream = wrap_default_stream(device);

	make_data(&data, &random);
	for (size_t i = 0; i < ROUNDS; i++) {
		struct pinstage_queue_options options =
			SIZED(pinstage_queue_options, .max_pinned_bytes = MIB, .max_lanes = 4,
			      .engine = i % 2 ? PINSTAGE_ENGINE_THREADS : PINSTAGE_ENGINE_URING);
		struct pinstage_queue *queue;

		OK(pinstage_queue_create(device, &options, &queue));
		run_round(&(struct round){ .data = &data, .stream = stream }, queue, &random);
	}
	OK(close(data.fd));
	pinstage_stream_release(stream);
	pinstage_device_release(device);
	return EXIT_SUCCESS;
}
