/* SPDX-License-Identifier: MIT */
/* Page-locked host memory. */
#include "support/objects.h"
#include "support/sample.h"
#include "support/scope.h"
#include "support/spoil.h"
#include "support/usage.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>
#include <unistd.h>

static int try_alloc(uint64_t size, struct pinstage_device *device, uint64_t flags,
		     struct pinstage_region **region)
{
	int err = pinstage_region_alloc(
		size, &SIZED(pinstage_region_options, .flags = flags, .device = device), region);

	if (!err)
		own_region(*region);
	return err;
}

static struct pinstage_region_info region_info(struct pinstage_region *region)
{
	struct pinstage_region_info info = { .struct_size = sizeof(info) };

	OK(pinstage_region_query(region, &info));
	return info;
}

static void check_region(uint64_t size, struct pinstage_device *device)
{
	uint64_t page = (uint64_t)getpagesize(), rounded = (size + page - 1) / page * page;
	struct usage before = usage_now();
	struct pinstage_region_info info;
	struct pinstage_region *region;
	uint8_t *data;
	bool locked;

	OK(try_alloc(size, device, 0, &region));
	info = region_info(region);
	data = pinstage_region_data(region);
	locked = !(info.fallbacks & PINSTAGE_FALLBACK_LOCK);
	CHECK_EQ(info.bytes, rounded);
	CHECK_EQ((uintptr_t)data % page, 0);
	CHECK_LE(usage_now().mapped_bytes - before.mapped_bytes, rounded + page);
	CHECK_EQ(info.pinned_bytes,
		 locked || (device && on_backend(PINSTAGE_BACKEND_CUDA)) ? rounded : 0);
	/* Some sandboxes do not say how much is locked. */
	if (locked && before.locked_bytes >= 0)
		CHECK_LE(rounded, usage_now().locked_bytes - before.locked_bytes);
	CHECK_BYTES(data, own_memory(rounded), rounded);
	memset(data, 0xff, rounded);
}

TEST(region, it_is_zeroed_aligned_locked_as_reported_and_at_most_a_page_larger_than_asked)
{
	const uint64_t sizes[] = { 1, 4096, 4097, 2 * MIB + 1, 129 * MIB + 512 * KIB };

	for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
		size_t scope = scope_open();

		note_case("%zu bytes, %s", (size_t)sizes[i / 2], i % 2 ? "attached" : "alone");
		check_region(sizes[i / 2], i % 2 ? the_device() : NULL);
		scope_close(scope);
	}
}

TEST(region, no_bytes_or_more_than_the_machine_has_are_refused)
{
	struct pinstage_region *region = NULL;
	struct sysinfo system;
	uint64_t too_much;

	CHECK(sysinfo(&system) == 0);
	too_much = 2 * (uint64_t)(system.totalram + system.totalswap) * system.mem_unit;
	FAILS(try_alloc(0, NULL, 0, &region), EINVAL);
	FAILS(try_alloc(too_much, NULL, 0, &region), ENOMEM);
	MENTIONS_NUMBER(too_much);
	FAILS(try_alloc(UINT64_MAX, NULL, 0, &region), ENOMEM);
	CHECK(!region);
}

TEST(region, refused_locking_and_placement_are_reported_or_if_strict_an_error)
{
	bool has_node = device_info(the_device()).numa_node >= 0;
	struct pinstage_region *region;
	const uint8_t *bytes = make_random(MIB);

	refuse_system_call(SYS_mlock, EPERM);
	refuse_system_call(SYS_mlock2, EPERM);
	refuse_system_call(SYS_mbind, EPERM);
	OK(try_alloc(MIB, NULL, 0, &region));
	CHECK_EQ(region_info(region).fallbacks, PINSTAGE_FALLBACK_LOCK);
	CHECK_EQ(region_info(region).pinned_bytes, 0);

	OK(try_alloc(MIB, the_device(), 0, &region));
	CHECK(region_info(region).fallbacks & PINSTAGE_FALLBACK_LOCK);
	CHECK(has_node || !(region_info(region).fallbacks & PINSTAGE_FALLBACK_PLACEMENT));
	CHECK_EQ(region_info(region).pinned_bytes, on_backend(PINSTAGE_BACKEND_CUDA) ? MIB : 0);
	CHECK_BUFFER(make_buffer_holding(memcpy(pinstage_region_data(region), bytes, MIB), MIB), 0,
		     bytes, MIB);

	FAILS(try_alloc(MIB, NULL, PINSTAGE_REGION_STRICT, &region), EPERM);
	MENTIONS("lock");
}

TEST(region, a_child_of_fork_does_not_inherit_the_memory)
{
	uint8_t *data = make_pinned(MIB);
	unsigned char resident;
	pid_t child = fork();
	int status;

	if (child == 0)
		_exit(mincore(data, 1, &resident) == 0 || errno != ENOMEM);
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);
	CHECK_EQ(mincore(data, 1, &resident), 0);
}
