/* SPDX-License-Identifier: MIT */
/* Allocated regions, and what all origins have in common. */
#include "support/memory/region.h"

#include "support/engine/setup.h"
#include "support/fault/inject.h"
#include "support/harness/usage.h"

#include <string.h>
#include <sys/syscall.h>

#define LABEL "key-value cache"

static void check_allocation(uint64_t size, struct pinstage_device *device)
{
	uint64_t rounded = round_up_to(size, PAGE);
	size_t scope = scope_open();
	struct usage before = usage_now();
	struct pinstage_region *region = alloc_region(size, REGION_OPTIONS(.device = device));
	uint8_t *data = pinstage_region_data(region);

	CHECK_EQ(region_info(region).bytes, rounded);
	CHECK_EQ(region_info(region).devices, device != NULL);
	CHECK_EQ((uintptr_t)data % PAGE, 0);
	CHECK_LE(usage_now().mapped_bytes - before.mapped_bytes, rounded + PAGE);
	check_locking(region, device);
	CHECK_BYTES(data, own_memory(rounded), rounded);
	memset(data, 0xff, rounded);
	scope_close(scope);
}

TEST(region, it_is_zeroed_aligned_locked_as_reported_and_at_most_a_page_larger_than_asked)
{
	const uint64_t sizes[] = { 1, 4096, 4097, 2 * MIB + 1, 129 * MIB + 512 * KIB };
	struct pinstage_system_info system = { .struct_size = sizeof(system) };

	for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
		note_case("%zu bytes, %s", (size_t)sizes[i / 2], i % 2 ? "attached" : "alone");
		check_allocation(sizes[i / 2], i % 2 ? the_device() : NULL);
	}
	note_case("no thread can be started");
	refuse_threads(true);
	check_allocation(sizes[COUNT(sizes) - 1], NULL);
	OK(pinstage_system_query(&system));
	CHECK(system.cpus == 1 || system.nodes > 1 || threads_asked_for() > 0);
}

static void check_report(const struct source *source)
{
	char label[] = LABEL;
	struct pinstage_region *region = make_region(
		source, REGION_OPTIONS(.label = label, .flags = PINSTAGE_REGION_STRICT));
	struct pinstage_region_info info;

	memset(label, 'x', strlen(label));
	info = region_info(region);
	CHECK(strcmp(info.label, LABEL) == 0);
	CHECK_EQ(info.origin, source->origin);
	CHECK_EQ(info.flags, source->file ? PINSTAGE_REGION_READ_ONLY : 0);
	CHECK_EQ(info.fallbacks, 0);
	CHECK_EQ(info.devices, 0);
	CHECK_EQ(info.bytes,
		 source->file || source->memory ? source->size : round_up_to(source->size, PAGE));
	CHECK(info.grid.element_bytes == 1 && info.grid.width == source->size &&
	      info.grid.height == 1 && info.grid.depth == 1);
	CHECK_EQ(info.grid.address, (uintptr_t)pinstage_region_data(region));
	CHECK(info.grid.row_pitch == source->size && info.grid.plane_pitch == source->size);
	CHECK_EQ(page_info(region).page_bytes, PAGE);
	check_locking(region, false);
	drop(region);
	CHECK(strcmp(region_info(make_region(source, UNATTACHED)).label, "") == 0);
}

TEST(region, the_report_gives_origin_flags_a_shape_of_one_row_and_a_copy_of_the_label)
{
	if (!can_lock(3 * PAGE))
		skip("needs a higher RLIMIT_MEMLOCK");
	for (int origin = FIRST_ORIGIN; origin <= LAST_ORIGIN; origin++) {
		size_t scope = scope_open();
		struct source source = make_source(origin, 5001);

		note_case("origin %d", origin);
		check_report(&source);
		scope_close(scope);
	}
}

