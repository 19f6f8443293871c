/* SPDX-License-Identifier: MIT */
/* Integers that grow on their way into a buffer. */
#include "support/device/standin.h"
#include "support/engine/scatter.h"
#include "support/files/pipe.h"

/* Longer than a slot once it has grown; rows at odd places in the file; one element. */
static void widen(const struct setup *setup, struct pinstage_device *device, uint32_t conversion)
{
	const uint64_t narrow = file_element(conversion), wide = buffer_element(conversion);
	const uint64_t elements = 40001;
	size_t scope = scope_open();
	struct scatter *scatter = make_scatter(setup, false, 3);
	struct pinstage_extent extent = range(NULL, 1, NULL, wide, elements * narrow);

	note_more(", conversion %u", conversion);
	scatter_add_file(scatter, 1 + elements * narrow);
	scatter_add_store(scatter, store_of(alloc_buffer(device, (elements + 8000) * wide)));
	extent.conversion = conversion;
	scatter_add(scatter, 0, 0, extent);

	extent.length = 33 * narrow;
	extent.rows = 50;
	extent.planes = 3;
	set_sides(&extent, (struct side){ 83, narrow, 5001 },
		  (struct side){ (elements + 2) * wide, conversion % 2 ? 35 * wide : 0, 0 });
	scatter_add(scatter, 0, 0, extent);

	extent = range(NULL, 4095, NULL, (elements + 7999) * wide, narrow);
	extent.conversion = conversion;
	scatter_add(scatter, 0, 0, extent);
	CHECK_EQ(scatter_run(scatter).mapped_bytes, 0);
	scope_close(scope);
}

static void widen_in_every_way(const struct setup *setup)
{
	for (uint32_t conversion = FIRST_WIDENING; conversion <= LAST_WIDENING; conversion++)
		widen(setup, the_device(), conversion);
	widen(setup, open_device("host"), PINSTAGE_CONVERT_I16_TO_64);
}

static void widen_from_a_pipe(const struct setup *setup)
{
	const uint16_t narrow[] = { 0, 1, 0x7fff, 0x8000, 0xffff };
	const int64_t wide[] = { 0, 1, 32767, 32768, 65535, 0, 1, 32767, -32768, -1 };
	struct pinstage_buffer *buffer = make_guarded_buffer(sizeof(wide));
	struct pipe *pipe = make_pipe_to_load();
	struct pinstage_extent extents[2];

	for (size_t i = 0; i < COUNT(extents); i++) {
		extents[i] = range(pipe->file, i * sizeof(narrow), buffer, i * sizeof(wide) / 2,
				   sizeof(narrow));
		extents[i].conversion = i ? PINSTAGE_CONVERT_I16_TO_64 : PINSTAGE_CONVERT_U16_TO_64;
		pipe_write(pipe, narrow, sizeof(narrow));
	}
	CHECK_EQ(finish(start_load(setup, extents, 2)).total_bytes, 2 * sizeof(narrow));
	CHECK_BUFFER(buffer, 0, wide, sizeof(wide));
}

/* On CUDA the lanes widen until this has happened, and the device does from then on. */
static void load_the_cast_kernel(void)
{
	const struct pinstage_cast cast = SIZED(pinstage_cast, .from = "I32", .to = "F32");
	struct setup setup = make_setup(ONE_LANE);
	struct job job = make_load(&setup, sizeof(float));

	job.extent.cast = &cast;
	finish(start_load(&setup, &job.extent, 1));
}

TEST(widen, all_twelve_conversions_keep_the_value_on_any_route_and_budget)
{
	for_each_engine_and_route(SMALLEST_QUEUE, widen_in_every_way);
	for_each_engine(ONE_LANE, widen_from_a_pipe);
	load_the_cast_kernel();
	for_each_engine(DEFAULT_QUEUE, widen_in_every_way);
}

