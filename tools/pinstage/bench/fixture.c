/* SPDX-License-Identifier: MIT */
#include "bench/fixture.h"

#include "common/command.h"
#include "common/interrupt.h"
#include "common/units.h"
#include "common/verify/random_data.h"
#include "common/verify/reference_io.h"
#include "common/verify/verify.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_BYTES GIB
#define REGION_BYTES (256 * MIB)
#define MAX_SIDE 2048 /* what every device with 3D images must allow */

static int make_file(struct fixture *fixture)
{
	struct progress progress =
		progress_start("writing", fixture->bytes, fixture->options->quiet);
	char *block = malloc(MIB);
	uint64_t seed = random_data_seed();
	int status = block ? open_temporary(&fixture->fd) : fail_memory();

	for (uint64_t at = 0; !status && at < fixture->bytes; at += MIB) {
		random_data_fill(block, MIB, seed, at);
		progress_show(&progress, at);
		if (interrupted() ||
		    !write_all(fixture->fd, block, smaller(MIB, fixture->bytes - at)))
			status = fail("cannot write %s: %s; set TMPDIR or lower --size",
				      fixture->name, strerror(errno));
	}
	progress_clear();
	free(block);
	return status;
}

static int open_file(struct fixture *fixture, const char *path)
{
	struct pinstage_file_options options = { .struct_size = sizeof(options),
						 .flags = path ? input_file_flags(fixture->options)
							       : PINSTAGE_FILE_IMMUTABLE,
						 .name = fixture->name };
	struct pinstage_file_info info = { .struct_size = sizeof(info) };
	int status = STATUS_OK;

	if (!path)
		status = make_file(fixture);
	if (!status)
		status = check(path ? pinstage_file_open(path, &options, &fixture->file)
				    : pinstage_file_wrap(fixture->fd, &options, &fixture->file));
	if (!status)
		status = check(pinstage_file_query(fixture->file, &info));
	if (status || !path)
		return status;
	if ((info.flags & PINSTAGE_FILE_SEQUENTIAL) || !info.bytes)
		return fail("%s is empty or can be read only once; name another file, or none",
			    path);
	fixture->bytes = fixture->bytes ? smaller(fixture->bytes, info.bytes) : info.bytes;
	fixture->fd = open(path, O_RDONLY | O_CLOEXEC);
	return fixture->fd < 0 ? fail("cannot open %s: %s", path, strerror(errno)) : STATUS_OK;
}

int fixture_create_queue(const struct fixture *fixture, struct pinstage_queue **queue)
{
	struct pinstage_queue_options options = fixture->options->queue;

	options.flags |= PINSTAGE_QUEUE_STRICT;
	return check(pinstage_queue_create(fixture->device, &options, queue));
}

int fixture_open(struct fixture *fixture, const struct common_options *options, const char *path,
		 uint64_t bytes, bool needs_file)
{
	struct pinstage_region_options near = { .struct_size = sizeof(near) };
	int status;

	*fixture = (struct fixture){ .options = options,
				     .path = path,
				     .name = path ? path : "a temporary file",
				     .fd = -1,
				     .bytes = bytes };
	status = open_device(options, &fixture->device, &fixture->device_info);
	if (!status && !path && !bytes)
		fixture->bytes = smaller(DEFAULT_BYTES, fixture->device_info.max_buffer_bytes);
	if (!status && path)
		status = open_file(fixture, path);
	if (!status && pinstage_buffer_alloc(fixture->device, fixture->bytes, &fixture->buffer))
		status = fail("cannot measure %s, unless with a lower --size: %s",
			      path || needs_file ? fixture->name : "memory", pinstage_last_error());
	if (!status && !path && needs_file)
		status = open_file(fixture, NULL);
	if (status)
		return status;
	near.device = fixture->device;
	fixture->region_bytes = smaller(REGION_BYTES, fixture->bytes);
	status = check(pinstage_region_alloc(fixture->region_bytes, &near, &fixture->region));
	return status ? status : fixture_create_queue(fixture, &fixture->queue);
}

/* The cube must fit beside the fixture's buffer, with padded rows and with room for the driver. */
static bool holds_cube(const struct fixture *fixture, uint64_t side)
{
	const struct pinstage_device_info *device = &fixture->device_info;
	uint64_t row = side * sizeof(float);
	uint64_t padded = (row + device->alignment) * side * side;

	return row * side * side <= fixture->bytes && padded <= device->max_buffer_bytes &&
	       padded + fixture->bytes <= device->memory_bytes / 8 * 7;
}

