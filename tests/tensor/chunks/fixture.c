/* SPDX-License-Identifier: MIT */
#include "tensor/chunks/fixture.h"

#include <stdlib.h>

struct stored_table store_table(const struct volume *volume)
{
	const char *path = make_named_path("volume.bin");

	return (struct stored_table){ path, own(volume_write_table(volume, path), free) };
}

int try_open_table(struct stored_table stored, struct pinstage_tensors **tensors)
{
	return pinstage_tensors_open_chunks(&stored.path, 1, &stored.table->array, NULL, tensors);
}

struct pinstage_tensors *open_table(struct stored_table stored)
{
	struct pinstage_tensors *tensors;

	OK(try_open_table(stored, &tensors));
	return own_tensors(tensors);
}

void check_box(const struct setup *setup, const struct pinstage_tensors *tensors,
	       const struct volume *volume, const struct pinstage_slice *slices)
{
	size_t scope = scope_open();
	uint64_t count;
	const uint16_t *expected = own(volume_box(volume, slices, &count), free);
	struct pinstage_tensor_target target =
		TARGET(.slices = slices, .buffer = make_guarded_buffer(2 * count + 1));

	OK(try_tensor_load(setup, tensors, &target, 1));
	CHECK_BUFFER(target.buffer, 0, expected, 2 * count);
	CHECK_FILLED(target.buffer, 2 * count, GUARD, 1);
	scope_close(scope);
}

int try_box(const struct setup *setup, const struct pinstage_tensors *tensors,
	    const struct pinstage_slice *slices)
{
	struct pinstage_tensor_target target = TARGET(.slices = slices);

	target.buffer = make_guarded_buffer(tensor_info(tensors, 0).bytes);
	return try_tensor_load(setup, tensors, &target, 1);
}

struct pinstage_chunk_cache_info cache_info(void)
{
	struct pinstage_chunk_cache_info info = { .struct_size = sizeof(info) };

	OK(pinstage_chunk_cache_query(&info));
	return info;
}
