/* SPDX-License-Identifier: MIT */
/* The cast kernel against its twin on the host, whose own values tests/unit/cast.c checks. */
#include "device/cast/cast.h"
#include "device/buffer.h"
#include "device/kernels/numbers.h"
#include "device/opencl/icd.h"
#include "support/device/objects.h"
#include "support/harness/random.h"
#include "support/harness/scope.h"

#include <math.h>
#include <string.h>

#define MAX_ENTRIES 8
#define SOURCE_BYTES (160 * KIB)
#define TARGET_BYTES (640 * KIB)

static const char *const names[] = {
#define X(name, shift) #name,
	PS_NUMBERS(X)
#undef X
};

/* What the table's buffer holds. The entries' ends count from the start of their buffers. */
struct table {
	struct ps_kernel_entry entries[MAX_ENTRIES];
	uint32_t status, padding[3];
	struct ps_cast_parameters parameters;
};

struct fixture {
	struct table table;
	uint32_t count;
	uint64_t source_used, target_used;
	uint64_t random;
	struct pinstage_buffer *from, *to, *tables;
	uint8_t source[SOURCE_BYTES], expected[TARGET_BYTES], actual[TARGET_BYTES];
};

static struct fixture *make_fixture(void)
{
	struct fixture *fixture = own_memory(sizeof(*fixture));

	if (on_backend(PINSTAGE_BACKEND_HOST))
		skip("the host runs no kernels");
	CHECK(ps_device_load_kernel(the_device(), PS_KERNEL_CAST));
	fixture->from = alloc_buffer(the_device(), SOURCE_BYTES);
	fixture->to = alloc_buffer(the_device(), TARGET_BYTES);
	fixture->tables = alloc_buffer(the_device(), sizeof(fixture->table));
	fixture->random = next_seed();
	return fixture;
}

/* Starts an empty table. False if the cast is not offered. */
static bool begin_cast(struct fixture *fixture, const char *source, const char *target,
		       struct ps_cast_request request)
{
	request.source = ps_dtype_named(source);
	request.target = ps_dtype_named(target);
	fixture->count = 0;
	fixture->source_used = fixture->target_used = 0;
	note_case("%s to %s", source, target);
	return ps_cast_parameters_fill(&fixture->table.parameters, &request) == 0;
}

/* Adds rows of random numbers, with gaps of at most so many bytes or elements. Gives their start.
 */
static uint8_t *add_entry(struct fixture *fixture, uint32_t elements, uint32_t rows, uint64_t gap)
{
	const struct ps_cast_parameters *parameters = &fixture->table.parameters;
	uint32_t from_shift = ps_number_shift(parameters->source),
		 to_shift = ps_number_shift(parameters->target);
	struct ps_kernel_entry *entry = &fixture->table.entries[fixture->count++];
	uint64_t *random = &fixture->random;

	entry->length = elements << from_shift;
	entry->rows = rows;
	entry->from = (fixture->source_used + 15) / 16 * 16 + below(random, gap + 1);
	entry->from_stride = entry->length + below(random, gap + 1);
	entry->to = fixture->target_used + (below(random, gap + 1) << to_shift);
	entry->to_stride = (elements + below(random, gap + 1)) << to_shift;
	entry->position =
		entry->to +
		(gap ? below(random, 2) * below(random, UINT64_C(1) << 59) << to_shift : 0);
	fixture->source_used = entry->from + rows * entry->from_stride;
	fixture->target_used = entry->to + rows * entry->to_stride;
	CHECK(fixture->source_used <= SOURCE_BYTES && fixture->target_used + 64 <= TARGET_BYTES);
	memset(fixture->source + entry->from, GUARD, rows * entry->from_stride);
	for (uint64_t row = 0; row < rows; row++)
		for (uint64_t i = 0; i < entry->length; i++)
			fixture->source[entry->from + row * entry->from_stride + i] =
				(uint8_t)below(random,
					       parameters->source == PS_NUMBER_BOOL ? 2 : 256);
	return fixture->source + entry->from;
}

