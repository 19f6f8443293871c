/* SPDX-License-Identifier: MIT */
/* One region on several devices. */
#include "support/device/native.h"
#include "support/device/standin.h"
#include "support/memory/region.h"

#include <pinstage/cuda.h>
#include <pinstage/opencl.h>

#define SIZE (256 * KIB + 1)
#define CUDA_FLAGS (PINSTAGE_REGION_PORTABLE | PINSTAGE_REGION_DEVICE_MAPPED)

static void attach_later(const struct source *source)
{
	uint64_t read_only = source->file ? PINSTAGE_REGION_READ_ONLY : 0;
	struct pinstage_region *region = make_region(source, REGION_OPTIONS(.flags = CUDA_FLAGS));
	const void *data = pinstage_region_data(region);
	bool on_cuda = on_backend(PINSTAGE_BACKEND_CUDA);

	CHECK_EQ(region_info(region).flags, read_only);
	for (int again = 0; again < 2; again++) {
		OK(pinstage_region_attach(region, the_device()));
		CHECK_EQ(region_info(region).devices, 1);
		CHECK_EQ(region_info(region).flags, read_only | (on_cuda ? CUDA_FLAGS : 0));
	}
	CHECK(pinstage_region_data(region) == data);
	check_locking(region, true);
	check_device_reads(the_device(), region, source->bytes, SIZE);
	if (!on_cuda)
		CHECK(pinstage_region_get_cuda(region, NULL, &(unsigned long long){ 0 }) < 0);
	if (!on_backend(PINSTAGE_BACKEND_OPENCL))
		FAILS(pinstage_region_get_opencl(region, &(struct _cl_mem *){ NULL }), EINVAL);
	if (!on_backend(PINSTAGE_BACKEND_HOST)) {
		OK(pinstage_region_attach(region, open_device("host")));
		CHECK_EQ(region_info(region).devices, 2);
	}
}

static void attach_in_two_contexts(const struct source *source, struct pinstage_device *foreign,
				   uint64_t flags)
{
	struct pinstage_region *region = make_region(
		source, REGION_OPTIONS(.flags = flags, .device = the_device(), .label = "shared"));
	struct pinstage_region_info before = region_info(region), after;

	if (flags && on_backend(PINSTAGE_BACKEND_CUDA)) {
		OK(pinstage_region_attach(region, foreign));
		CHECK_EQ(region_info(region).devices, 2);
		check_device_reads(foreign, region, source->bytes, SIZE);
	} else {
		FAILS(pinstage_region_attach(region, foreign), EXDEV);
		MENTIONS("shared");
		after = region_info(region);
		CHECK_BYTES(&after, &before, sizeof(after));
	}
	check_device_reads(the_device(), region, source->bytes, SIZE);
	drop(region);
}

TEST(region_attach, it_can_come_later_does_nothing_twice_and_needs_portable_for_two_contexts)
{
	struct pinstage_device *foreign =
		on_backend(PINSTAGE_BACKEND_HOST) ? NULL : native()->make_foreign_device();

	for (int origin = FIRST_ORIGIN; origin <= LAST_ORIGIN; origin++) {
		size_t scope = scope_open();
		struct source source = make_source(origin, SIZE);

		note_case("origin %d", origin);
		if (foreign) {
			attach_in_two_contexts(&source, foreign, 0);
			attach_in_two_contexts(&source, foreign, PINSTAGE_REGION_PORTABLE);
		}
		attach_later(&source);
		scope_close(scope);
	}
}

TEST(region_attach, cuda_and_opencl_can_have_the_same_region)
{
	struct pinstage_device *devices[2];

	require_backend(PINSTAGE_BACKEND_CUDA);
	if (standin() && access("/dev/nvidiactl", F_OK) == 0)
		skip("NVIDIA's OpenCL cannot run on the stand-in");
	devices[0] = the_device();
	if (pinstage_device_open("opencl", &devices[1]))
		skip("needs an OpenCL device too");
	own_device(devices[1]);
	for (int first = 0; first < 2; first++) {
		struct source source = make_source(PINSTAGE_ORIGIN_ALLOCATED, SIZE);
		struct pinstage_region *region =
			make_region(&source, REGION_OPTIONS(.device = devices[first]));

		note_case("%s first", device_info(devices[first]).name);
		OK(pinstage_region_attach(region, devices[1 - first]));
		CHECK_EQ(region_info(region).devices, 2);
		OK(pinstage_region_get_opencl(region, &(struct _cl_mem *){ NULL }));
		check_device_reads(devices[0], region, source.bytes, SIZE);
		check_device_reads(devices[1], region, source.bytes, SIZE);
		drop(region);
	}
}
