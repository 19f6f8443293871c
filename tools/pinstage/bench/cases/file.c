/* SPDX-License-Identifier: MIT */
/* Moving the file to the device. */
#include "bench/cases/case.h"

#include "common/command.h"
#include "common/interrupt.h"
#include "common/progress.h"
#include "common/units.h"
#include "common/verify/reference_io.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define NAIVE_BLOCK (16 * MIB)

static int read_exactly(const struct fixture *fixture, void *data, uint64_t length, uint64_t offset)
{
	int64_t got = read_at(fixture->fd, data, length, offset);

	if (got != (int64_t)length)
		return fail("cannot read %s: %s", fixture->name,
			    got < 0 ? strerror(errno) : "it has shrunk");
	return interrupted() ? STATUS_FAILED : STATUS_OK;
}

int measure_naive(const struct fixture *fixture, struct sample *sample)
{
	char *block = malloc(NAIVE_BLOCK);
	int status = block ? fixture_poison(fixture, fixture->buffer) : fail_memory();
	struct resource_usage start = resource_usage_now();

	for (uint64_t at = 0; !status && at < fixture->bytes; at += NAIVE_BLOCK) {
		uint64_t length = smaller(NAIVE_BLOCK, fixture->bytes - at);

		status = read_exactly(fixture, block, length, at);
		if (!status)
			status = check(
				pinstage_buffer_write(fixture->buffer, at, block, length, NULL));
	}
	sample->cost = resource_usage_since(start);
	free(block);
	return status ? status : fixture_verify(fixture);
}

int time_extents(const struct fixture *fixture, struct pinstage_queue *queue,
		 const struct pinstage_extent *extents, uint64_t count, struct sample *sample)
{
	struct pinstage_transfer_options options = { .struct_size = sizeof(options),
						     .route = sample->route };
	struct pinstage_transfer *transfer;
	struct resource_usage start;
	int err;

	if (fixture_poison(fixture, extents->buffer))
		return STATUS_FAILED;
	start = resource_usage_now();
	err = pinstage_transfer_load(queue, extents, count, &options, &transfer);
	if (!err)
		err = wait_for_transfer(transfer);
	sample->cost = resource_usage_since(start);
	if (err != -ENOTSUP)
		return check(err);
	sample->skip_reason = "this route is not open to this file on this device";
	return STATUS_OK;
}

static int time_load(const struct fixture *fixture, struct pinstage_queue *queue,
		     struct sample *sample)
{
	struct pinstage_extent all = { .struct_size = sizeof(all),
				       .file = fixture->file,
				       .buffer = fixture->buffer,
				       .length = fixture->bytes };

	return time_extents(fixture, queue, &all, 1, sample);
}

static int verify_load(const struct fixture *fixture, const struct sample *sample, int status)
{
	return status || sample->skip_reason ? status : fixture_verify(fixture);
}

int measure_new_queue(const struct fixture *fixture, struct sample *sample)
{
	struct pinstage_queue *queue;
	struct resource_usage start;
	int status = fixture_create_queue(fixture, &queue);

	if (status)
		return status;
	status = time_load(fixture, queue, sample);
	start = resource_usage_now();
	pinstage_queue_release(queue);
	sample->release_seconds = resource_usage_since(start).seconds;
	return verify_load(fixture, sample, status);
}

int measure_old_queue(const struct fixture *fixture, struct sample *sample)
{
	int status = time_load(fixture, fixture->queue, sample);

	if (!status)
		status = time_load(fixture, fixture->queue, sample);
	return verify_load(fixture, sample, status);
}
