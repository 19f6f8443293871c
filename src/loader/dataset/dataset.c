/* SPDX-License-Identifier: MIT */
#include "loader/dataset/dataset.h"

#include "base/sized.h"
#include "engine/job.h"
#include "loader/patches/patches.h"
#include "memory/region/region.h"
#include "os/limits.h"

#include <stdlib.h>

/* This is a quarter of vm.max_map_count, which the whole process shares. */
#define MAX_PINNED_FILES 16384

static int expand_index(struct pinstage_field *field, uint64_t index)
{
	if (field->paths || field->path_count || field->header_bytes || field->table ||
	    field->table_count)
		return ps_fail(EINVAL, "field %" PRIu64 ": give it either an index or paths",
			       index);
	field->paths = field->records->paths;
	/* Of files that are opened batch by batch, the first stays open to speak for all. */
	field->path_count = field->records->stamps ? 1 : field->records->path_count;
	field->table = field->records->table;
	field->table_count = field->records->count;
	return 0;
}

static int read_field(const struct pinstage_field *fields, uint64_t index,
		      struct pinstage_field *ours)
{
	int err = ps_sized_import_nth(ours, fields, index, PS_SIZED(field), "field");

	if (!err && ours->patches) {
		ours->path_count = ours->patches->array_count;
		return 0;
	}
	if (!err && ours->records)
		err = expand_index(ours, index);
	if (!err && (!ours->paths || !ours->path_count))
		return ps_fail(EINVAL, "field %" PRIu64 ": it has no paths; give it at least one",
			       index);
	return err;
}

int ps_dataset_import(struct ps_dataset *set, const struct pinstage_field *fields, uint64_t count,
		      uint64_t column_count, uint64_t file_flags)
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
	set->column_count = column_count;
	while (!err && set->field_count < count) {
		uint64_t column = set->field_count % column_count;
		struct ps_field *source = set->fields + (set->field_count - column);

		err = read_field(fields, set->field_count++, &field);
		if (!err)
			err = ps_field_import(source, column + 1, &field, &set->files);
	}
	return err;
}

static bool is_mapped(const struct ps_field *field)
{
	return field->template.route == PINSTAGE_ROUTE_MAPPED;
}

static int pin_field(const struct ps_dataset *set, const struct ps_field *field,
		     struct pinstage_device *device)
{
	int err = 0;

	if (ps_field_is_stamped(field))
		return ps_fail(
			ENOTSUP,
			"files that are each a record are not pinned; pack them in tar shards");
	if (set->files.count > MAX_PINNED_FILES)
		return ps_fail(ENOTSUP, "at most %d files can be pinned; join them",
			       MAX_PINNED_FILES);
	for (uint64_t i = 0; !err && i < field->shard_count; i++)
		err = ps_cached_file_pin(field->shards[i].cached, device);
	return err;
}

/* Either every mapped field is pinned, or none stays mapped. */
static int pin_fields(struct ps_dataset *set, struct pinstage_queue *queue)
{
	struct ps_field *field, *past = set->fields + set->field_count;
	struct ps_error refusal;
	int err = 0;

	for (field = set->fields; !err && field < past; field++)
		err = is_mapped(field) ? pin_field(set, field, ps_queue_device(queue)) : 0;
	if (!err)
		return 0;
	ps_error_save(&refusal, err);
	ps_file_cache_unpin(&set->files);
	for (err = 0, field = set->fields; !err && field < past; field++)
		if (is_mapped(field))
			err = ps_template_fall_back(&field->template, queue, ps_field_name(field),
						    refusal.text);
	return err;
}

static void count_pinned(struct ps_dataset *set)
{
	for (uint64_t i = 0; i < set->files.count; i++) {
		struct pinstage_region *region = set->files.all[i].region;
		struct pinstage_region_info info = { 0 };

		if (region)
			info = ps_region_describe(region);
		set->pinned_bytes += info.pinned_bytes;
		set->fallbacks |= info.pinned_bytes ? 0 : info.fallbacks;
	}
}

static bool is_whole_pages(const struct ps_field *field)
{
	uint64_t bits = field->stride | field->part_offset | field->part_bytes;

	for (uint64_t i = 0; i < field->shard_count; i++)
		bits |= field->shards[i].header_bytes;
	return !field->table && bits % ps_page_size() == 0;
}

static uint64_t total_bytes(const struct ps_file_cache *files)
{
	uint64_t bytes = 0;

	for (uint64_t i = 0; i < files->count; i++)
		bytes = ps_min(bytes + files->all[i].bytes, INT64_MAX);
	return bytes;
}

int ps_dataset_route(struct ps_dataset *set, struct pinstage_queue *queue,
		     enum pinstage_route route, bool jumbled)
{
	struct ps_template_options options = { .all_bytes = total_bytes(&set->files),
					       .random = jumbled };
	struct ps_field *field, *past = set->fields + set->field_count;
	int err = 0;

	for (field = set->fields; !err && field < past; field++) {
		/* A direct read would have a prefetcher open each file, one after another. */
		options.route =
			ps_field_is_stamped(field) && !route ? PINSTAGE_ROUTE_BUFFERED : route;
		options.boxes = field->patches;
		options.codec = field->conversion.codec;
		options.file = field->shards->cached->file;
		options.range_bytes = field->mean;
		options.whole_pages = is_whole_pages(field);
		options.host_copy = field->host_copy;
		err = ps_template_init(&field->template, queue, &options);
	}
	if (err)
		return err;
	for (uint64_t i = 0; set->fields->template.wastes_read_ahead && i < set->files.count; i++)
		ps_file_expect_random(set->files.all[i].file);
	err = pin_fields(set, queue);
	count_pinned(set);
	for (field = set->fields; field < past; field++)
		set->fallbacks |= field->template.fallbacks;
	return err;
}

void ps_dataset_free(struct ps_dataset *set)
{
	for (uint64_t i = 0; i < set->field_count; i++)
		ps_field_free(&set->fields[i]);
	free(set->fields);
	ps_file_cache_free(&set->files);
}
