/* SPDX-License-Identifier: MIT */
/* Regions of the caller's own memory. */
#include "support/memory/region.h"

#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>

#define ARENA (5 * PAGE)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define READ_ONLY REGION_OPTIONS(.flags = PINSTAGE_REGION_READ_ONLY, .device = the_device())

static void adopt_and_give_back(uint64_t offset, uint64_t size, bool lock_first)
{
	const uint8_t *bytes = make_random(ARENA);
	uint8_t *arena = memcpy(map_private(ARENA), bytes, ARENA);
	uint64_t locked = lock_first && lock_memory(arena + PAGE, PAGE) ? PAGE : 0;
	struct pinstage_region *region = adopt_region(arena + offset, size, ATTACHED);
	struct smaps after;

	CHECK(pinstage_region_data(region) == arena + offset);
	CHECK_EQ(region_info(region).bytes, size);
	check_locking(region, true);
	page_info(region);
	check_device_reads(the_device(), region, bytes + offset, size);
	drop(region);

	after = smaps_of(arena, ARENA);
	CHECK_EQ(after.writable, ARENA);
	CHECK_EQ(after.locked, locked);
	CHECK_EQ(smaps_of(arena + PAGE, PAGE).locked, locked);
	CHECK(!after.withheld_from_children || on_real_gpu());
	CHECK_BYTES(arena, bytes, ARENA);
}

TEST(region_adopt, memory_at_any_alignment_comes_back_with_its_contents_and_its_own_lock)
{
	const uint64_t ranges[][2] = { { 0, ARENA },	   { 0, 1 },	     { PAGE - 1, 2 },
				       { PAGE + 82, 100 }, { 82, 3 * PAGE }, { ARENA - 1, 1 } };
	uint8_t *heap = make_random(ARENA), on_stack[300] = { 1, 2, 3 };

	for (size_t i = 0; i < 2 * COUNT(ranges); i++) {
		size_t scope = scope_open();

		note_case("range %zu%s", i / 2, i % 2 ? ", the second page locked" : "");
		adopt_and_give_back(ranges[i / 2][0], ranges[i / 2][1], i % 2);
		scope_close(scope);
	}
	note_case("heap and stack");
	check_device_writes(the_device(), adopt_region(heap + PAGE + 1, 2 * PAGE, ATTACHED),
			    2 * PAGE);
	check_device_writes(the_device(), adopt_region(on_stack, sizeof(on_stack), ATTACHED),
			    sizeof(on_stack));
	scope_close(0);
}

static void share_a_page(size_t first_to_go, bool lock_first)
{
	const uint64_t size = PAGE + PAGE / 2;
	uint8_t *arena = map_private(3 * PAGE);
	uint64_t locked = lock_first && lock_memory(arena + PAGE, PAGE) ? PAGE : 0;
	struct pinstage_region *regions[] = { adopt_region(arena, size, ATTACHED),
					      adopt_region(arena + size, size, UNATTACHED) };
	struct pinstage_region *survivor = regions[1 - first_to_go];
	int err = pinstage_region_attach(regions[1], the_device());

	/* A driver may count whole pages. */
	CHECK(!err || (err == -EEXIST && on_real_gpu()));
	drop(regions[first_to_go]);
	OK(pinstage_region_attach(survivor, the_device()));
	check_locking(survivor, true);
	CHECK_EQ(smaps_of(arena + 2 * first_to_go * PAGE, PAGE).locked, 0);
	check_device_writes(the_device(), survivor, size);
	drop(survivor);
	CHECK_EQ(smaps_of(arena, 3 * PAGE).locked, locked);
}

static void refuse_overlaps(enum pinstage_origin origin)
{
	struct pinstage_region_options options =
		REGION_OPTIONS(.flags = PINSTAGE_REGION_READ_ONLY, .label = "latecomer");
	struct source source = make_source(origin, 2 * PAGE);
	struct pinstage_region *first = make_region(&source, UNATTACHED), *second = NULL;
	uint8_t *data = pinstage_region_data(first);

	FAILS(pinstage_region_adopt(data, source.size, &options, &second), EEXIST);
	MENTIONS("latecomer");
	FAILS(pinstage_region_adopt(data + source.size - 1, 1, &options, &second), EEXIST);
	if (source.memory) {
		FAILS(pinstage_region_adopt(data - 1, 2, &options, &second), EEXIST);
		FAILS(pinstage_region_adopt(data - 1, source.size + 2, &options, &second), EEXIST);
	}
	CHECK(!second);
	check_locking(first, false);
}

TEST(region_adopt, regions_may_share_a_page_but_no_byte)
{
	for (size_t i = 0; i < 4; i++) {
		size_t scope = scope_open();

		note_case("region %zu goes first%s", i / 2, i % 2 ? ", the page locked" : "");
		share_a_page(i / 2, i % 2);
		scope_close(scope);
	}
	for (int origin = FIRST_ORIGIN; origin <= LAST_ORIGIN; origin++) {
		note_case("overlapping origin %d", origin);
		refuse_overlaps(origin);
	}
}

static void refuse(const char *what, uint8_t *data, uint64_t size, uint64_t flags, int errnum)
{
	struct pinstage_region *region = NULL;

	note_case("%s", what);
	FAILS(pinstage_region_adopt(
		      data, size, &REGION_OPTIONS(.flags = flags, .label = "activations"), &region),
	      errnum);
	MENTIONS("activations");
	CHECK(!region);
	CHECK_EQ(smaps_of(data, PAGE).locked, 0);
}