static void refuse_sizes(struct pinstage_region **region)
{
	const struct pinstage_region_options options = REGION_OPTIONS(.label = LABEL);

	FAILS(pinstage_region_alloc(0, &options, region), EINVAL);
	FAILS(pinstage_region_alloc(more_than_the_machine_has(), &options, region), ENOMEM);
	MENTIONS_NUMBER(more_than_the_machine_has());
	MENTIONS(LABEL);
	FAILS(pinstage_region_alloc(UINT64_MAX, &options, region), ENOMEM);
	FAILS(pinstage_region_alloc(UINT64_MAX - 2 * PAGE, &options, region), ENOMEM);
}

static void refuse_with_awkward_labels(struct pinstage_region **region)
{
	const char *const labels[] = { "two\nlines", "%s%n", memset(own_memory(10000), 'x', 9999) };

	for (size_t i = 0; i < COUNT(labels); i++) {
		note_case("label %zu", i);
		FAILS(pinstage_region_alloc(more_than_the_machine_has(),
					    &REGION_OPTIONS(.label = labels[i]), region),
		      ENOMEM);
		MENTIONS_NUMBER(more_than_the_machine_has());
	}
}

static void refuse_nodes(struct pinstage_region **region)
{
	const uint32_t nodes[] = { PINSTAGE_MAX_NODES - 1, PINSTAGE_MAX_NODES, UINT32_MAX };

	for (size_t i = 0; i < 2 * COUNT(nodes); i++) {
		struct pinstage_region_options options =
			REGION_OPTIONS(.label = LABEL, .node = nodes[i / 2],
				       .placement = i % 2 ? PINSTAGE_PLACEMENT_BIND
							  : PINSTAGE_PLACEMENT_PREFER);

		note_case("node %u, placement %u", options.node, options.placement);
		FAILS(pinstage_region_alloc(1, &options, region), ENODEV);
		MENTIONS_NUMBER(options.node);
		MENTIONS(LABEL);
	}
}

static void refuse_contradictions(struct pinstage_region **region)
{
	const uint64_t driver = PINSTAGE_REGION_FROM_DRIVER,
		       combined = PINSTAGE_REGION_WRITE_COMBINED;
	struct pinstage_device *device = the_device(), *host = open_device("host");
	const struct {
		struct pinstage_region_options options;
		const char *cause;
	} cases[] = {
		{ REGION_OPTIONS(.flags = combined << 1), "flag" },
		{ REGION_OPTIONS(.pages = PINSTAGE_PAGES_HUGETLB_1G + 1), "page" },
		{ REGION_OPTIONS(.placement = PINSTAGE_PLACEMENT_INTERLEAVE + 1), "placement" },
		{ REGION_OPTIONS(.reserved = 1), "reserved" },
		{ REGION_OPTIONS(.node = 1), "node" },
		{ REGION_OPTIONS(.node = 1, .placement = PINSTAGE_PLACEMENT_INTERLEAVE), "node" },
		{ REGION_OPTIONS(.flags = driver), "CUDA" },
		{ REGION_OPTIONS(.flags = combined), "CUDA" },
		{ REGION_OPTIONS(.flags = driver,
				 .device = on_backend(PINSTAGE_BACKEND_CUDA) ? host : device),
		  "CUDA" },
		{ REGION_OPTIONS(.flags = driver | PINSTAGE_REGION_READ_ONLY, .device = device),
		  "driver" },
		{ REGION_OPTIONS(.flags = combined | PINSTAGE_REGION_READ_ONLY, .device = device),
		  "driver" },
		{ REGION_OPTIONS(.flags = driver, .device = device, .pages = PINSTAGE_PAGES_BASE),
		  "driver" },
		{ REGION_OPTIONS(.flags = driver, .device = device,
				 .placement = PINSTAGE_PLACEMENT_BIND),
		  "driver" },
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		note_case("options %zu", i);
		FAILS(pinstage_region_alloc(1, &cases[i].options, region), EINVAL);
		MENTIONS(cases[i].cause);
	}
}

