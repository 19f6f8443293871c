/* SPDX-License-Identifier: MIT */
/* Moving the file to the device as an array. */
#include "bench/cases/case.h"

#include "common/command.h"
#include "common/verify/verify.h"

#include <errno.h>

static int fill(const struct rig *rig, const struct destination *destination, struct trial *trial)
{
	struct progress unseen = progress_start("verifying", trial->bytes, true);
	struct pinstage_extent straight = { .struct_size = sizeof(straight),
					    .file = rig->file,
					    .buffer = destination->buffer,
					    .length = trial->bytes };
	struct pinstage_extent box = straight;
	struct geometry geometry;
	int status = STATUS_OK;

	aim_load(&box, &geometry, &rig->volume, destination);
	if (trial->first)
		status = time_extents(rig, rig->queue, &box, 1, trial);
	if (!status)
		status = time_extents(rig, rig->queue, &box, 1, trial);
	/* Checking takes many times as long as loading, and would keep the rows' turns apart. */
	if (status || trial->impossible || !trial->first)
		return status;
	return verify(&straight, &rig->volume, rig->fd, rig->name, &unseen);
}

static int time_volume(const struct rig *rig, enum into into, struct trial *trial)
{
	struct destination destination;
	int err, status = STATUS_OK;

	if (!rig->volume.dtype) {
		trial->impossible = "there is too little of the file, or of device memory";
		return STATUS_OK;
	}
	err = destination_make(&destination, rig->device, &rig->volume, into);
	trial->bytes = array_box_bytes(&rig->volume);
	trial->volume = (struct volume){ &rig->volume, into, destination.layout };
	if (err == -ENOMEM || err == -ENOTSUP || err == -ERANGE)
		trial->impossible = pinstage_last_error();
	else
		status = err ? check(err) : fill(rig, &destination, trial);
	destination_release(&destination);
	return status;
}

int try_volume_linear(const struct rig *rig, struct trial *trial)
{
	return time_volume(rig, INTO_LINEAR, trial);
}

int try_volume_pitched(const struct rig *rig, struct trial *trial)
{
	return time_volume(rig, INTO_PITCHED, trial);
}

int try_volume_image(const struct rig *rig, struct trial *trial)
{
	return time_volume(rig, INTO_IMAGE, trial);
}
