/* SPDX-License-Identifier: MIT */
#include "support/memory/region.h"

#include "support/device/native.h"

#include <string.h>

#define ODD_OFFSET 82

struct pinstage_region *alloc_region(uint64_t size, struct pinstage_region_options options)
{
	struct pinstage_region *region;

	OK(pinstage_region_alloc(size, &options, &region));
	return own_region(region);
}

struct pinstage_region *adopt_region(void *data, uint64_t size,
				     struct pinstage_region_options options)
{
	struct pinstage_region *region;

	OK(pinstage_region_adopt(data, size, &options, &region));
	return own_region(region);
}

struct pinstage_region *map_region(struct pinstage_file *file, uint64_t offset, uint64_t size,
				   struct pinstage_region_options options)
{
	struct pinstage_region *region;

	OK(pinstage_region_map_file(file, offset, size, &options, &region));
	return own_region(region);
}

struct pinstage_buffer *wrap_region(struct pinstage_region *region)
{
	struct pinstage_buffer *buffer;

	OK(pinstage_buffer_wrap_region(region, &buffer));
	return own_buffer(buffer);
}

struct source make_source(enum pinstage_origin origin, uint64_t size)
{
	struct source source = { .origin = origin, .size = size, .bytes = make_random(size) };

	if (origin == PINSTAGE_ORIGIN_ADOPTED)
		source.memory =
			memcpy(map_private(ODD_OFFSET + size) + ODD_OFFSET, source.bytes, size);
	if (origin == PINSTAGE_ORIGIN_FILE) {
		struct sample *sample = make_sparse_sample(0);

		sample_write(sample, ODD_OFFSET, source.bytes, size);
		source.file = open_file(sample->path, PINSTAGE_FILE_IMMUTABLE);
	}
	return source;
}

int try_region(const struct source *source, struct pinstage_region_options options,
	       struct pinstage_region **region)
{
	int err;

	if (source->origin == PINSTAGE_ORIGIN_ADOPTED)
		err = pinstage_region_adopt(source->memory, source->size, &options, region);
	else if (source->origin == PINSTAGE_ORIGIN_FILE)
		err = pinstage_region_map_file(source->file, ODD_OFFSET, source->size, &options,
					       region);
	else
		err = pinstage_region_alloc(source->size, &options, region);
	if (err)
		return err;
	own_region(*region);
	if (source->origin == PINSTAGE_ORIGIN_ALLOCATED)
		memcpy(pinstage_region_data(*region), source->bytes, source->size);
	return 0;
}

struct pinstage_region *make_region(const struct source *source,
				    struct pinstage_region_options options)
{
	struct pinstage_region *region;

	OK(try_region(source, options, &region));
	return region;
}

struct pinstage_region_info region_info(struct pinstage_region *region)
{
	struct pinstage_region_info info = { .struct_size = sizeof(info) };

	OK(pinstage_region_query(region, &info));
	return info;
}

struct pinstage_page_info page_info(struct pinstage_region *region)
{
	struct pinstage_page_info info = { .struct_size = sizeof(info) };
	uint64_t sum = 0;

	OK(pinstage_region_query_pages(region, &info));
	for (size_t node = 0; node < COUNT(info.node_bytes); node++)
		sum += info.node_bytes[node];
	CHECK_EQ(sum + info.unknown_bytes, region_info(region).bytes);
	CHECK_LE(info.huge_bytes, region_info(region).bytes);
	return info;
}

void check_locking(struct pinstage_region *region, bool attached)
{
	struct pinstage_region_info info = region_info(region);
	const void *data = pinstage_region_data(region);
	struct smaps smaps = smaps_of(data, info.bytes);
	uint64_t span = page_span(data, info.bytes);
	bool locked = smaps.locked == span || smaps.page_bytes > PAGE;

	/* The kernel may reclaim a file's page at any time, unless it is locked. */
	if (locked || info.origin != PINSTAGE_ORIGIN_FILE)
		CHECK_LE(span, smaps.resident);
	CHECK_EQ(info.locked, locked);
	CHECK_EQ(!(info.fallbacks & PINSTAGE_FALLBACK_LOCK), locked);
	CHECK(locked || !can_lock(span));
	CHECK_EQ(info.pinned_bytes,
		 locked || (attached && on_backend(PINSTAGE_BACKEND_CUDA)) ? info.bytes : 0);
}

static void copy(struct pinstage_buffer *buffer, struct pinstage_region *region, bool to_device)
{
	struct pinstage_device *device = pinstage_buffer_device(buffer);
	uint64_t size = pinstage_buffer_size(buffer);
	void *data = pinstage_region_data(region);
	struct side_stream side = { 0 };

	if (!on_backend(PINSTAGE_BACKEND_HOST) && on_backend(device_info(device).backend))
		side = native()->make_stream(device);
	if (to_device)
		OK(pinstage_buffer_write(buffer, 0, data, size, side.stream));
	else
		OK(pinstage_buffer_read(buffer, 0, data, size, side.stream));
	if (side.stream)
		native()->finish(&side);
}

void check_device_reads(struct pinstage_device *device, struct pinstage_region *region,
			const void *expected, uint64_t size)
{
	size_t scope = scope_open();
	struct pinstage_buffer *buffer = alloc_buffer(device, size);

	fill_buffer(buffer, 0, GUARD, size);
	copy(buffer, region, true);
	CHECK_BUFFER(buffer, 0, expected, size);
	scope_close(scope);
}

void check_device_writes(struct pinstage_device *device, struct pinstage_region *region,
			 uint64_t size)
{
	size_t scope = scope_open();
	struct pinstage_buffer *buffer = alloc_buffer(device, size);
	const uint8_t *bytes = make_random(size);

	OK(pinstage_buffer_write(buffer, 0, bytes, size, NULL));
	copy(buffer, region, false);
	CHECK_BYTES(pinstage_region_data(region), bytes, size);
	scope_close(scope);
}
