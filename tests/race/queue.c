/* SPDX-License-Identifier: MIT */
/* Many threads on one queue, and two on each transfer. */
#include "race/race.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ROUNDS 12 /* each with a new queue, so that lanes start and stop under load */
#define WORKERS 6
#define JOBS 10 /* for each worker in a round */

#define SOURCE_BYTES (8 * MIB)
#define MAX_EXTENTS 3
#define MAX_LENGTH (2 * MIB)
#define MAX_PIPED (256 * KIB)

struct round {
	struct pinstage_device *device;
	struct pinstage_stream *stream; /* NULL where the device has none */
	struct source source;
	struct pinstage_queue *queue;
	pthread_barrier_t all_submitted;
};

struct worker {
	struct round *round;
	uint64_t random;
	struct pinstage_buffer *buffer;
	pthread_t thread;
};

/* One thread's dealings with a transfer. */
struct watch {
	const struct round *round;
	struct pinstage_transfer *transfer;
	uint64_t random;
	bool cancels;
	int result;
};

static uint64_t query_progress(struct pinstage_transfer *transfer, uint64_t before)
{
	struct pinstage_transfer_info info = { .struct_size = sizeof(info) };

	OK(pinstage_transfer_query(transfer, &info));
	CHECK(info.done_bytes == info.buffered_bytes + info.direct_bytes + info.mapped_bytes);
	CHECK(before <= info.done_bytes && info.done_bytes <= info.total_bytes);
	return info.done_bytes;
}

static void query_queue(struct pinstage_queue *queue)
{
	struct pinstage_queue_info info = { .struct_size = sizeof(info) };

	OK(pinstage_queue_query(queue, &info));
	CHECK(info.lanes >= 1 && info.lanes <= info.max_lanes);
	CHECK(info.pinned_bytes <= info.slot_bytes * info.slots_per_lane * info.max_lanes);
}

static void wait_in_steps(const struct watch *watch, int64_t timeout_ns)
{
	uint64_t done = 0;

	while (pinstage_transfer_wait(watch->transfer, timeout_ns) == -ETIMEDOUT) {
		done = query_progress(watch->transfer, done);
		query_queue(watch->round->queue);
		if (!timeout_ns)
			usleep(500);
	}
}

static void wait_on_descriptor(struct pinstage_transfer *transfer)
{
	struct pollfd ended = { .events = POLLIN };

	OK(pinstage_transfer_get_fd(transfer, &ended.fd));
	CHECK(poll(&ended, 1, -1) == 1);
	CHECK(pinstage_transfer_wait(transfer, 0) != -ETIMEDOUT);
}

static void *watch_to_the_end(void *argument)
{
	struct watch *watch = argument;
	struct pinstage_transfer *transfer = watch->transfer;
	int early = 0;

	if (watch->cancels) {
		usleep((useconds_t)random_size(&watch->random, 20000));
		pinstage_transfer_cancel(transfer);
	}
	switch (below(&watch->random, 6)) {
	case 0:
		wait_in_steps(watch, 0);
		break;
	case 1:
		wait_in_steps(watch, 500 * MICROSECOND);
		break;
	case 2:
		wait_on_descriptor(transfer);
		break;
	case 3:
		early = pinstage_transfer_wait_group(transfer, 1, PINSTAGE_FOREVER);
		break;
	case 4:
		if (watch->round->stream)
			early = pinstage_transfer_precede(transfer, watch->round->stream,
							  PINSTAGE_FOREVER);
		break;
	default:
		break;
	}
	watch->result = pinstage_transfer_wait(transfer, PINSTAGE_FOREVER);
	CHECK(!early || early == watch->result);
	return NULL;
}

/* Releases the transfer, and tells whether it is known to have moved all of its bytes. */
static bool see_out(struct worker *worker, struct pinstage_transfer *transfer)
{
	struct watch watches[2];
	pthread_t other;

	if (below(&worker->random, 10) == 0) {
		usleep((useconds_t)random_size(&worker->random, 20000));
		pinstage_transfer_release(transfer);
		return false;
	}
	for (size_t i = 0; i < COUNT(watches); i++) {
		watches[i] = (struct watch){ .round = worker->round, .transfer = transfer };
		watches[i].random = next_random(&worker->random);
		watches[i].cancels = below(&worker->random, 8) == 0;
	}
	other = start_thread(watch_to_the_end, &watches[1]);
	watch_to_the_end(&watches[0]);
	join_thread(other);
	CHECK(watches[0].result == watches[1].result);
	if (watches[0].result)
		CHECK(watches[0].result == -ECANCELED &&
		      (watches[0].cancels || watches[1].cancels));
	pinstage_transfer_release(transfer);
	return watches[0].result == 0;
}

