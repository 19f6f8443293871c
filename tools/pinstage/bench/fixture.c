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

static int make_file(struct rig *rig)
{
	struct progress progress = progress_start("writing", rig->bytes, rig->options->quiet);
	char *block = malloc(MIB);
	uint64_t seed = noise_seed();
	int status = block ? open_scratch(&rig->fd) : fail_memory();

	for (uint64_t at = 0; !status && at < rig->bytes; at += MIB) {
		noise_fill(block, MIB, seed, at);
		progress_show(&progress, at);
		if (interrupted() || !write_all(rig->fd, block, smaller(MIB, rig->bytes - at)))
			status = fail("cannot write %s: %s; set TMPDIR or lower --size", rig->name,
				      strerror(errno));
	}
	progress_clear();
	free(block);
	return status;
}

static int open_file(struct rig *rig, const char *path)
{
	struct pinstage_file_options options = { .struct_size = sizeof(options),
						 .flags = path ? input_file_flags(rig->options)
							       : PINSTAGE_FILE_IMMUTABLE,
						 .name = rig->name };
	struct pinstage_file_info info = { .struct_size = sizeof(info) };
	int status = STATUS_OK;

	if (!path)
		status = make_file(rig);
	if (!status)
		status = check(path ? pinstage_file_open(path, &options, &rig->file)
				    : pinstage_file_wrap(rig->fd, &options, &rig->file));
	if (!status)
		status = check(pinstage_file_query(rig->file, &info));
	if (status || !path)
		return status;
	if ((info.flags & PINSTAGE_FILE_SEQUENTIAL) || !info.bytes)
		return fail("%s is empty or can be read only once; name another file, or none",
			    path);
	rig->bytes = rig->bytes ? smaller(rig->bytes, info.bytes) : info.bytes;
	rig->fd = open(path, O_RDONLY | O_CLOEXEC);
	return rig->fd < 0 ? fail("cannot open %s: %s", path, strerror(errno)) : STATUS_OK;
}

int rig_create_queue(const struct rig *rig, struct pinstage_queue **queue)
{
	struct pinstage_queue_options options = rig->options->queue;

	options.flags |= PINSTAGE_QUEUE_STRICT;
	return check(pinstage_queue_create(rig->device, &options, queue));
}

int rig_open(struct rig *rig, const struct common_options *options, const char *path,
	     uint64_t bytes, bool needs_file)
{
	struct pinstage_region_options near = { .struct_size = sizeof(near) };
	int status;

	*rig = (struct rig){ .options = options,
			     .path = path,
			     .name = path ? path : "a temporary file",
			     .fd = -1,
			     .bytes = bytes };
	status = open_device(options, &rig->device, &rig->device_info);
	if (!status && !path && !bytes)
		rig->bytes = smaller(DEFAULT_BYTES, rig->device_info.max_buffer_bytes);
	if (!status && path)
		status = open_file(rig, path);
	if (!status && pinstage_buffer_alloc(rig->device, rig->bytes, &rig->buffer))
		status = fail("cannot measure %s, unless with a lower --size: %s",
			      path || needs_file ? rig->name : "memory", pinstage_last_error());
	if (!status && !path && needs_file)
		status = open_file(rig, NULL);
	if (status)
		return status;
	near.device = rig->device;
	rig->region_bytes = smaller(REGION_BYTES, rig->bytes);
	status = check(pinstage_region_alloc(rig->region_bytes, &near, &rig->region));
	return status ? status : rig_create_queue(rig, &rig->queue);
}

/* Beside the rig's own buffer, with the rows padded, and with some memory left to the driver. */
static bool holds_cube(const struct rig *rig, uint64_t side)
{
	const struct pinstage_device_info *device = &rig->device_info;
	uint64_t row = side * sizeof(float);
	uint64_t padded = (row + device->alignment) * side * side;

	return row * side * side <= rig->bytes && padded <= device->max_buffer_bytes &&
	       padded + rig->bytes <= device->memory_bytes / 8 * 7;
}