static void refuse_choices_for_existing_memory(enum pinstage_origin origin,
					       struct pinstage_region **region)
{
	const struct pinstage_region_options options[] = {
		REGION_OPTIONS(.pages = PINSTAGE_PAGES_BASE),
		REGION_OPTIONS(.placement = PINSTAGE_PLACEMENT_PREFER),
		REGION_OPTIONS(.flags = PINSTAGE_REGION_FROM_DRIVER, .device = the_device()),
		REGION_OPTIONS(.flags = PINSTAGE_REGION_WRITE_COMBINED, .device = the_device()),
		REGION_OPTIONS(.flags = PINSTAGE_REGION_WRITE_COMBINED << 1),
	};
	struct source source = make_source(origin, PAGE);

	for (size_t i = 0; i < COUNT(options); i++) {
		note_case("origin %d, options %zu", origin, i);
		FAILS(try_region(&source, options[i], region), EINVAL);
	}
	source.size = 0;
	FAILS(try_region(&source, UNATTACHED, region), EINVAL);
}

TEST(region, impossible_sizes_nodes_and_options_are_refused_with_their_cause)
{
	struct pinstage_region *region = NULL;

	refuse_sizes(&region);
	refuse_with_awkward_labels(&region);
	refuse_nodes(&region);
	refuse_contradictions(&region);
	refuse_choices_for_existing_memory(PINSTAGE_ORIGIN_ADOPTED, &region);
	refuse_choices_for_existing_memory(PINSTAGE_ORIGIN_FILE, &region);
	CHECK(!region);
}

static void check_unlocked(enum pinstage_origin origin, int errnum)
{
	size_t scope = scope_open();
	struct source source = make_source(origin, MIB);
	struct pinstage_region *region;

	note_case("origin %d, mlock gives %s", origin, strerror(errnum));
	FAILS(try_region(&source, REGION_OPTIONS(.flags = PINSTAGE_REGION_STRICT, .label = LABEL),
			 &region),
	      errnum);
	MENTIONS("lock");
	MENTIONS(LABEL);
	region = make_region(&source, UNATTACHED);
	CHECK_EQ(region_info(region).fallbacks, PINSTAGE_FALLBACK_LOCK);
	check_locking(region, false);
	OK(pinstage_region_attach(region, the_device()));
	check_locking(region, true);
	check_device_reads(the_device(), region, source.bytes, MIB);
	scope_close(scope);
}

static void check_unplaced(void)
{
	struct pinstage_region_options options =
		REGION_OPTIONS(.placement = PINSTAGE_PLACEMENT_INTERLEAVE);
	bool has_node = device_info(the_device()).numa_node >= 0;
	struct pinstage_region *region = alloc_region(PAGE, options);

	CHECK_EQ(region_info(region).fallbacks, PINSTAGE_FALLBACK_PLACEMENT);
	CHECK(has_node || region_info(alloc_region(PAGE, ATTACHED)).fallbacks == 0);
	options.flags = PINSTAGE_REGION_STRICT;
	FAILS(pinstage_region_alloc(PAGE, &options, &region), EPERM);
	MENTIONS("mbind");
}

static void move_bytes_unlocked(const struct setup *setup)
{
	load_and_check(setup, 2 * MIB + 1);
	save_and_check(setup, 2 * MIB + 1);
	CHECK(on_backend(PINSTAGE_BACKEND_HOST) ||
	      queue_info(setup->queue).fallbacks & PINSTAGE_FALLBACK_LOCK);
}

TEST(region, refused_locking_and_placement_are_reported_or_if_strict_an_error)
{
	the_device();
	limit_locking(64 * KIB);
	refuse_system_call(SYS_mbind, EPERM);
	check_unplaced();
	for (int origin = FIRST_ORIGIN; origin <= LAST_ORIGIN; origin++)
		check_unlocked(origin, ENOMEM);
	for_each_engine(ONE_LANE, move_bytes_unlocked);
	limit_locking(0);
	for (int origin = FIRST_ORIGIN; origin <= LAST_ORIGIN; origin++)
		check_unlocked(origin, EPERM);
}