static struct pinstage_transfer *submit(struct worker *worker, bool saving, uint32_t route,
					const struct pinstage_extent *extents, uint64_t count)
{
	struct pinstage_transfer_options options = SIZED(pinstage_transfer_options, .route = route);
	struct pinstage_transfer *transfer;

	if (below(&worker->random, 4) == 0)
		options.after = worker->round->stream;
	OK((saving ? pinstage_transfer_save : pinstage_transfer_load)(worker->round->queue, extents,
								      count, &options, &transfer));
	return transfer;
}

/* A range of the source, half of the time aligned as the direct route likes it. */
static struct pinstage_extent choose_extent(struct worker *worker, uint32_t index)
{
	const struct source *source = &worker->round->source;
	struct pinstage_extent extent =
		SIZED(pinstage_extent, .buffer = worker->buffer,
		      .buffer_offset = index * MAX_LENGTH, .group = index + 1);

	extent.file = below(&worker->random, 2) ? source->file : source->immutable_file;
	extent.file_offset = below(&worker->random, SOURCE_BYTES - MAX_LENGTH);
	if (below(&worker->random, 2))
		extent.file_offset -= extent.file_offset % (4 * KIB);
	extent.length =
		below(&worker->random, 4) ? random_size(&worker->random, MAX_LENGTH) : MAX_LENGTH;
	return extent;
}

static void check_loaded(const struct worker *worker, const struct pinstage_extent *extent)
{
	check_buffer(extent->buffer, extent->buffer_offset,
		     worker->round->source.bytes + extent->file_offset, extent->length);
}

static void load_from_a_file(struct worker *worker)
{
	uint32_t count = 1 + (uint32_t)below(&worker->random, MAX_EXTENTS);
	uint32_t route = (uint32_t)below(&worker->random, PINSTAGE_ROUTE_MAPPED + 1);
	struct pinstage_extent extents[MAX_EXTENTS];

	for (uint32_t i = 0; i < count; i++)
		extents[i] = choose_extent(worker, i);
	if (see_out(worker, submit(worker, false, route, extents, count)))
		for (uint32_t i = 0; i < count; i++)
			check_loaded(worker, &extents[i]);
}

/* Some of the source's bytes, for a save or a pipe. */
struct payload {
	const uint8_t *bytes;
	uint64_t length;
	int fd;
	uint64_t random;
	uint64_t arrived;
};

static struct payload choose_payload(struct worker *worker, uint64_t max_length)
{
	struct payload payload = { .bytes = worker->round->source.bytes };

	payload.bytes += below(&worker->random, SOURCE_BYTES - max_length);
	payload.length = random_size(&worker->random, max_length);
	payload.random = next_random(&worker->random);
	return payload;
}

/* The transfer is left with the last reference to its file. */
static bool move_payload(struct worker *worker, const struct payload *payload, int fd, bool saving)
{
	struct pinstage_extent extent =
		SIZED(pinstage_extent, .file = wrap_file(fd, saving ? PINSTAGE_FILE_WRITE : 0),
		      .buffer = worker->buffer, .length = payload->length, .group = 1);
	struct pinstage_transfer *transfer;

	if (saving)
		OK(pinstage_buffer_write(worker->buffer, 0, payload->bytes, payload->length, NULL));
	transfer = submit(worker, saving, PINSTAGE_ROUTE_AUTO, &extent, 1);
	pinstage_file_release(extent.file);
	return see_out(worker, transfer);
}

/* Now and then for long enough that the library takes a pipe to have stalled. */
static void pause_at_random(struct payload *payload)
{
	if (below(&payload->random, 8) == 0)
		usleep(10000);
}

/* Reads to the end, which may come early. */
static void *receive(void *argument)
{
	struct payload *payload = argument;
	uint8_t chunk[64 * KIB];
	ssize_t got;

	while ((got = read(payload->fd, chunk, sizeof(chunk))) > 0) {
		CHECK(payload->arrived + (uint64_t)got <= payload->length);
		CHECK(memcmp(chunk, payload->bytes + payload->arrived, (size_t)got) == 0);
		payload->arrived += (uint64_t)got;
		pause_at_random(payload);
	}
	CHECK(got == 0);
	return NULL;
}

