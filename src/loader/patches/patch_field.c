/* SPDX-License-Identifier: MIT */
#include "loader/patches/patch_field.h"

#include "tensor/catalogue.h"

#include <stdlib.h>

static int check_alone(const struct pinstage_field *theirs)
{
	if (theirs->paths || theirs->header_bytes || theirs->table || theirs->records ||
	    theirs->record_counts || theirs->record_bytes || theirs->stride ||
	    theirs->part_offset || theirs->part_bytes || theirs->conversion)
		return ps_fail(EINVAL,
			       "a field of patches takes only flags and a cast; leave the rest 0");
	return 0;
}

/* A catalogue from before fork() becomes the child's here. */
static int check_arrays(const struct pinstage_patches *patches)
{
	int err = 0;

	for (uint64_t i = 0; !err && i < patches->array_count; i++)
		err = ps_catalogue_check(patches->arrays[i].tensors);
	return err;
}

/* The field gets a shard that counts for none, so that the first array names it and its route. */
static int name_after_first_array(struct ps_field *field, struct ps_file_cache *files)
{
	struct pinstage_file *file = field->patches->arrays->file;

	field->shards = calloc(1, sizeof(*field->shards));
	if (!field->shards)
		return ps_fail_memory();
	ps_object_hold(&file->object);
	field->shards->cached = &files->all[files->count++];
	*field->shards->cached = (struct ps_cached_file){ .file = file, .path = file->name };
	return 0;
}

static int take_cast(struct ps_field *field, const struct pinstage_cast *cast)
{
	const struct pinstage_patches *patches = field->patches;
	int err = ps_conversion_of(&field->codecs, patches->conversion, cast, patches->dtype->name,
				   &field->conversion);

	if (!err && patches->bytes % field->conversion.period_bytes)
		err = ps_fail(EINVAL,
			      "a patch has %" PRIu64
			      " bytes, but its channels repeat every %" PRIu64
			      "; give the scale and the bias a value for each channel",
			      patches->bytes, field->conversion.period_bytes);
	if (!field->conversion.delivered)
		field->conversion.delivered = patches->dtype->name;
	return err ? ps_fail(-err, "%s: %s", ps_field_name(field), pinstage_last_error()) : 0;
}

int ps_patch_field_import(struct ps_field *fields, uint64_t count,
			  const struct pinstage_field *theirs, struct ps_file_cache *files)
{
	struct ps_field *field = &fields[count - 1];
	int err = check_alone(theirs);

	field->patches = ps_mutable(theirs->patches);
	field->patches->references++;
	field->records = field->patches->count;
	field->part_bytes = field->patches->bytes;
	field->longest = field->part_bytes;
	field->mean = field->part_bytes;
	if (!err)
		err = check_arrays(field->patches);
	if (!err)
		err = name_after_first_array(field, files);
	if (!err)
		err = take_cast(field, theirs->cast);
	if (!err)
		err = ps_lookahead_new(field->patches, &field->lookahead);
	for (const struct ps_field *other = fields; !err && other < field; other++) {
		ps_lookahead_share(field->lookahead, other->lookahead);
		if (other->patches)
			err = ps_patches_check_in_step(field->patches, other->patches);
	}
	return err;
}

/* A job counts a box's memory from the end of the box before, and a patch from its own start. */
static void append_chunks(const struct ps_field *field, struct ps_job *job,
			  const struct ps_patch_boxes *boxes, uint64_t time)
{
	struct ps_chunked_array *chunks = boxes->array->chunks;
	uint64_t appended = 0;

	for (uint64_t i = 0; i < boxes->count; i++) {
		struct ps_box box = boxes->all[i];
		bool keeps = ps_lookahead_keeps(field->lookahead, boxes->array, &box, time);

		box.memory.offset -= appended;
		appended += ps_box_bytes(&box);
		ps_job_append_boxes(job, keeps ? &chunks->keeping.base : &chunks->passing.base, 0,
				    &box, 1);
	}
}

int ps_patch_field_append(const struct ps_field *field, struct ps_job *job,
			  const struct ps_order *order, struct ps_cursor at, uint64_t record)
{
	uint64_t number = ps_patches_draw(field->patches, order->seed, at.epoch, record);
	struct ps_patch_boxes boxes;
	int err = ps_patches_list(field->patches, number, &boxes);

	if (!err && boxes.array->chunks)
		append_chunks(field, job, &boxes, ps_lookahead_time(order, at));
	else if (!err)
		ps_job_append_boxes(job, boxes.file, boxes.shift, boxes.all, boxes.count);
	free(boxes.own);
	return err;
}
