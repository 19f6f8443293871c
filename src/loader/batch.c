/* SPDX-License-Identifier: MIT */
#include "loader/batch.h"

#include "base/sized.h"
#include "loader/patches/patches.h"
#include "source/memory.h"

#include <stdlib.h>

/* A column can grow, and the largest batch that a table allows is often far above any to come. */
static int first_size(const struct ps_field *field, uint64_t records, uint64_t *bytes)
{
	uint64_t growth = ps_codec_growth(field->conversion.codec), most, usual;

	if (!ps_multiply(field->longest, records, &most) || !ps_multiply(most, growth, &most) ||
	    most > INT64_MAX / 4)
		return ps_fail(EOVERFLOW,
			       "a batch of %" PRIu64 " records of %s, of %" PRIu64
			       " bytes each, overflows; use smaller batches",
			       records, ps_field_name(field), field->longest);
	most = ps_codec_delivered(field->conversion.codec, field->longest * records);
	usual = ps_codec_delivered(field->conversion.codec, field->mean * records);
	*bytes = ps_min(most, usual + usual / 4 +
				      ps_codec_delivered(field->conversion.codec, field->longest));
	return 0;
}

static void free_room(struct ps_column *column)
{
	pinstage_buffer_release(column->buffer);
	free(column->mirror);
	column->buffer = NULL;
	column->mirror = NULL;
}

int ps_column_resize(struct ps_column *column, struct pinstage_device *device, uint64_t bytes)
{
	int err;

	free_room(column);
	err = pinstage_buffer_alloc(device, bytes, &column->buffer);
	if (err)
		return ps_fail(-err, "no room for a batch (lower its size or the prefetch): %s",
			       pinstage_last_error());
	if (!column->host_copy || ps_device_is_host(device))
		return 0;
	column->mirror = malloc(ps_max(bytes, 1));
	if (column->mirror)
		return 0;
	free_room(column);
	return ps_fail_memory();
}

static int make_column(struct ps_column *column, const struct ps_dataset *set, uint64_t index,
		       struct pinstage_device *device, uint64_t records)
{
	const struct ps_field *field = &set->fields[index];
	uint64_t bytes = 0;
	int err = 0;

	for (uint64_t i = index; !err && i < set->field_count; i += set->column_count) {
		uint64_t of_source = 0;

		err = first_size(&set->fields[i], records, &of_source);
		bytes = ps_max(bytes, of_source);
	}
	column->host_copy = field->host_copy;
	if (!err)
		err = ps_column_resize(column, device, bytes);
	if (err || !field->table)
		return err;
	column->offsets = calloc(records + 1, sizeof(*column->offsets));
	column->files = calloc(records + 1, sizeof(struct pinstage_file *));
	if (!column->offsets || !column->files)
		return ps_fail_memory();
	bytes = (records + 1) * sizeof(*column->offsets);
	err = ps_file_of_memory(column->offsets, bytes, &column->offset_file);
	return err ? err : pinstage_buffer_alloc(device, bytes, &column->offset_buffer);
}

/* Gives the most ranges that one record takes of a job, over all columns. */
static uint64_t ranges_of_record(const struct ps_dataset *set)
{
	uint64_t sum = 0;

	for (uint64_t column = 0; column < set->column_count; column++) {
		uint64_t most = 1;

		for (uint64_t i = column; i < set->field_count; i += set->column_count)
			if (set->fields[i].patches)
				most = ps_max(most, set->fields[i].patches->most_boxes);
		sum += most;
	}
	return sum;
}

int ps_batch_new(const struct ps_dataset *set, const struct ps_order *order,
		 struct pinstage_queue *queue, struct pinstage_batch **out)
{
	struct pinstage_batch *batch =
		calloc(1, sizeof(*batch) + set->column_count * sizeof(batch->columns[0]));
	struct pinstage_device *device = ps_queue_device(queue);
	uint64_t records = ps_order_largest_batch(order), ranges;
	int err = 0;

	if (!batch)
		return ps_fail_memory();
	ps_object_init(&batch->object);
	while (!err && batch->column_count < set->column_count) {
		uint64_t i = batch->column_count++;

		err = make_column(&batch->columns[i], set, i, device, records);
	}
	if (!err && ps_multiply(records + 1, ranges_of_record(set), &ranges) &&
	    ranges <= UINT32_MAX) {
		batch->records = calloc(records + 1, sizeof(*batch->records));
		batch->info.records = batch->records;
		batch->sources = order->mixture ? calloc(records + 1, sizeof(uint32_t)) : NULL;
		batch->info.sources = batch->sources;
		batch->job = ps_job_new(queue, set, ranges);
	}
	if (!err && (!batch->records || !batch->job || (order->mixture && !batch->sources)))
		err = ps_fail_memory();
	if (err)
		ps_batch_free(batch, device);
	else
		*out = batch;
	return err;
}

static void close_files(struct ps_column *column)
{
	while (column->file_count)
		pinstage_file_release(column->files[--column->file_count]);
}

void ps_batch_settle(struct pinstage_batch *batch)
{
	pinstage_transfer_release(batch->transfer);
	batch->transfer = NULL;
	for (uint64_t i = 0; i < batch->column_count; i++)
		close_files(&batch->columns[i]);
}

void ps_batch_free(struct pinstage_batch *batch, struct pinstage_device *device)
{
	for (uint64_t i = 0; i < batch->column_count; i++) {
		struct ps_column *column = &batch->columns[i];

		free_room(column);
		pinstage_buffer_release(column->offset_buffer);
		pinstage_file_release(column->offset_file);
		free(column->offsets);
		close_files(column);
		free(column->files);
	}
	if (batch->fence)
		device->backend->event_destroy(device, batch->fence);
	ps_job_free(batch->job);
	free(batch->records);
	free(batch->sources);
	free(batch);
}

int pinstage_batch_query(const struct pinstage_batch *batch, struct pinstage_batch_info *info)
{
	int err = ps_check(batch);

	return err ? err : ps_sized_export(info, &batch->info, PS_SIZED(batch_info));
}

int pinstage_batch_query_field(const struct pinstage_batch *batch, uint64_t field,
			       struct pinstage_batch_field_info *info)
{
	const struct ps_column *column;
	struct pinstage_batch_field_info ours;
	int err = ps_check(batch);

	if (!err)
		err = ps_check_index(field, batch->column_count, "field");
	if (err)
		return err;
	column = &batch->columns[field];
	ours = (struct pinstage_batch_field_info){ .buffer = column->buffer,
						   .bytes = column->bytes,
						   .host = column->mirror,
						   .offsets = column->offsets,
						   .offset_buffer = column->offset_buffer };
	if (column->host_copy && !column->mirror)
		ours.host = (void *)ps_buffer_address(column->buffer);
	return ps_sized_export(info, &ours, PS_SIZED(batch_field_info));
}