static uint8_t *map_with_middle(int protection)
{
	uint8_t *memory = map_private(3 * PAGE);

	CHECK_EQ(mprotect(memory + PAGE, PAGE, protection), 0);
	return memory;
}

static void refuse_a_hole(void)
{
	uint8_t *memory = mmap(NULL, 3 * PAGE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(memory != MAP_FAILED);
	CHECK_EQ(munmap(memory + PAGE, PAGE), 0);
	refuse("a hole", memory, 3 * PAGE, 0, EFAULT);
	refuse("a byte of a hole", memory, PAGE + 1, PINSTAGE_REGION_READ_ONLY, EFAULT);
	refuse("past the last address", memory, UINT64_MAX, 0, EFAULT);
	drop(adopt_region(memory, PAGE, UNATTACHED));
	CHECK_EQ(munmap(memory, PAGE), 0);
	CHECK_EQ(munmap(memory + 2 * PAGE, PAGE), 0);
}

static bool is_on_a_disk(int fd)
{
	struct statfs filesystem;

	CHECK(fstatfs(fd, &filesystem) == 0);
	return filesystem.f_type != TMPFS_MAGIC && filesystem.f_type != RAMFS_MAGIC;
}

/* Strict accounting refuses the mapping itself. */
static void refuse_too_much(void)
{
	uint64_t size = more_than_the_machine_has();
	uint8_t *memory =
		mmap(NULL, size, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED)
		return;
	refuse("more than the machine has", memory, size, 0, ENOMEM);
	CHECK_EQ(munmap(memory, size), 0);
}

TEST(region_adopt, holes_unwritable_memory_and_too_much_are_errors_and_not_signals)
{
	const uint64_t read_only = PINSTAGE_REGION_READ_ONLY;
	struct sample *sample = make_sample(PAGE);
	uint8_t *shared = map_memory(2 * PAGE, READ_WRITE, MAP_SHARED, sample->fd);

	refuse_a_hole();
	refuse("no access", map_with_middle(PROT_NONE), 3 * PAGE, read_only, EFAULT);
	refuse("not writable", map_with_middle(PROT_READ), 3 * PAGE, 0, EACCES);
	refuse("past the end of a shared file", shared, 2 * PAGE, read_only, EFAULT);
	refuse("past the end of a private file",
	       map_memory(2 * PAGE, READ_WRITE, MAP_PRIVATE, sample->fd), 2 * PAGE, 0, EFAULT);
	if (is_on_a_disk(sample->fd))
		refuse("a shared file on a disk", shared, PAGE, 0, EACCES);
	refuse_too_much();
}

static void adopt_writable(const char *what, int flags, int fd)
{
	size_t scope = scope_open();

	note_case("%s", what);
	check_device_writes(the_device(),
			    adopt_region(map_memory(MIB, READ_WRITE, flags, fd), MIB, ATTACHED),
			    MIB);
	scope_close(scope);
}

static void adopt_unwritable(const char *what, uint8_t *memory, const uint8_t *bytes)
{
	struct pinstage_region *region;
	struct pinstage_buffer *buffer;

	note_case("%s", what);
	CHECK_EQ(mprotect(memory, MIB, PROT_READ), 0);
	region = adopt_region(
		memory, MIB,
		REGION_OPTIONS(.flags = PINSTAGE_REGION_READ_ONLY, .label = "constants"));
	CHECK_EQ(region_info(region).flags, PINSTAGE_REGION_READ_ONLY);
	FAILS(pinstage_buffer_wrap_region(region, &buffer), EACCES);
	MENTIONS("constants");
	OK(pinstage_region_attach(region, the_device()));
	check_device_reads(the_device(), region, bytes, MIB);
	drop(region);
	CHECK_EQ(smaps_of(memory, MIB).writable, 0);
}

/* Reading alone would map the kernel's page of zeros, and a device would go on seeing that. */
static void adopt_untouched(void)
{
	uint8_t *memory = map_private(MIB + 2 * PAGE) + PAGE;
	const uint8_t *bytes = make_random(MIB);
	struct pinstage_region *region;

	note_case("untouched");
	CHECK_EQ(mprotect(memory - PAGE, PAGE, PROT_NONE), 0);
	CHECK_EQ(mprotect(memory + MIB, PAGE, PROT_NONE), 0);
	region = adopt_region(memory, MIB, READ_ONLY);
	CHECK_EQ(smaps_of(memory, MIB).anonymous, MIB);
	memcpy(memory, bytes, MIB);
	check_device_reads(the_device(), region, bytes, MIB);
}

TEST(region_adopt, shared_memory_is_taken_and_so_is_what_devices_may_only_read)
{
	int memfd = own_descriptor(memfd_create("adopted", MFD_CLOEXEC));
	struct sample *sample = make_sample(MIB);

	CHECK_EQ(ftruncate(memfd, MIB), 0);
	adopt_writable("a memfd", MAP_SHARED, memfd);
	adopt_writable("shared and anonymous", MAP_SHARED, -1);
	adopt_writable("a private copy of a file", MAP_PRIVATE, sample->fd);
	CHECK_SAMPLE(sample, 0, sample->bytes, MIB);
	adopt_unwritable("anonymous", memcpy(map_private(MIB), sample->bytes, MIB), sample->bytes);
	adopt_unwritable("a shared file", map_memory(MIB, PROT_READ, MAP_SHARED, sample->fd),
			 sample->bytes);
	adopt_untouched();
	note_case("a shared file that the CPU may write");
	check_device_reads(
		the_device(),
		adopt_region(map_memory(MIB, READ_WRITE, MAP_SHARED, sample->fd), MIB, READ_ONLY),
		sample->bytes, MIB);
}