int rig_choose_volume(struct rig *rig, const struct array *given)
{
	uint64_t side = 1, width;

	rig->volume = *given;
	if (given->dtype && array_bytes(given) > rig->bytes)
		return fail("--shape needs %" PRIu64 " bytes, and %" PRIu64
			    " of %s are measured; check --dtype and --size",
			    array_bytes(given), rig->bytes, rig->name);
	while (side < MAX_SIDE && holds_cube(rig, side + 1))
		side++;
	/* Rows that need no padding would make pitched memory the same as linear. */
	width = side * sizeof(float) % rig->device_info.alignment ? side : side - 1;
	if (!given->dtype && side > 1)
		rig->volume = array_whole(dtype_named("F32"), (uint64_t[]){ side, side, width }, 3);
	return STATUS_OK;
}

void rig_close(struct rig *rig)
{
	pinstage_queue_release(rig->queue);
	pinstage_region_release(rig->region);
	pinstage_buffer_release(rig->buffer);
	pinstage_device_release(rig->device);
	pinstage_file_release(rig->file);
	if (rig->fd >= 0)
		close(rig->fd);
}

/* Of every 4 MiB, one page is asked after. A file that the user may not write looks all cached. */
static double cached_share(const struct rig *rig)
{
	char *pages = mmap(NULL, rig->bytes, PROT_READ, MAP_SHARED, rig->fd, 0);
	uint64_t asked = 0, cached = 0;

	if (pages == MAP_FAILED)
		return 1;
	for (uint64_t at = 0; at < rig->bytes; at += 4 * MIB, asked++) {
		unsigned char resident = 1;

		mincore(pages + at, 1, &resident);
		cached += resident & 1;
	}
	munmap(pages, rig->bytes);
	return (double)cached / (double)asked;
}

bool rig_cache(const struct rig *rig)
{
	void *scratch = pinstage_region_data(rig->region);

	if (cached_share(rig) == 1)
		return true;
	for (uint64_t at = 0; at < rig->bytes && !interrupted(); at += rig->region_bytes)
		read_at(rig->fd, scratch, rig->region_bytes, at);
	return cached_share(rig) > 0.99;
}

bool rig_evict(const struct rig *rig)
{
	fdatasync(rig->fd);
	posix_fadvise(rig->fd, 0, 0, POSIX_FADV_DONTNEED);
	return cached_share(rig) < 0.01;
}

int rig_flood(const struct rig *rig, struct pinstage_buffer *buffer)
{
	struct pinstage_buffer_info info = { .struct_size = sizeof(info) };
	uint64_t step;
	int err = pinstage_buffer_query(buffer, &info);

	if (err)
		return check(err);
	/* An image takes only whole pixels. */
	step = rig->region_bytes - rig->region_bytes % info.grid.element_bytes;
	for (uint64_t at = 0; !err && at < info.bytes; at += step)
		err = pinstage_buffer_write(buffer, at, pinstage_region_data(rig->region),
					    smaller(step, info.bytes - at), NULL);
	return check(err);
}

int rig_spoil(const struct rig *rig, struct pinstage_buffer *buffer)
{
	memset(pinstage_region_data(rig->region), 0xa5, rig->region_bytes);
	return rig_flood(rig, buffer);
}

int rig_scramble(const struct rig *rig, uint64_t seed)
{
	void *data = pinstage_region_data(rig->region);
	int err = 0;

	for (uint64_t at = 0; !err && at < rig->bytes; at += rig->region_bytes) {
		uint64_t length = smaller(rig->region_bytes, rig->bytes - at);

		noise_fill_in_parallel(data, length, seed, at);
		err = pinstage_buffer_write(rig->buffer, at, data, length, NULL);
	}
	return check(err);
}

int rig_open_scratch(const struct rig *rig, char path[PATH_MAX], int *fd, const char **impossible)
{
	char real[PATH_MAX];
	struct stat file;

	if (!rig->path)
		return open_scratch_in(NULL, path, fd);
	if (fstat(rig->fd, &file) == 0 && S_ISREG(file.st_mode) && realpath(rig->path, real))
		return open_scratch_in(dirname(real), path, fd);
	*impossible = "only a regular file has a directory to write beside it in";
	return STATUS_OK;
}

int rig_verify(const struct rig *rig)
{
	struct progress unseen = progress_start("verifying", rig->bytes, true);
	struct pinstage_extent all = { .buffer = rig->buffer, .length = rig->bytes };

	return verify(&all, NULL, rig->fd, rig->name, &unseen);
}
