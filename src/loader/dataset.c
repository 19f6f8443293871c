/* SPDX-License-Identifier: MIT */
#include "loader/dataset.h"

#include "base/sized.h"
#include "engine/prepare/route.h"
#include "engine/run/queue.h"
#include "memory/region/region.h"
#include "os/limits.h"

#include <stdlib.h>

/* A quarter of vm.max_map_count, which the whole process shares. */
#define MAX_PINNED_FILES 16384

static int read_field(const struct pinstage_field *fields, uint64_t index,
		      struct pinstage_field *ours)
{
	int err = ps_sized_import_nth(ours, fields, index, PS_SIZED(field), "field");

	if (!err && (!ours->paths || !ours->path_count))
		return ps_fail(EINVAL, "field %" PRIu64 ": it has no paths; give it at least one",
			       index);
	return err;
}

int ps_dataset_import(struct ps_dataset *set, const struct pinstage_field *fields, uint64_t count,
		      uint64_t file_flags)
{
	struct pinstage_field field;
	int err = 0;

	if (!fields || !count)
		return ps_fail(EINVAL, "a loader needs at least one field");
	for (uint64_t i = 0; !err && i < count; i++) {
		err = read_field(fields, i, &field);
		if (!err && !ps_add(set->paths, field.path_count, &set->paths))
			err = ps_fail(EOVERFLOW, "the number of paths overflows; check it");
	}
	if (!err)
		err = ps_file_cache_init(&set->files, set->paths, file_flags);
	if (err)
		return err;
	set->fields = calloc(count, sizeof(*set->fields));
	if (!set->fields)
		return ps_fail_memory();
	while (!err && set->field_count < count) {
		err = read_field(fields, set->field_count++, &field);
		if (!err)
			err = ps_field_import(set->fields, set->field_count, &field, &set->files);
	}
	return err;
}

static int fall_back(struct ps_dataset *set, const struct pinstage_queue *queue,
		     struct ps_field *field, const char *why)
{
	field->route = PINSTAGE_ROUTE_BUFFERED;
	set->fallbacks |= ps_route_fallback(set->route);
	return ps_route_refused(queue, set->route, ps_field_name(field), why);
}

static bool can_pin(const struct ps_field *field)
{
	return !field->conversion && !field->host_copy;
}

/* Words why not, if it fails. */
static int pin_fields(struct ps_dataset *set, struct pinstage_queue *queue)
{
	struct pinstage_device *device = queue->device;
	bool on_host = ps_device_is_host(device);
	int err = 0;

	if (on_host ? !(set->files.flags & PINSTAGE_FILE_IMMUTABLE)
		    : device->mapping_reader != PS_MAPPING_BY_DMA)
		return ps_fail(ENOTSUP, "that takes CUDA, or the host and immutable files");
	if (set->files.count > MAX_PINNED_FILES)
		return ps_fail(ENOTSUP, "at most %d files can be pinned; join them",
			       MAX_PINNED_FILES);
	if (!on_host && !ps_staging_open_for_pins(queue)) {
		set->fallbacks |= PINSTAGE_FALLBACK_KERNEL;
		return ps_fail(ENOTSUP, "the kernel that gathers could not be made ready");
	}
	for (struct ps_field *field = set->fields; field < set->fields + set->field_count; field++)
		for (uint64_t i = 0; !err && can_pin(field) && i < field->shard_count; i++)
			err = ps_cached_file_pin(field->shards[i].cached, device);
	if (err)
		ps_file_cache_unpin(&set->files);
	return err;
}

static int route_mapped(struct ps_dataset *set, struct pinstage_queue *queue)
{
	struct ps_error refusal;
	int err = 0;

	ps_error_save(&refusal, pin_fields(set, queue));
	for (uint64_t i = 0; !err && i < set->field_count; i++) {
		struct ps_field *field = &set->fields[i];

		field->route = PINSTAGE_ROUTE_MAPPED;
		if (refusal.code)
			err = fall_back(set, queue, field, refusal.text);
		else if (!can_pin(field))
			err = fall_back(set, queue, field, "it has a conversion or a host copy");
	}
	for (uint64_t i = 0; i < set->files.count; i++) {
		struct pinstage_region *region = set->files.all[i].region;
		struct pinstage_region_info info = { 0 };

		if (region)
			info = ps_region_describe(region);
		set->pinned_bytes += info.pinned_bytes;
		set->fallbacks |= info.pinned_bytes ? 0 : info.fallbacks;
	}
	return err;
}

/* Direct reads of such records lie packed in a slot, and need no kernel. */
static bool is_whole_pages(const struct ps_field *field)
{
	uint64_t bits = field->stride | field->part_offset | field->part_bytes;

	for (uint64_t i = 0; i < field->shard_count; i++)
		bits |= field->shards[i].header_bytes;
	return !field->table && bits % ps_page_size() == 0;
}

/* The first file speaks for the field. Any other that refuses is found out when it is read. */
static int route_direct(struct ps_dataset *set, struct pinstage_queue *queue,
			struct ps_field *field)
{
	struct ps_item probe = { .file = field->shards->cached->file,
				 .conversion = field->conversion,
				 .unit = 1 };

	if (!ps_route_open_direct(queue, &probe))
		return fall_back(set, queue, field, "pinstage(7) says when it is");
	field->route = PINSTAGE_ROUTE_DIRECT;
	if (!ps_device_is_host(queue->device) && !is_whole_pages(field)) {
		set->scatters = ps_staging_open(queue, PS_TO_DEVICE);
		set->fallbacks |= set->scatters ? 0 : PINSTAGE_FALLBACK_KERNEL;
	}
	return 0;
}

/* The page cache would then miss more often than not, and only cost time. */
static bool outgrows_cache(const struct ps_file_cache *files)
{
	uint64_t bytes = 0;

	for (uint64_t i = 0; i < files->count; i++)
		bytes = ps_min(bytes + files->all[i].bytes, INT64_MAX);
	return bytes / 2 > ps_memory_available("");
}

int ps_dataset_route(struct ps_dataset *set, struct pinstage_queue *queue,
		     enum pinstage_route route, bool jumbled)
{
	bool random = jumbled && outgrows_cache(&set->files);
	bool direct = route == PINSTAGE_ROUTE_DIRECT ||
		      (route == PINSTAGE_ROUTE_AUTO && random && !queue->shared);
	int err = 0;

	set->route = route;
	for (uint64_t i = 0; random && i < set->files.count; i++)
		ps_file_expect_random(set->files.all[i].file);
	if (route == PINSTAGE_ROUTE_MAPPED)
		return route_mapped(set, queue);
	for (uint64_t i = 0; !err && i < set->field_count; i++) {
		struct ps_field *field = &set->fields[i];

		field->route = PINSTAGE_ROUTE_BUFFERED;
		if (direct && (route == PINSTAGE_ROUTE_DIRECT || field->mean >= ps_page_size()))
			err = route_direct(set, queue, field);
	}
	return err;
}

void ps_dataset_free(struct ps_dataset *set)
{
	for (uint64_t i = 0; i < set->field_count; i++)
		ps_field_free(&set->fields[i]);
	free(set->fields);
	ps_file_cache_free(&set->files);
}
