/* SPDX-License-Identifier: MIT */
/* Making regions, and moving their bytes to the device. */
#include "bench/cases/case.h"

#include "bench/kernel/copy.h"
#include "common/command.h"
#include "common/units.h"
#include "common/verify/random_data.h"
#include "common/verify/verify.h"

#include <errno.h>
#include <pinstage/opencl.h>
#include <stddef.h>

int try_link(const struct rig *rig, struct trial *trial)
{
	uint64_t seed = noise_seed();
	struct meter start;
	int status = rig_spoil(rig, rig->buffer);

	if (status)
		return status;
	noise_fill(pinstage_region_data(rig->region), rig->region_bytes, seed, 0);
	start = meter_now();
	status = rig_flood(rig, rig->buffer);
	trial->cost = meter_since(start);
	for (uint64_t at = 0; !status && at < rig->bytes; at += rig->region_bytes)
		status = verify_noise(rig->buffer, at, smaller(rig->region_bytes, rig->bytes - at),
				      seed);
	return status;
}

/* Times the making of a region. What it leaves in *region is the caller's, whatever the outcome. */
static int pin(const struct rig *rig, uint64_t flags, struct trial *trial,
	       struct pinstage_region **region)
{
	struct pinstage_region_options options = { .struct_size = sizeof(options),
						   .flags = flags,
						   .device = rig->device };
	struct pinstage_region_info info = { .struct_size = sizeof(info) };
	struct meter start;
	int err;

	if ((flags & PINSTAGE_REGION_FROM_DRIVER) &&
	    rig->device_info.backend != PINSTAGE_BACKEND_CUDA) {
		trial->impossible = "only a CUDA device has cuMemHostAlloc";
		return STATUS_OK;
	}
	start = meter_now();
	err = pinstage_region_alloc(rig->bytes, &options, region);
	trial->cost = meter_since(start);
	if (err == -ENOMEM) {
		trial->impossible = pinstage_last_error();
		return STATUS_OK;
	}
	if (err || pinstage_region_query(*region, &info))
		return fail("%s", pinstage_last_error());
	if (info.fallbacks & PINSTAGE_FALLBACK_REGISTER)
		trial->impossible = "CUDA would not register the memory as asked, so the driver's "
				    "own took its place";
	trial->pinned_bytes = info.pinned_bytes;
	return STATUS_OK;
}

static void unpin(struct pinstage_region *region, struct trial *trial)
{
	struct meter start = meter_now();

	pinstage_region_release(region);
	trial->release_seconds = meter_since(start).seconds;
}

static int time_pin(const struct rig *rig, uint64_t flags, struct trial *trial)
{
	struct pinstage_region *region = NULL;
	int status = pin(rig, flags, trial, &region);

	unpin(region, trial);
	return status;
}

int try_pin(const struct rig *rig, struct trial *trial)
{
	return time_pin(rig, 0, trial);
}

int try_pin_driver(const struct rig *rig, struct trial *trial)
{
	return time_pin(rig, PINSTAGE_REGION_FROM_DRIVER, trial);
}

static int move_by_copy(const struct rig *rig, struct pinstage_region *region, struct meter *cost)
{
	struct meter start = meter_now();
	int err = pinstage_buffer_write(rig->buffer, 0, pinstage_region_data(region), rig->bytes,
					NULL);

	*cost = meter_since(start);
	return check(err);
}

static int take_back(struct pinstage_region *region)
{
	void *data = NULL;
	int status = check(pinstage_region_map_opencl(region, NULL, &data));

	if (!status && data != pinstage_region_data(region))
		return fail("mapping a region at %p gave %p; report this as a bug",
			    pinstage_region_data(region), data);
	return status;
}

/* Unmapping is timed too, since that is when a driver may copy the bytes to its device. */
static int move_by_kernel(const struct rig *rig, struct pinstage_region *region,
			  struct kernel *kernel, struct meter *cost)
{
	bool wrapped = rig->device_info.backend == PINSTAGE_BACKEND_OPENCL;
	int status = copy_warm_up(kernel, rig->buffer, rig->bytes);
	struct meter start = meter_now();

	if (!status && wrapped)
		status = check(pinstage_region_unmap_opencl(region, NULL));
	if (!status)
		status = copy_run(kernel, rig->buffer, (struct kernel_argument){ .region = region },
				  rig->bytes, NULL);
	*cost = meter_since(start);
	return !status && wrapped ? take_back(region) : status;
}

/* Out of a new region: by the kernel, or with NULL by one copy. */
static int time_move(const struct rig *rig, uint64_t flags, struct kernel *kernel,
		     struct trial *trial)
{
	struct pinstage_region *region = NULL;
	uint64_t seed = noise_seed();
	int status = rig_spoil(rig, rig->buffer);

	if (!status)
		status = pin(rig, flags, trial, &region);
	if (!status && !trial->impossible) {
		noise_fill(pinstage_region_data(region), rig->bytes, seed, 0);
		status = kernel ? move_by_kernel(rig, region, kernel, &trial->cost)
				: move_by_copy(rig, region, &trial->cost);
	}
	unpin(region, trial);
	return status || trial->impossible ? status
					   : verify_noise(rig->buffer, 0, rig->bytes, seed);
}

int try_link_driver(const struct rig *rig, struct trial *trial)
{
	return time_move(rig, PINSTAGE_REGION_FROM_DRIVER, NULL, trial);
}

int try_pin_copy(const struct rig *rig, struct trial *trial)
{
	return time_move(rig, 0, NULL, trial);
}

int try_kernel(const struct rig *rig, struct trial *trial)
{
	bool cuda = rig->device_info.backend == PINSTAGE_BACKEND_CUDA;
	struct kernel *kernel;
	int status = kernel_open(rig->device, &copy_source, &kernel, &trial->impossible);

	if (status || trial->impossible)
		return status;
	status = time_move(rig, cuda ? PINSTAGE_REGION_DEVICE_MAPPED : 0, kernel, trial);
	kernel_close(kernel);
	return status;
}