static void *fixture(void *argument)
{
	struct payload *payload = argument;

	for (uint64_t sent = 0, chunk; sent < payload->length; sent += chunk) {
		chunk = random_size(&payload->random, MAX_PIPED);
		if (chunk > payload->length - sent)
			chunk = payload->length - sent;
		pause_at_random(payload);
		CHECK(write(payload->fd, payload->bytes + sent, chunk) == (ssize_t)chunk);
	}
	OK(close(payload->fd));
	return NULL;
}

static void save_to_a_file(struct worker *worker)
{
	struct payload payload = choose_payload(worker, MAX_LENGTH);

	payload.fd = open_scratch();
	if (move_payload(worker, &payload, payload.fd, true)) {
		receive(&payload);
		CHECK(payload.arrived == payload.length);
	}
	OK(close(payload.fd));
}

static void save_to_a_pipe(struct worker *worker)
{
	struct payload payload = choose_payload(worker, MAX_PIPED);
	pthread_t reader;
	int ends[2];
	bool whole;

	OK(pipe(ends));
	payload.fd = ends[0];
	reader = start_thread(receive, &payload);
	whole = move_payload(worker, &payload, ends[1], true);
	OK(close(ends[1]));
	join_thread(reader);
	OK(close(ends[0]));
	CHECK(!whole || payload.arrived == payload.length);
}

static void load_from_a_pipe(struct worker *worker)
{
	struct payload payload = choose_payload(worker, MAX_PIPED);
	uint8_t unwanted[4 * KIB];
	pthread_t writer;
	int ends[2];

	OK(pipe(ends));
	payload.fd = ends[1];
	writer = start_thread(fixture, &payload);
	if (move_payload(worker, &payload, ends[0], false))
		check_buffer(worker->buffer, 0, payload.bytes, payload.length);
	while (read(ends[0], unwanted, sizeof(unwanted)) > 0)
		;
	join_thread(writer);
	OK(close(ends[0]));
}

/* The queue is released meanwhile, and goes with whichever transfer is released last. */
static void outlive_the_queue(struct worker *worker)
{
	struct pinstage_extent extent = choose_extent(worker, 0);
	struct pinstage_transfer *transfer = submit(worker, false, PINSTAGE_ROUTE_AUTO, &extent, 1);

	pthread_barrier_wait(&worker->round->all_submitted);
	OK(pinstage_transfer_wait(transfer, PINSTAGE_FOREVER));
	pinstage_transfer_release(transfer);
	check_loaded(worker, &extent);
}

static void *work(void *argument)
{
	static void (*const jobs[])(struct worker *) = {
		load_from_a_file, load_from_a_file, load_from_a_file,
		load_from_a_pipe, save_to_a_file,   save_to_a_pipe,
	};
	struct worker *worker = argument;

	OK(pinstage_buffer_alloc(worker->round->device, MAX_EXTENTS * MAX_LENGTH, &worker->buffer));
	for (int i = 0; i < JOBS; i++)
		jobs[below(&worker->random, COUNT(jobs))](worker);
	outlive_the_queue(worker);
	pinstage_buffer_release(worker->buffer);
	return NULL;
}

static void run_round(struct round *round, uint32_t engine, uint64_t budget, uint64_t *random)
{
	struct worker workers[WORKERS];

	OK(pinstage_queue_create(round->device,
				 &SIZED(pinstage_queue_options, .max_pinned_bytes = budget,
					.engine = engine, .max_lanes = 4),
				 &round->queue));
	OK(pthread_barrier_init(&round->all_submitted, NULL, WORKERS + 1));
	for (size_t i = 0; i < WORKERS; i++) {
		workers[i] = (struct worker){ .round = round, .random = next_random(random) };
		workers[i].thread = start_thread(work, &workers[i]);
	}
	pthread_barrier_wait(&round->all_submitted);
	pinstage_queue_release(round->queue);
	for (size_t i = 0; i < WORKERS; i++)
		join_thread(workers[i].thread);
	OK(pthread_barrier_destroy(&round->all_submitted));
}

int main(int argc, char **argv)
{
	const uint64_t budgets[] = { 4 * MIB, 256 * KIB, 4 * MIB };
	uint64_t random;
	struct round round = { .device = begin(argc, argv, &random) };

	round.stream = wrap_default_stream(round.device);
	round.source = make_source(&random, SOURCE_BYTES);
	for (size_t i = 0; i < ROUNDS; i++)
		run_round(&round, i % 2 ? PINSTAGE_ENGINE_THREADS : PINSTAGE_ENGINE_URING,
			  budgets[i % COUNT(budgets)], &random);
	release_source(&round.source);
	pinstage_stream_release(round.stream);
	pinstage_device_release(round.device);
	return EXIT_SUCCESS;
}