/* Returns how many kernels a load launches that widens bytes, by a conversion or by a cast. */
static uint64_t widen_bytes(const struct setup *setup, struct pinstage_device *device, bool by_cast)
{
	const struct pinstage_cast cast = SIZED(pinstage_cast, .from = "U8", .to = "U16");
	const uint64_t launches = standin()->calls_of("cuLaunchKernel");
	struct job job = make_load(setup, 100);
	uint16_t wide[100];

	for (size_t i = 0; i < COUNT(wide); i++)
		wide[i] = job.bytes[i];
	job.extent.buffer = alloc_buffer(device, sizeof(wide));
	job.extent.cast = by_cast ? &cast : NULL;
	job.extent.conversion = by_cast ? 0 : PINSTAGE_CONVERT_U8_TO_16;
	CHECK_EQ(finish(start_load(setup, &job.extent, 1)).fallbacks, 0);
	CHECK_BUFFER(job.extent.buffer, 0, wide, sizeof(wide));
	return standin()->calls_of("cuLaunchKernel") - launches;
}

/* Loading a module waits for every running kernel, and one of those may wait for the caller. */
TEST(widen, a_submission_loads_no_module_but_uses_the_kernel_once_a_cast_has)
{
	const struct standin_hooks *hooks = require_standin();
	struct pinstage_device *device = open_device(device_under_test());
	struct setup setup = make_setup_on(device, ONE_LANE);
	uint64_t modules = hooks->calls_of("cuModuleLoadData");

	CHECK_EQ(widen_bytes(&setup, device, false), 0);
	CHECK_EQ(hooks->calls_of("cuModuleLoadData"), modules);
	CHECK_EQ(widen_bytes(&setup, device, true), 1);
	CHECK_EQ(widen_bytes(&setup, device, false), 1);
}

#define SIZE 800

static const struct pinstage_box four_elements = { .struct_size = sizeof(four_elements),
						   .width = 4 };

static const struct {
	const char *what;
	int errnum;
	struct pinstage_extent extent;
} refusals[] = {
	{ "half an element", EINVAL, { .length = 3 } },
	{ "a misaligned offset", EINVAL, { .length = 2, .buffer_offset = 4 } },
	{ "misaligned rows", EINVAL, { .length = 2, .rows = 2, .buffer_row_stride = 12 } },
	{ "misaligned planes", EINVAL, { .length = 2, .planes = 2, .buffer_plane_stride = 12 } },
	{ "rows that overlap once wide",
	  EINVAL,
	  { .length = 4, .rows = 2, .buffer_row_stride = 8 } },
	{ "a row that outgrows the buffer", ERANGE, { .length = SIZE / 4 + 2 } },
	{ "rows that outgrow the buffer", ERANGE, { .length = 2, .rows = SIZE / 8 + 1 } },
	{ "a row that overflows once wide", EOVERFLOW, { .length = UINT64_C(1) << 62 } },
	{ "a box of half a wide element", EINVAL, { .box = &four_elements } },
};

TEST(widen, saves_and_places_that_do_not_suit_the_wide_element_are_refused)
{
	struct setup setup = make_setup(SMALL_QUEUE);
	struct job load = make_load(&setup, SIZE), save = make_save(SIZE);
	struct pinstage_extent extent;

	for (size_t i = 0; i < COUNT(refusals); i++) {
		note_case("%s", refusals[i].what);
		extent = refusals[i].extent;
		extent.struct_size = sizeof(extent);
		extent.file = load.extent.file;
		extent.buffer = load.extent.buffer;
		extent.conversion = PINSTAGE_CONVERT_U16_TO_64;
		FAILS(try_load(&setup, &extent, 1), refusals[i].errnum);
	}
	CHECK_FILLED(load.extent.buffer, 0, GUARD, SIZE);

	for (uint32_t conversion = FIRST_WIDENING; conversion <= LAST_WIDENING + 1; conversion++) {
		note_case("conversion %u in a save", conversion);
		save.extent.length = 8;
		save.extent.conversion = conversion;
		FAILS(try_save(&setup, &save.extent, 1), EINVAL);
	}
	CHECK_EQ(sample_size_now(save.sample), 0);
}
