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
	const struct fixture *fixture;
	char path[PATH_MAX];
	uint64_t seed;		    /* of the bytes that are saved */
	struct pinstage_pool *pool; /* or NULL */
	struct pinstage_file *file;
	struct pinstage_transfer *transfer;
};

int measure_link_back(const struct fixture *fixture, struct sample *sample)
{
	void *data = pinstage_region_data(fixture->region);
	uint64_t seed = random_data_seed(), length = 0;
	struct resource_usage start;
	int status;

	random_data_fill_in_parallel(data, fixture->region_bytes, seed, 0);
	status = fixture_fill_from_region(fixture, fixture->buffer);
	memset(data, 0, fixture->region_bytes);
	start = resource_usage_now();
	for (uint64_t at = 0; !status && at < fixture->bytes; at += length) {
		length = smaller(fixture->region_bytes, fixture->bytes - at);
		status = check(pinstage_buffer_read(fixture->buffer, at, data, length, NULL));
	}
	sample->cost = resource_usage_since(start);
	if (!status)
		status = check(pinstage_buffer_write(fixture->buffer, 0, data,
						     fixture->region_bytes, NULL));
	return status ? status
		      : verify_random_data(fixture->buffer, 0, fixture->region_bytes, seed);
}

/* A load starts the queue's lanes as a save would, and spares the disk. */
static int start_lanes(const struct fixture *fixture, int fd)
{
	const struct pinstage_transfer_options options = { .struct_size = sizeof(options),
							   .route = PINSTAGE_ROUTE_BUFFERED };
	struct pinstage_extent holes = { .struct_size = sizeof(holes),
					 .buffer = fixture->buffer,
					 .length = smaller(GIB, fixture->bytes) };
	struct pinstage_transfer *transfer;
	int err;

	if (ftruncate(fd, (off_t)holes.length))
		return fail("cannot write beside %s: %s; lower --size", fixture->name,
			    strerror(errno));
	err = pinstage_file_wrap(fd, NULL, &holes.file);
	if (!err)
		err = pinstage_transfer_load(fixture->queue, &holes, 1, &options, &transfer);
	if (!err)
		err = wait_for_transfer(transfer);
	pinstage_file_release(holes.file);
	return check(err);
}

static int prepare_save(struct save *save, struct sample *sample)
{
	int fd, status = fixture_open_temporary(save->fixture, save->path, &fd,
						&sample->skip_reason);

	if (status || sample->skip_reason)
		return status;
	if (sample->first)
		status = start_lanes(save->fixture, fd);
	close(fd);
	save->seed = random_data_seed();
	return status ? status : fixture_fill_random(save->fixture, save->seed);
}

static int start_save(struct save *save)
{
	const struct pinstage_transfer_options options = { .struct_size = sizeof(options),
							   .pool = save->pool };
	struct pinstage_extent all = { .struct_size = sizeof(all),
				       .buffer = save->fixture->buffer,
				       .length = save->fixture->bytes };
	int err = pinstage_file_create(save->path, NULL, &save->file);

	all.file = save->file;
	if (!err)
		err = pinstage_transfer_save(save->fixture->queue, &all, 1, &options,
					     &save->transfer);
	return check(err);
}

static int commit_save(struct save *save)
{
	int err = wait_for_transfer(save->transfer);

	save->transfer = NULL;
	return check(err ? err : pinstage_file_commit(save->file, PINSTAGE_FOREVER));
}

/* The source is made again, since a run may have overwritten it. */
static int verify_file(const struct save *save)
{
	const struct fixture *fixture = save->fixture;
	struct progress no_progress = progress_start("verifying", fixture->bytes, true);
	struct pinstage_extent all = { .buffer = fixture->buffer, .length = fixture->bytes };
	int status, fd = open(save->path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return fail("cannot open %s to verify it: %s", save->path, strerror(errno));
	status = fixture_fill_random(fixture, save->seed);
	if (!status)
		status = verify_extent(&all, NULL, fd, save->path, &no_progress);
	close(fd);
	return status;
}

static void release_save(struct save *save)
{
	pinstage_transfer_release(save->transfer);
	pinstage_file_release(save->file);
	pinstage_pool_release(save->pool);
	if (save->file)
		unlink(save->path);
}

int measure_save_durable(const struct fixture *fixture, struct sample *sample)
{
	struct save save = { .fixture = fixture };
	struct resource_usage start;
	int status = prepare_save(&save, sample);

	if (status || sample->skip_reason)
		return status;
	start = resource_usage_now();
	status = start_save(&save);
	if (!status)
		status = commit_save(&save);
	sample->cost = resource_usage_since(start);
	if (!status && sample->first)
		status = verify_file(&save);
	release_save(&save);
	return status;
}

static int reserve_pool(struct save *save, struct sample *sample)
{
	const struct pinstage_region_options regions = { .struct_size = sizeof(regions),
							 .device = save->fixture->device };
	const struct pinstage_pool_options options = {
		.struct_size = sizeof(options),
		.max_bytes = save->fixture->bytes + 2 * POOL_SPARE,
		.reserve_bytes = save->fixture->bytes + POOL_SPARE,
		.regions = &regions,
	};
	int err = pinstage_pool_create(&options, &save->pool);

	if (err != -ENOMEM)
		return check(err);
	sample->skip_reason = pinstage_last_error();
	return STATUS_OK;
}

static int wait_until_reusable(const struct save *save)
{
	int err;

	do
		err = pinstage_transfer_wait_reusable(save->transfer, POLL_INTERVAL_NS);
	while (err == -ETIMEDOUT && !interrupted());
	return check(err);
}

/* Later runs abandon the file, since writing it takes many times as long as what is timed. */
int measure_save_reusable(const struct fixture *fixture, struct sample *sample)
{
	struct save save = { .fixture = fixture };
	struct resource_usage start;
	int status = prepare_save(&save, sample);

	if (!status && !sample->skip_reason)
		status = reserve_pool(&save, sample);
	if (status || sample->skip_reason)
		return status;
	start = resource_usage_now();
	status = start_save(&save);
	if (!status)
		status = wait_until_reusable(&save);
	sample->cost = resource_usage_since(start);
	if (!status && sample->first &&
	    (fixture_poison(fixture, fixture->buffer) || commit_save(&save) || verify_file(&save)))
		status = STATUS_FAILED;
	release_save(&save);
	return status;
}