static void launch_and_wait(const struct fixture *fixture, uint32_t slices)
{
	struct pinstage_device *device = the_device();
	struct ps_launch launch = { .kernel = PS_KERNEL_CAST,
				    .to = fixture->to->memory.native,
				    .from = fixture->from->memory.native,
				    .table = fixture->tables->memory.native,
				    .parameters_offset = offsetof(struct table, parameters),
				    .status_offset = offsetof(struct table, status),
				    .count = fixture->count,
				    .slices = slices };
	void *stream;

	OK(device->backend->stream_create(device, &stream));
	OK(ps_device_run_kernel(device, &launch, stream));
	device->backend->stream_drain(device, stream);
	device->backend->stream_destroy(device, stream);
}

/* Gives the status. The destination starts as guard bytes, and is read back with some beyond it. */
static uint32_t run_kernel(struct fixture *fixture)
{
	uint64_t bytes = fixture->target_used + 64;
	struct table table = fixture->table;

	for (uint32_t i = 0; the_device()->backend->has_pointers && i < fixture->count; i++) {
		table.entries[i].to += fixture->to->memory.native;
		table.entries[i].from += fixture->from->memory.native;
	}
	memset(fixture->expected, GUARD, bytes);
	OK(pinstage_buffer_write(fixture->to, 0, fixture->expected, bytes, NULL));
	OK(pinstage_buffer_write(fixture->from, 0, fixture->source, fixture->source_used, NULL));
	OK(pinstage_buffer_write(fixture->tables, 0, &table, sizeof(table), NULL));
	launch_and_wait(fixture, 1 + (uint32_t)below(&fixture->random, 3));
	OK(pinstage_buffer_read(fixture->to, 0, fixture->actual, bytes, NULL));
	OK(pinstage_buffer_read(fixture->tables, 0, &table, sizeof(table), NULL));
	return table.status;
}

/* Any NaN may stand for a NaN. */
static bool is_nan(uint32_t number, const uint8_t *bytes)
{
	uint64_t bits = 0;

	memcpy(&bits, bytes, 1U << ps_number_shift(number));
	if (number == PS_NUMBER_F64)
		return isnan(ps_double_of(bits));
	return !ps_number_is_integer(number) && isnan(ps_to_float(number, bits));
}

static void check_against_host(struct fixture *fixture)
{
	const struct ps_cast_parameters *parameters = &fixture->table.parameters;
	uint32_t target = parameters->target, size = 1U << ps_number_shift(target);

	CHECK_EQ(run_kernel(fixture), 0);
	for (uint32_t i = 0; i < fixture->count; i++) {
		const struct ps_kernel_entry *entry = &fixture->table.entries[i];

		for (uint64_t row = 0; row < entry->rows; row++)
			CHECK_EQ(ps_cast_on_host(parameters,
						 (char *)fixture->expected + entry->to +
							 row * entry->to_stride,
						 (char *)fixture->source + entry->from +
							 row * entry->from_stride,
						 entry->length >>
							 ps_number_shift(parameters->source),
						 entry->position + row * entry->to_stride),
				 0);
	}
	for (uint64_t at = 0; at < fixture->target_used; at += size)
		if (is_nan(target, fixture->expected + at) && is_nan(target, fixture->actual + at))
			memcpy(fixture->actual + at, fixture->expected + at, size);
	CHECK_BYTES(fixture->actual, fixture->expected, fixture->target_used + 64);
}

static void add_mixed_entries(struct fixture *fixture)
{
	add_entry(fixture, 600, 1, 0);
	add_entry(fixture, 1, 1, 17);
	add_entry(fixture, 1 + (uint32_t)below(&fixture->random, 9), 40, 17);
	add_entry(fixture, 20 + (uint32_t)below(&fixture->random, 30), 17, 17);
	add_entry(fixture, 2500, 1, 17);
}

TEST(cast_kernel, every_cast_agrees_with_the_host_at_any_alignment_and_in_either_byte_order)
{
	struct fixture *fixture = make_fixture();
	unsigned int offered = 0;

	for (size_t i = 0; i < 2 * COUNT(names) * COUNT(names); i++) {
		if (!begin_cast(fixture, names[i / 2 / COUNT(names)], names[i / 2 % COUNT(names)],
				(struct ps_cast_request){ .swapped = i % 2 }))
			continue;
		add_mixed_entries(fixture);
		check_against_host(fixture);
		offered++;
	}
	/* Each of 18 types goes to 9 floats; BOOL to 9 integers; and there are 8 + 18 more of
	 * those. */
	CHECK_EQ(offered, 2 * (18 * 9 + 9 + 8 + 18));
}

