/* SPDX-License-Identifier: MIT */
/* Loaders and transfers on one queue. */
#include "support/fault/inject.h"
#include "support/loader/fixture.h"

#include <stdatomic.h>

#define BATCHES 40
#define PIECES 4

/* Each user of the queue is known by the length of its reads. */
static const uint64_t lengths[] = { 1000, 2000, 32 * KIB };

static atomic_bool held;
static struct io_request reads[2 * BATCHES + PIECES];

static void note_read(struct io_request *request)
{
	while (held)
		pause_a_while();
	if (request->number <= COUNT(reads))
		reads[request->number - 1] = *request;
}

TEST(loader_sharing, a_loader_takes_turns_as_one_transfer_and_reads_its_oldest_batch_first)
{
	struct pinstage_field fields[] = { make_field(lengths[0], BATCHES),
					   make_field(lengths[1], BATCHES) };
	uint64_t seen[COUNT(lengths)] = { 0 };
	struct pinstage_transfer *transfer;
	struct loader_fixture fixtures[2];
	struct setup setup;
	struct job job;

	on_the_host_only();
	setup = make_setup(SIZED(pinstage_queue_options, .max_lanes = 1,
				 .engine = PINSTAGE_ENGINE_THREADS,
				 .max_pinned_bytes = 2 * lengths[2]));
	job = make_load(&setup, PIECES * lengths[2]);
	for (size_t i = 0; i < COUNT(fixtures); i++)
		fixtures[i] =
			make_loader_fixture(&setup, &fields[i], 1, LOADER(.prefetch = BATCHES));
	held = true;
	intercept_io(note_read);
	for (size_t i = 0; i < COUNT(fixtures); i++)
		OK(pinstage_loader_seek(fixtures[i].loader, 0, 0));
	pause_a_while();
	transfer = start_load(&setup, &job.extent, 1);
	held = false;
	finish(transfer);
	for (size_t i = 0; i < COUNT(fixtures); i++)
		for (int batch = 0; batch < BATCHES; batch++)
			OK(pinstage_batch_put(take(&fixtures[i]), NULL));

	CHECK_EQ(io_requests_seen(), COUNT(reads));
	for (size_t i = 0; i < COUNT(reads); i++) {
		size_t user = (reads[i].length > lengths[0]) + (reads[i].length > lengths[1]);

		CHECK_EQ(reads[i].offset, seen[user]++ * lengths[user]);
		if (user == 2)
			CHECK_LE(i, COUNT(lengths) * (PIECES + 1));
	}
}
