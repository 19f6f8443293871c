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

int measure_link(const struct fixture *fixture, struct sample *sample)
{
	uint64_t seed = random_data_seed();
	struct resource_usage start;
	int status = fixture_poison(fixture, fixture->buffer);

	if (status)
		return status;
	random_data_fill(pinstage_region_data(fixture->region), fixture->region_bytes, seed, 0);
	start = resource_usage_now();
	status = fixture_fill_from_region(fixture, fixture->buffer);
	sample->cost = resource_usage_since(start);
	for (uint64_t at = 0; !status && at < fixture->bytes; at += fixture->region_bytes)
		status = verify_random_data(fixture->buffer, at,
					    smaller(fixture->region_bytes, fixture->bytes - at),
					    seed);
	return status;
}

/* Times the making of a region. What it leaves in *region is the caller's, whatever the outcome. */
static int pin_region(const struct fixture *fixture, uint64_t flags, struct sample *sample,
		      struct pinstage_region **region)
{
	struct pinstage_region_options options = { .struct_size = sizeof(options),
						   .flags = flags,
						   .device = fixture->device };
	struct pinstage_region_info info = { .struct_size = sizeof(info) };
	struct resource_usage start;
	int err;

	if ((flags & PINSTAGE_REGION_FROM_DRIVER) &&
	    fixture->device_info.backend != PINSTAGE_BACKEND_CUDA) {
		sample->skip_reason = "only a CUDA device has cuMemHostAlloc";
		return STATUS_OK;
	}
	start = resource_usage_now();
	err = pinstage_region_alloc(fixture->bytes, &options, region);
	sample->cost = resource_usage_since(start);
	if (err == -ENOMEM) {
		sample->skip_reason = pinstage_last_error();
		return STATUS_OK;
	}
	if (err || pinstage_region_query(*region, &info))
		return fail("%s", pinstage_last_error());
	if (info.fallbacks & PINSTAGE_FALLBACK_REGISTER)
		sample->skip_reason =
			"CUDA would not register the memory as asked, so the driver's "
			"own took its place";
	sample->pinned_bytes = info.pinned_bytes;
	return STATUS_OK;
}

static void release_region(struct pinstage_region *region, struct sample *sample)
{
	struct resource_usage start = resource_usage_now();

	pinstage_region_release(region);
	sample->release_seconds = resource_usage_since(start).seconds;
}

static int time_pin(const struct fixture *fixture, uint64_t flags, struct sample *sample)
{
	struct pinstage_region *region = NULL;
	int status = pin_region(fixture, flags, sample, &region);

	release_region(region, sample);
	return status;
}

int measure_pin(const struct fixture *fixture, struct sample *sample)
{
	return time_pin(fixture, 0, sample);
}

int measure_pin_driver(const struct fixture *fixture, struct sample *sample)
{
	return time_pin(fixture, PINSTAGE_REGION_FROM_DRIVER, sample);
}

static int move_by_copy(const struct fixture *fixture, struct pinstage_region *region,
			struct resource_usage *cost)
{
	struct resource_usage start = resource_usage_now();
	int err = pinstage_buffer_write(fixture->buffer, 0, pinstage_region_data(region),
					fixture->bytes, NULL);

	*cost = resource_usage_since(start);
	return check(err);
}

static int remap_region(struct pinstage_region *region)
{
	void *data = NULL;
	int status = check(pinstage_region_map_opencl(region, NULL, &data));

	if (!status && data != pinstage_region_data(region))
		return fail("mapping a region at %p gave %p; report this as a bug",
			    pinstage_region_data(region), data);
	return status;
}

/* Unmapping is timed too, since that is when a driver may copy the bytes to its device. */
static int move_by_kernel(const struct fixture *fixture, struct pinstage_region *region,
			  struct kernel *kernel, struct resource_usage *cost)
{
	bool wrapped = fixture->device_info.backend == PINSTAGE_BACKEND_OPENCL;
	int status = copy_warm_up(kernel, fixture->buffer, fixture->bytes);
	struct resource_usage start = resource_usage_now();

	if (!status && wrapped)
		status = check(pinstage_region_unmap_opencl(region, NULL));
	if (!status)
		status = copy_run(kernel, fixture->buffer,
				  (struct kernel_argument){ .region = region }, fixture->bytes,
				  NULL);
	*cost = resource_usage_since(start);
	return !status && wrapped ? remap_region(region) : status;
}

/* Times a move out of a new region: by the kernel or, if that is NULL, by one copy. */
static int time_move(const struct fixture *fixture, uint64_t flags, struct kernel *kernel,
		     struct sample *sample)
{
	struct pinstage_region *region = NULL;
	uint64_t seed = random_data_seed();
	int status = fixture_poison(fixture, fixture->buffer);

	if (!status)
		status = pin_region(fixture, flags, sample, &region);
	if (!status && !sample->skip_reason) {
		random_data_fill(pinstage_region_data(region), fixture->bytes, seed, 0);
		status = kernel ? move_by_kernel(fixture, region, kernel, &sample->cost)
				: move_by_copy(fixture, region, &sample->cost);
	}
	release_region(region, sample);
	return status || sample->skip_reason
		       ? status
		       : verify_random_data(fixture->buffer, 0, fixture->bytes, seed);
}

int measure_link_driver(const struct fixture *fixture, struct sample *sample)
{
	return time_move(fixture, PINSTAGE_REGION_FROM_DRIVER, NULL, sample);
}

int measure_pin_copy(const struct fixture *fixture, struct sample *sample)
{
	return time_move(fixture, 0, NULL, sample);
}

int measure_kernel(const struct fixture *fixture, struct sample *sample)
{
	bool cuda = fixture->device_info.backend == PINSTAGE_BACKEND_CUDA;
	struct kernel *kernel;
	int status = kernel_open(fixture->device, &copy_source, &kernel, &sample->skip_reason);

	if (status || sample->skip_reason)
		return status;
	status = time_move(fixture, cuda ? PINSTAGE_REGION_DEVICE_MAPPED : 0, kernel, sample);
	kernel_close(kernel);
	return status;
}
