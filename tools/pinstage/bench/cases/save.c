/* SPDX-License-Identifier: MIT */
/* Moving device memory to a new file. */
#include "bench/cases/case.h"

#include "common/command.h"
#include "common/interrupt.h"
#include "common/units.h"
#include "common/verify/random_data.h"
#include "common/verify/verify.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define POOL_SPARE (16 * MIB)

struct save {
	const struct rig *rig;
	char path[PATH_MAX];
	uint64_t seed;		    /* of the bytes that are saved */
	struct pinstage_pool *pool; /* or NULL */
	struct pinstage_file *file;
	struct pinstage_transfer *transfer;
};

int try_link_back(const struct rig *rig, struct trial *trial)
{
	void *data = pinstage_region_data(rig->region);
	uint64_t seed = noise_seed(), length = 0;
	struct meter start;
	int status;

	noise_fill_in_parallel(data, rig->region_bytes, seed, 0);
	status = rig_flood(rig, rig->buffer);
	memset(data, 0, rig->region_bytes);
	start = meter_now();
	for (uint64_t at = 0; !status && at < rig->bytes; at += length) {
		length = smaller(rig->region_bytes, rig->bytes - at);
		status = check(pinstage_buffer_read(rig->buffer, at, data, length, NULL));
	}
	trial->cost = meter_since(start);
	if (!status)
		status =
			check(pinstage_buffer_write(rig->buffer, 0, data, rig->region_bytes, NULL));
	return status ? status : verify_noise(rig->buffer, 0, rig->region_bytes, seed);
}

/* A load starts the queue's lanes as a save would, and spares the disk. */
static int start_lanes(const struct rig *rig, int fd)
{
	const struct pinstage_transfer_options options = { .struct_size = sizeof(options),
							   .route = PINSTAGE_ROUTE_BUFFERED };
	struct pinstage_extent holes = { .struct_size = sizeof(holes),
					 .buffer = rig->buffer,
					 .length = smaller(GIB, rig->bytes) };
	struct pinstage_transfer *transfer;
	int err;

	if (ftruncate(fd, (off_t)holes.length))
		return fail("cannot write beside %s: %s; lower --size", rig->name, strerror(errno));
	err = pinstage_file_wrap(fd, NULL, &holes.file);
	if (!err)
		err = pinstage_transfer_load(rig->queue, &holes, 1, &options, &transfer);
	if (!err)
		err = follow_unseen(transfer);
	pinstage_file_release(holes.file);
	return check(err);
}

static int prepare(struct save *save, struct trial *trial)
{
	int fd, status = rig_open_scratch(save->rig, save->path, &fd, &trial->impossible);

	if (status || trial->impossible)
		return status;
	if (trial->first)
		status = start_lanes(save->rig, fd);
	close(fd);
	save->seed = noise_seed();
	return status ? status : rig_scramble(save->rig, save->seed);
}

static int begin(struct save *save)
{
	const struct pinstage_transfer_options options = { .struct_size = sizeof(options),
							   .pool = save->pool };
	struct pinstage_extent all = { .struct_size = sizeof(all),
				       .buffer = save->rig->buffer,
				       .length = save->rig->bytes };
	int err = pinstage_file_create(save->path, NULL, &save->file);

	all.file = save->file;
	if (!err)
		err = pinstage_transfer_save(save->rig->queue, &all, 1, &options, &save->transfer);
	return check(err);
}

static int commit(struct save *save)
{
	int err = follow_unseen(save->transfer);

	save->transfer = NULL;
	return check(err ? err : pinstage_file_commit(save->file, PINSTAGE_FOREVER));
}

/* The source is made again, since a trial may have overwritten it. */
static int verify_file(const struct save *save)
{
	const struct rig *rig = save->rig;
	struct progress unseen = progress_start("verifying", rig->bytes, true);
	struct pinstage_extent all = { .buffer = rig->buffer, .length = rig->bytes };
	int status, fd = open(save->path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return fail("cannot open %s to verify it: %s", save->path, strerror(errno));
	status = rig_scramble(rig, save->seed);
	if (!status)
		status = verify(&all, NULL, fd, save->path, &unseen);
	close(fd);
	return status;
}

static void clean_up(struct save *save)
{
	pinstage_transfer_release(save->transfer);
	pinstage_file_release(save->file);
	pinstage_pool_release(save->pool);
	if (save->file)
		unlink(save->path);
}

int try_save_durable(const struct rig *rig, struct trial *trial)
{
	struct save save = { .rig = rig };
	struct meter start;
	int status = prepare(&save, trial);

	if (status || trial->impossible)
		return status;
	start = meter_now();
	status = begin(&save);
	if (!status)
		status = commit(&save);
	trial->cost = meter_since(start);
	if (!status && trial->first)
		status = verify_file(&save);
	clean_up(&save);
	return status;
}

static int reserve_pool(struct save *save, struct trial *trial)
{
	const struct pinstage_region_options regions = { .struct_size = sizeof(regions),
							 .device = save->rig->device };
	const struct pinstage_pool_options options = {
		.struct_size = sizeof(options),
		.max_bytes = save->rig->bytes + 2 * POOL_SPARE,
		.reserve_bytes = save->rig->bytes + POOL_SPARE,
		.regions = &regions,
	};
	int err = pinstage_pool_create(&options, &save->pool);

	if (err != -ENOMEM)
		return check(err);
	trial->impossible = pinstage_last_error();
	return STATUS_OK;
}

static int wait_until_reusable(const struct save *save)
{
	int err;

	do
		err = pinstage_transfer_wait_reusable(save->transfer, GLANCE_NS);
	while (err == -ETIMEDOUT && !interrupted());
	return check(err);
}

/* Later runs abandon the file, since writing it takes many times as long as what is timed. */
int try_save_reusable(const struct rig *rig, struct trial *trial)
{
	struct save save = { .rig = rig };
	struct meter start;
	int status = prepare(&save, trial);

	if (!status && !trial->impossible)
		status = reserve_pool(&save, trial);
	if (status || trial->impossible)
		return status;
	start = meter_now();
	status = begin(&save);
	if (!status)
		status = wait_until_reusable(&save);
	trial->cost = meter_since(start);
	if (!status && trial->first &&
	    (rig_spoil(rig, rig->buffer) || commit(&save) || verify_file(&save)))
		status = STATUS_FAILED;
	clean_up(&save);
	return status;
}
