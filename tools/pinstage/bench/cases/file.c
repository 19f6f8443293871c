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

static int read_exactly(const struct rig *rig, void *data, uint64_t length, uint64_t offset)
{
	int64_t got = read_at(rig->fd, data, length, offset);

	if (got != (int64_t)length)
		return fail("cannot read %s: %s", rig->name,
			    got < 0 ? strerror(errno) : "it has shrunk");
	return interrupted() ? STATUS_FAILED : STATUS_OK;
}

int try_naive(const struct rig *rig, struct trial *trial)
{
	char *block = malloc(NAIVE_BLOCK);
	int status = block ? rig_spoil(rig, rig->buffer) : fail_memory();
	struct meter start = meter_now();

	for (uint64_t at = 0; !status && at < rig->bytes; at += NAIVE_BLOCK) {
		uint64_t length = smaller(NAIVE_BLOCK, rig->bytes - at);

		status = read_exactly(rig, block, length, at);
		if (!status)
			status = check(pinstage_buffer_write(rig->buffer, at, block, length, NULL));
	}
	trial->cost = meter_since(start);
	free(block);
	return status ? status : rig_verify(rig);
}

int time_extents(const struct rig *rig, struct pinstage_queue *queue,
		 const struct pinstage_extent *extents, uint64_t count, struct trial *trial)
{
	struct pinstage_transfer_options options = { .struct_size = sizeof(options),
						     .route = trial->route };
	struct pinstage_transfer *transfer;
	struct meter start;
	int err;

	if (rig_spoil(rig, extents->buffer))
		return STATUS_FAILED;
	start = meter_now();
	err = pinstage_transfer_load(queue, extents, count, &options, &transfer);
	if (!err)
		err = follow_unseen(transfer);
	trial->cost = meter_since(start);
	if (err != -ENOTSUP)
		return check(err);
	trial->impossible = "this route is not open to this file on this device";
	return STATUS_OK;
}

static int time_load(const struct rig *rig, struct pinstage_queue *queue, struct trial *trial)
{
	struct pinstage_extent all = { .struct_size = sizeof(all),
				       .file = rig->file,
				       .buffer = rig->buffer,
				       .length = rig->bytes };

	return time_extents(rig, queue, &all, 1, trial);
}

static int verify_load(const struct rig *rig, const struct trial *trial, int status)
{
	return status || trial->impossible ? status : rig_verify(rig);
}

int try_new_queue(const struct rig *rig, struct trial *trial)
{
	struct pinstage_queue *queue;
	struct meter start;
	int status = rig_create_queue(rig, &queue);

	if (status)
		return status;
	status = time_load(rig, queue, trial);
	start = meter_now();
	pinstage_queue_release(queue);
	trial->release_seconds = meter_since(start).seconds;
	return verify_load(rig, trial, status);
}

int try_old_queue(const struct rig *rig, struct trial *trial)
{
	int status = time_load(rig, rig->queue, trial);

	if (!status)
		status = time_load(rig, rig->queue, trial);
	return verify_load(rig, trial, status);
}
