/* SPDX-License-Identifier: MIT */
/* Moving the file to the device as an array. */
#include "bench/cases/case.h"

#include "common/command.h"
#include "common/verify/verify.h"

#include <errno.h>

static int load_volume(const struct fixture *fixture, const struct destination *destination,
		       struct sample *sample)
{
	struct progress no_progress = progress_start("verifying", sample->bytes, true);
	struct pinstage_extent straight = { .struct_size = sizeof(straight),
					    .file = fixture->file,
					    .buffer = destination->buffer,
					    .length = sample->bytes };
	struct pinstage_extent box = straight;
	struct geometry geometry;
	int status = STATUS_OK;

	extent_for_load(&box, &geometry, &fixture->volume, destination);
	if (sample->first)
		status = time_extents(fixture, fixture->queue, &box, 1, sample);
	if (!status)
		status = time_extents(fixture, fixture->queue, &box, 1, sample);
	/* Checking takes many times as long as loading, and would keep the rows' turns apart. */
	if (status || sample->skip_reason || !sample->first)
		return status;
	return verify_extent(&straight, &fixture->volume, fixture->fd, fixture->name, &no_progress);
}

static int time_volume(const struct fixture *fixture, enum into into, struct sample *sample)
{
	struct destination destination;
	int err, status = STATUS_OK;

	if (!fixture->volume.dtype) {
		sample->skip_reason = "there is too little of the file, or of device memory";
		return STATUS_OK;
	}
	err = destination_make(&destination, fixture->device, &fixture->volume, into);
	sample->bytes = array_box_bytes(&fixture->volume);
	sample->volume = (struct volume){ &fixture->volume, into, destination.layout };
	if (err == -ENOMEM || err == -ENOTSUP || err == -ERANGE)
		sample->skip_reason = pinstage_last_error();
	else
		status = err ? check(err) : load_volume(fixture, &destination, sample);
	destination_release(&destination);
	return status;
}

int measure_volume_linear(const struct fixture *fixture, struct sample *sample)
{
	return time_volume(fixture, INTO_LINEAR, sample);
}

int measure_volume_pitched(const struct fixture *fixture, struct sample *sample)
{
	return time_volume(fixture, INTO_PITCHED, sample);
}

int measure_volume_image(const struct fixture *fixture, struct sample *sample)
{
	return time_volume(fixture, INTO_IMAGE, sample);
}