TEST(cast_kernel, every_value_of_the_16_bit_floats_agrees_with_the_host)
{
	struct fixture *fixture = make_fixture();

	for (uint32_t source = PS_NUMBER_F16; source <= PS_NUMBER_BF16; source++) {
		for (uint32_t target = PS_NUMBER_F8_E4M3; target <= PS_NUMBER_F64; target++) {
			uint8_t *numbers;

			CHECK(begin_cast(fixture, names[source], names[target],
					 (struct ps_cast_request){ 0 }));
			numbers = add_entry(fixture, 65536, 1, 0);
			for (size_t bits = 0; bits < 65536; bits++)
				memcpy(numbers + 2 * bits, &(uint16_t){ (uint16_t)bits }, 2);
			check_against_host(fixture);
		}
	}
}

TEST(cast_kernel, each_channel_gets_its_own_scale_and_bias_with_separate_roundings)
{
	static const uint64_t layouts[][2] = { { 1, 1 },
					       { 3, 1 },
					       { 3, 5 },
					       { 2, 8 },
					       { 256, 9 },
					       { 4, 1000 },
					       { 256, (UINT64_C(1) << 52) - 1 } };
	static const char *const sources[] = { "U8", "I32", "F16" };
	struct fixture *fixture = make_fixture();
	double terms[2][PS_CAST_MAX_CHANNELS];

	for (size_t i = 0; i < 2 * COUNT(terms[0]); i++)
		terms[i % 2][i / 2] = (double)below(&fixture->random, 2000000) / 999983 - 1;
	for (uint32_t target = PS_NUMBER_F16; target <= PS_NUMBER_F64; target++) {
		for (size_t i = 0; i < COUNT(layouts) * COUNT(sources); i++) {
			const uint64_t *layout = layouts[i % COUNT(layouts)];
			struct ps_cast_request request = { .scale = terms[0],
							   .bias = terms[1],
							   .scale_count = layout[0],
							   .bias_count = layout[0],
							   .channel_elements = layout[1] };

			CHECK(begin_cast(fixture, sources[i / COUNT(layouts)], names[target],
					 request));
			note_more(", layout %zu", i % COUNT(layouts));
			add_mixed_entries(fixture);
			check_against_host(fixture);
		}
	}
}

TEST(cast_kernel, a_bool_above_1_sets_the_status_wherever_it_lies)
{
	struct fixture *fixture = make_fixture();

	for (uint32_t at = 0; at < 30; at++) {
		CHECK(begin_cast(fixture, "BOOL", at % 2 ? "F32" : "I16",
				 (struct ps_cast_request){ 0 }));
		add_entry(fixture, 30, 1, 17)[at] = (uint8_t)(2 << at % 7);
		CHECK_EQ(run_kernel(fixture), PS_CAST_BAD_BOOL);
	}
}

static __typeof__(ps_cl.GetDeviceInfo) get_device_info;
static cl_device_info hidden_query;

/* Answers one query as a device would that has none of the features. */
static cl_int CL_API_CALL get_lesser_info(cl_device_id id, cl_device_info query, size_t size,
					  void *value, size_t *needed)
{
	cl_int status = get_device_info(id, query, size, value, needed);

	if (query == hidden_query)
		memset(value, 0, size);
	return status;
}

TEST(cast_kernel, an_opencl_device_that_would_not_be_exact_does_not_load_it)
{
	static const cl_device_info queries[] = { CL_DEVICE_SINGLE_FP_CONFIG,
						  CL_DEVICE_DOUBLE_FP_CONFIG,
						  CL_DEVICE_ENDIAN_LITTLE };

	require_backend(PINSTAGE_BACKEND_OPENCL);
	for (size_t i = 0; i < COUNT(queries); i++) {
		struct pinstage_device *device = open_device(device_under_test());
		bool loaded;

		hidden_query = queries[i];
		get_device_info = ps_cl.GetDeviceInfo;
		ps_cl.GetDeviceInfo = get_lesser_info;
		loaded = ps_device_load_kernel(device, PS_KERNEL_CAST);
		ps_cl.GetDeviceInfo = get_device_info;
		CHECK(!loaded);
		drop(device);
	}
}
