/* SPDX-License-Identifier: MIT */
/* The host as a device. */
#include "support/engine/setup.h"
#include "support/harness/scope.h"

static void load_into_callers_memory(const struct setup *setup)
{
	struct sample *sample = make_sample(2 * MIB + 5);
	uint8_t *memory = make_filled(GUARD, sample->size + 2);
	struct pinstage_buffer *buffer;
	void *data;

	OK(pinstage_buffer_wrap_host(setup->file_flags ? the_device() : NULL, memory + 1,
				     sample->size, &buffer));
	OK(pinstage_buffer_get_host(own_buffer(buffer), &data));
	CHECK(data == memory + 1);
	CHECK_EQ(device_info(pinstage_buffer_device(buffer)).backend, PINSTAGE_BACKEND_HOST);
	round_trip(setup, buffer, sample);
	drop(buffer);
	CHECK_BYTES(memory + 1, sample->bytes, sample->size);
	CHECK(memory[0] == GUARD && memory[sample->size + 1] == GUARD);
}

TEST(host, the_callers_memory_can_be_a_buffer_at_any_alignment_and_stays_the_callers)
{
	require_backend(PINSTAGE_BACKEND_HOST);
	for_each_engine_and_route(SMALL_QUEUE, load_into_callers_memory);
}

TEST(host, the_memory_of_a_buffer_is_lent_and_null_if_it_is_empty)
{
	const uint8_t *bytes = make_random(5000);
	void *data;

	require_backend(PINSTAGE_BACKEND_HOST);
	OK(pinstage_buffer_get_host(make_buffer_holding(bytes, 5000), &data));
	CHECK_BYTES(data, bytes, 5000);
	OK(pinstage_buffer_get_host(alloc_buffer(the_device(), 0), &data));
	CHECK(!data);
}