int fixture_choose_volume(struct fixture *fixture, const struct array *given)
{
	uint64_t side = 1, width;

	fixture->volume = *given;
	if (given->dtype && array_bytes(given) > fixture->bytes)
		return fail("--shape needs %" PRIu64 " bytes, and %" PRIu64
			    " of %s are measured; check --dtype and --size",
			    array_bytes(given), fixture->bytes, fixture->name);
	while (side < MAX_SIDE && holds_cube(fixture, side + 1))
		side++;
	/* Rows that need no padding would make pitched memory the same as linear. */
	width = side * sizeof(float) % fixture->device_info.alignment ? side : side - 1;
	if (!given->dtype && side > 1)
		fixture->volume =
			array_whole(dtype_named("F32"), (uint64_t[]){ side, side, width }, 3);
	return STATUS_OK;
}

void fixture_close(struct fixture *fixture)
{
	pinstage_queue_release(fixture->queue);
	pinstage_region_release(fixture->region);
	pinstage_buffer_release(fixture->buffer);
	pinstage_device_release(fixture->device);
	pinstage_file_release(fixture->file);
	if (fixture->fd >= 0)
		close(fixture->fd);
}

/* One page of every 4 MiB is tested. A file that the user may not write looks fully cached. */
static double cached_share(const struct fixture *fixture)
{
	char *pages = mmap(NULL, fixture->bytes, PROT_READ, MAP_SHARED, fixture->fd, 0);
	uint64_t asked = 0, cached = 0;

	if (pages == MAP_FAILED)
		return 1;
	for (uint64_t at = 0; at < fixture->bytes; at += 4 * MIB, asked++) {
		unsigned char resident = 1;

		mincore(pages + at, 1, &resident);
		cached += resident & 1;
	}
	munmap(pages, fixture->bytes);
	return (double)cached / (double)asked;
}

bool fixture_cache(const struct fixture *fixture)
{
	void *scratch = pinstage_region_data(fixture->region);

	if (cached_share(fixture) == 1)
		return true;
	for (uint64_t at = 0; at < fixture->bytes && !interrupted(); at += fixture->region_bytes)
		read_at(fixture->fd, scratch, fixture->region_bytes, at);
	return cached_share(fixture) > 0.99;
}

bool fixture_evict(const struct fixture *fixture)
{
	fdatasync(fixture->fd);
	posix_fadvise(fixture->fd, 0, 0, POSIX_FADV_DONTNEED);
	return cached_share(fixture) < 0.01;
}

int fixture_fill_from_region(const struct fixture *fixture, struct pinstage_buffer *buffer)
{
	struct pinstage_buffer_info info = { .struct_size = sizeof(info) };
	uint64_t step;
	int err = pinstage_buffer_query(buffer, &info);

	if (err)
		return check(err);
	/* An image takes only whole pixels. */
	step = fixture->region_bytes - fixture->region_bytes % info.grid.element_bytes;
	for (uint64_t at = 0; !err && at < info.bytes; at += step)
		err = pinstage_buffer_write(buffer, at, pinstage_region_data(fixture->region),
					    smaller(step, info.bytes - at), NULL);
	return check(err);
}

int fixture_poison(const struct fixture *fixture, struct pinstage_buffer *buffer)
{
	memset(pinstage_region_data(fixture->region), 0xa5, fixture->region_bytes);
	return fixture_fill_from_region(fixture, buffer);
}

int fixture_fill_random(const struct fixture *fixture, uint64_t seed)
{
	void *data = pinstage_region_data(fixture->region);
	int err = 0;

	for (uint64_t at = 0; !err && at < fixture->bytes; at += fixture->region_bytes) {
		uint64_t length = smaller(fixture->region_bytes, fixture->bytes - at);

		random_data_fill_in_parallel(data, length, seed, at);
		err = pinstage_buffer_write(fixture->buffer, at, data, length, NULL);
	}
	return check(err);
}

int fixture_open_temporary(const struct fixture *fixture, char path[PATH_MAX], int *fd,
			   const char **skip_reason)
{
	char real[PATH_MAX];
	struct stat file;

	if (!fixture->path)
		return open_temporary_in(NULL, path, fd);
	if (fstat(fixture->fd, &file) == 0 && S_ISREG(file.st_mode) &&
	    realpath(fixture->path, real))
		return open_temporary_in(dirname(real), path, fd);
	*skip_reason = "only a regular file has a directory to write beside it in";
	return STATUS_OK;
}

int fixture_verify(const struct fixture *fixture)
{
	struct progress no_progress = progress_start("verifying", fixture->bytes, true);
	struct pinstage_extent all = { .buffer = fixture->buffer, .length = fixture->bytes };

	return verify_extent(&all, NULL, fixture->fd, fixture->name, &no_progress);
}
